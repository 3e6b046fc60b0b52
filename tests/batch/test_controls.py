"""What is asked of PBS, LSF and HTCondor, and how their recorded answers are read."""

import json
import os
import subprocess
import time

import pytest

from jobferry.batch.base import EVERY_MEMBER, Access, Ending, Handle, Phase, Refusal, Request
from jobferry.batch.lsf.hosts import parse_gpus
from jobferry.batch.pbs.qsub import KILL_NOTE
from jobferry.batch.table import control
from jobferry.model.cluster import Gpus
from jobferry.model.errors import ClusterError
from jobferry.model.job import Notice, Resources, Wishes
from testbed import condor
from tests.prerequisites import need_programs
from tests.recordings.replay import Replay, write_program

TOKEN = "0123456789abcdef"
HANDLE = Handle(TOKEN, "arr")
SYSTEMS = {"openpbs": "pbs", "torque": "pbs", "openlava": "lsf", "lsf": "lsf", "condor": "condor", "slurm": "slurm"}
SYSTEMS["condor-25"] = SYSTEMS["file-transfer"] = "condor"


@pytest.fixture
def asked(tmp_path):
    """Runs a submit command. Returns the arguments that arrive, each followed by |, and any submit description."""

    def ask(flavour, directives=(), wishes=None, account=None, version="10.1.0.14", delay_s=0, **resources):
        for program in ("qsub", "bsub", "sbatch", "condor_submit"):
            write_program(tmp_path / program, 'printf "%s|" "$@"; [ ! -f job.sub ] || cat job.sub')
        for program in ("condor_config_val", "condor_status"):
            write_program(tmp_path / program, "echo example.org")
        wishes = wishes or Wishes(directives=tuple(directives))
        request = Request(HANDLE, "q", 2, Resources(**resources), wishes, delay_s, flavour, version)
        command = control(SYSTEMS[flavour]).submit_command(request, str(tmp_path), Access("north", account))
        environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "LSF_ENVDIR": str(tmp_path)}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    return ask


WIDE = {"cpus": 8, "nodes": 2, "tasks": 4, "memory_mb": 4096, "gpus": 2, "walltime_s": 3690}
REQUESTS = [
    ("openpbs", WIDE, "select=2:ncpus=4:mpiprocs=2:mem=2048mb:ngpus=1|-l|place=scatter|-l|walltime=01:01:30|"),
    ("openpbs", {"cpus": 3, "nodes": 2, "tasks": 3}, "select=1:ncpus=2:mpiprocs=2+1:ncpus=1:mpiprocs=1|"),
    ("openpbs", {"cpus": 4, "exclusive": True}, "select=1:ncpus=4|-l|place=exclhost|"),
    ("openpbs", {}, "-o|logs/pbs-^array_index^|-J|0-1|"),
    ("torque", WIDE, "nodes=2:ppn=4:gpus=1|-l|mem=4096mb|"),
    ("torque", {"cpus": 6, "tasks": 6}, "procs=6|"),
    ("torque", {}, "-r|n|-t|0-1|"),
    ("lsf", WIDE, "-n|8|-R|span[ptile=4]|-gpu|num=1:j_exclusive=yes|-W|62|"),
    ("lsf", WIDE, "-rn|-M|2048MB|-R|rusage[mem=2048MB/host]|"),
    ("lsf", {"cpus": 4, "tasks": 2, "memory_mb": 400}, "rusage[mem=100MB/task]"),
    ("openlava", {"cpus": 4}, f"-n|4|-R|span[hosts=1]|-q|q|-J|arr.jf-{TOKEN}[1-2]|"),
    ("openlava", {"memory_mb": 2}, "-M|2048|-R|rusage[mem=2]|"),
    ("condor", {"gpus": 1, "gpu_type": "A $(B)"}, 'request_gpus = 1\nrequire_gpus = DeviceName == "A $(DOLLAR)(B)"'),
]


@pytest.mark.parametrize(("flavour", "resources", "expected"), REQUESTS)
def test_requests(asked, flavour, resources, expected):
    assert expected in asked(flavour, **resources)


def test_an_older_lsf_has_its_memory_unit_looked_up(asked, tmp_path):
    (tmp_path / "lsf.conf").write_text('#LSF_UNIT_FOR_LIMITS=KB\nLSF_UNIT_FOR_LIMITS="GB"\n')
    assert "-M|3|-R|rusage[mem=3]|" in asked("lsf", version="9.1.3.0", memory_mb=2500)


@pytest.mark.parametrize(
    ("flavour", "directives", "kept", "gone"),
    [
        ("openpbs", ["-l ncpus={cpus},mem={memory_mb}mb"], "-l|ncpus=8,mem=4096mb|", "select"),
        ("openpbs", ["-l mem=1gb"], "-l|nodes=2:ppn=4:ngpus=1|", "select"),
        ("openpbs", ["-l ncpus={cpus}"], "-l|mem=4096mb|-l|ngpus=2|", "select"),
        ("openpbs", ["-lwalltime=5:00", "-N mine"], "-l|walltime=5:00|", "01:01:30"),
        ("torque", ["-N mine"], TOKEN, "mine"),
        ("lsf", ['-R "span[hosts=1] order[ut]"'], "-R|span[hosts=1] order[ut]|", "ptile"),
        ("lsf", ["-R rusage[mem=9]"], "-M|2048MB|", "/host"),
        ("lsf", ["-R rusage[tmp=9]", "-W 5"], "rusage[mem=2048MB/host]", "|62|"),
        ("slurm", ["--gpus={gpus}"], "--gpus=2|", "--gres"),
        ("condor", ["-append Requirements = HasAvx"], "(MY.NumJobStarts == 0) && (HasAvx)", "-append"),
    ],
)
def test_directives_replace_our_requests(asked, flavour, directives, kept, gone):
    arguments = asked(flavour, directives, **WIDE)
    assert kept in arguments
    assert gone not in arguments


def test_a_directive_about_what_the_job_lacks_is_left_out(asked):
    assert "ngpus" not in asked("openpbs", ["-l ngpus={gpus}"])


@pytest.mark.parametrize(
    ("flavour", "expected"),
    [
        ("openpbs", "-A|a $(b)|-p|-200|-m|abe|-M|me@example.org|"),
        ("lsf", "-P|a $(b)|-B|-N|-u|me@example.org|"),
        ("condor", "accounting_group = a $(DOLLAR)(b)\npriority = -10\nnotification = Complete\nnotify_user = me@"),
    ],
)
def test_accounts_and_wishes(asked, flavour, expected):
    wishes = Wishes(priority=40, notices=(Notice("be", ("me@example.org",)),))
    assert expected in asked(flavour, wishes=wishes, account="a $(b)")


def test_a_start_time_is_by_the_clusters_clock(asked):
    start = asked("openpbs", delay_s=86400).partition("|-a|")[2].partition("|")[0]
    assert time.mktime(time.strptime(start, "%Y%m%d%H%M.%S")) == pytest.approx(time.time() + 86400, abs=3700)


@pytest.mark.parametrize(
    ("flavour", "file", "batch_id"),
    [
        ("openpbs", "qsub_array.txt", "15[].ce01"),
        ("torque", "qsub_ok.txt", "0.ce01.example.org"),
        ("openlava", "bsub_array.txt", "114"),
        ("condor-25", "submit_array.txt", "11"),
    ],
)
def test_receipts(flavour, file, batch_id):
    assert control(SYSTEMS[flavour]).parse_receipt(f"Welcome\n{Replay(flavour).files[file].stdout}") == batch_id


REFUSALS = {
    ("openpbs", "torque"): {
        Refusal.NEVER: ["err_qsub_unknown_queue", "err_qsub_over_walltime", "err_qsub_acl"],
        Refusal.NOT_NOW: ["err_qsub_queue_full", "err_qsub_disabled", "down_qsub"],
    },
    ("openlava",): {
        Refusal.NEVER: ["err_bsub_unknown_queue", "err_bsub_over_walltime", "err_bsub_over_user_slots"],
        Refusal.NOT_NOW: ["err_bsub_closed", "down_bsub"],
    },
    ("condor-25",): {
        Refusal.NEVER: ["submit_err_over_mem", "submit_err_too_many"],
        Refusal.NOT_NOW: ["down_condor_submit"],
    },
}


@pytest.mark.parametrize("flavours", REFUSALS)
def test_refusals_are_sorted(flavours):
    for flavour in flavours:
        recorded, classify = Replay(flavour).files, control(SYSTEMS[flavour]).classify_refusal
        for refusal, names in REFUSALS[flavours].items():
            assert {name: classify(recorded[f"{name}.txt"].complaint) for name in names} == dict.fromkeys(
                names, refusal
            )


@pytest.mark.parametrize(
    ("system", "complaint", "refusal"),
    [
        ("slurm", "System submissions disabled", Refusal.NOT_NOW),
        ("slurm", "Rate limit exceeded, please retry later", Refusal.NOT_NOW),
        ("slurm", "Unable to create job record, try again", Refusal.NOT_NOW),
        ("slurm", "I/O error writing script/environment to file", Refusal.NOT_NOW),
        ("slurm", "Required node not available (down, drained or reserved)", Refusal.NOT_NOW),
        ("slurm", "Unexpected missing socket error", Refusal.UNCERTAIN),
        ("slurm", "Requested node configuration is not available", Refusal.NEVER),
        ("pbs", "Pbs Server is currently too busy to service this request.", Refusal.NOT_NOW),
        ("lsf", "Failed in an LSF library call: LIM is down; try later. Job not submitted.", Refusal.NOT_NOW),
        ("pbs", "could not connect to trqauthd", Refusal.NOT_NOW),
        ("pbs", "Error reading data from socket", Refusal.UNCERTAIN),
    ],
)
def test_refusals_in_the_words_of_the_systems_sources(system, complaint, refusal):
    assert control(system).classify_refusal(complaint) is refusal


@pytest.mark.parametrize(
    ("state", "reason", "phase"),
    [
        ("SPECIAL_EXIT", "JobHeldUser", Phase.QUEUED),
        ("EXPEDITING", "None", Phase.QUEUED),
        ("PENDING", "Reservation", Phase.QUEUED),
        ("PENDING", "user env retrieval failed requeued held", Phase.STUCK),
        ("REQUEUE_HOLD", "launch failure limit exceeded requeued held", Phase.STUCK),
        ("RESV_DEL_HOLD", "Reservation course was deleted", Phase.STUCK),
        ("REVOKED", "None", Phase.RUNNING),
    ],
)
def test_slurm_states(state, reason, phase):
    assert control("slurm").parse_status(f"7_0|{state}|{reason}|{HANDLE.job_name}\n")[TOKEN][0].phase is phase


def test_slurm_cancels_in_words_that_releases_before_22_05_know(tmp_path):
    write_program(tmp_path / "scancel", 'echo "$@"')
    command = control("slurm").cancel_command(HANDLE, None, Access("north"))
    said = subprocess.check_output(command, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}, text=True)
    assert said.split() == ["--quiet", f"--name={HANDLE.job_name}", f"--user={os.getuid()}"]


def test_slurm_refuses_a_folder_that_it_could_write_no_log_in():
    command = control("slurm").submit_command(Request(HANDLE, "q", 1, Resources()), "/a\\b", Access("north"))
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "backslash" in done.stderr) == (1, True)


def test_bsub_does_not_wait_for_room(tmp_path):
    write_program(tmp_path / "bsub", "printenv LSB_NTRIES; exec /bin/sh")
    write_program(tmp_path / "runner.sh", 'echo "${LSB_NTRIES:-unset}"')
    (tmp_path / "logs").mkdir()
    command = control("lsf").submit_command(Request(HANDLE, "q", 1, Resources()), str(tmp_path), Access("north"))
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert subprocess.check_output(command, cwd=tmp_path, env=environment, text=True) == "1\n"
    assert (tmp_path / "logs" / "0").read_text() == "unset\n"


def test_lsf_says_why_a_job_exited_though_its_report_went_by_mail(tmp_path):
    row = f"7 me EXIT q ce01 wn01 {HANDLE.job_name}[%s] Jan  2 17:12\n"
    script = f"""case $1 in
        -a) echo JOBID USER STAT QUEUE; printf '{row}' 1 2 ;;
        -d) echo 7 1 -; echo 7 2 TERM_MEMLIMIT: job killed after reaching LSF memory usage limit ;;
    esac"""
    write_program(tmp_path / "bjobs", script)
    command = control("lsf").status_command(Access("north"))
    listing = subprocess.check_output(command, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}, text=True)
    assert [seen.ending for seen in control("lsf").parse_status(listing)[TOKEN].values()] == [None, Ending.MEMORY]


def test_a_kill_that_pbs_explains_is_no_cancellation():
    log = f"{KILL_NOTE}\n"
    assert control("pbs").ending_in_log(log) is Ending.CANCELLED
    assert control("pbs").ending_in_log(f"=>> PBS: job killed: ncpus 3.10 exceeded limit 1 (sum)\n{log}") is None


@pytest.mark.parametrize("flavour", ["openpbs", "torque"])
def test_pbs_members_are_known_by_token_and_index(flavour):
    listing = Replay(flavour).files["qstat_f_t.txt"].stdout.replace("= arr", f"= {HANDLE.job_name}")
    members = control("pbs").parse_status(listing)[TOKEN]
    assert [members[index].phase for index in range(1, 6)] == [Phase.RUNNING] * 2 + [Phase.QUEUED] * 3
    assert members[1].batch_id == Replay(flavour).files["qsub_array.txt"].stdout.strip()


@pytest.mark.parametrize(
    ("flavour", "file", "ending"),
    [
        *((flavour, "ok", Ending.COMPLETED) for flavour in ("openpbs", "torque")),
        *((flavour, "walltime", Ending.TIMEOUT) for flavour in ("openpbs", "torque")),
        *(("openpbs", file, Ending.CANCELLED) for file in ("cancelled_running", "cancelled_held")),
        *(("torque", file, Ending.CANCELLED) for file in ("tocancel", "tocancel_held")),
    ],
)
def test_pbs_endings(flavour, file, ending):
    heading, _, rest = Replay(flavour).files[f"history_{file}.txt"].stdout.split("\n", 2)
    seen = control("pbs").parse_status(f"{heading}\n    Job_Name = {HANDLE.job_name}\n{rest}")[TOKEN][EVERY_MEMBER]
    assert (seen.phase, seen.ending) == (Phase.ENDED, ending)


def test_lsf_members_count_from_0_and_waiting_jobs_have_reasons():
    files = Replay("openlava").files
    listing = files["bjobs_u_all_a_w.txt"].stdout.replace("arr[", f"{HANDLE.job_name}[")
    seen = control("lsf").parse_status(f"{listing}\njobferry: reasons\n{files['bjobs_u_all_p.txt'].stdout}")
    assert [seen[TOKEN][index].phase for index in range(5)] == [Phase.RUNNING] * 2 + [Phase.QUEUED] * 3
    assert seen["110"][EVERY_MEMBER].reason.startswith("The job was suspended by the user")


@pytest.mark.parametrize("system", ["pbs", "lsf", "condor"])
def test_nonsense_is_not_an_empty_queue(system):
    assert control(system).parse_status("\n") == {}
    with pytest.raises(ClusterError, match="unreadable"):
        control(system).parse_status("Down for maintenance\n")


@pytest.mark.parametrize(
    ("ad", "phase", "ending"),
    [
        ({"JobStatus": 5, "HoldReasonCode": 1}, Phase.QUEUED, None),
        ({"JobStatus": 5, "HoldReasonCode": 14}, Phase.STUCK, None),
        ({"JobStatus": 5, "HoldReasonCode": 34, "NumJobStarts": 1}, Phase.ENDED, Ending.MEMORY),
        (
            {"JobStatus": 5, "HoldReasonCode": 34, "HoldReason": "Job has exceeded allocated disk", "NumJobStarts": 1},
            Phase.ENDED,
            Ending.INTERRUPTED,
        ),
        ({"JobStatus": 3, "LastHoldReasonCode": 46, "NumJobStarts": 1}, Phase.ENDED, Ending.TIMEOUT),
        ({"JobStatus": 3, "NumJobStarts": 1, "ServerTime": 1}, Phase.RUNNING, None),
        ({"JobStatus": 99}, Phase.RUNNING, None),
    ],
)
def test_condor_states(ad, phase, ending):
    listing = json.dumps([{"ClusterId": 7, "ProcId": 2, "JobferryToken": TOKEN} | ad])
    seen = control("condor").parse_status(listing)[TOKEN][2]
    assert (seen.phase, seen.ending) == (phase, ending)


@pytest.mark.parametrize(("code", "removed"), [(1006, "false"), (1029, "false"), (1002, "true")])
def test_condor_keeps_a_job_that_a_machine_turned_away(asked, tmp_path, code, removed):
    need_programs(condor_q := str(condor.RELEASE / "bin" / "condor_q"))
    rule = asked("file-transfer").partition("periodic_remove = ")[2].partition("\n")[0]
    job = {"JobStatus": 1, "NumJobStarts": 0, "NumShadowStarts": 1, "JobCurrentStartDate": 5, "LastVacateTime": 6}
    (ads := tmp_path / "ads").write_text(json.dumps([job | {"VacateReasonCode": code}]))
    command = [condor_q, "-jobads:json", ads, "-af", rule]
    assert subprocess.check_output(command, env={"CONDOR_CONFIG": "ONLY_ENV"}, text=True).strip() == removed


def test_lsf_gpus_are_counted_by_host():
    listing = """\
HOST_NAME            GPU_ID           MODEL     MUSED      MRSV  NJOBS    RUN   SUSP    RSV
g1                        0  NVIDIAH100PCIe      2.8G        0M      1      1      0      0
                          1  NVIDIAH100PCIe        0M        0M      0      0      0      0
g2                        0         TeslaT4        0M        0M      0      0      0      0
"""
    assert parse_gpus(listing) == {"g1": (Gpus("NVIDIAH100PCIe", 2, 1),), "g2": (Gpus("TeslaT4", 1, 1),)}


@pytest.mark.parametrize(
    ("system", "variables", "hosts"),
    [("slurm", {"SLURM_TASKS_PER_NODE": "2(x2),1"}, "aabbc"), ("lsf", {"LSB_MCPU_HOSTS": "a 2 b 1 "}, "aab")],
)
def test_allocations_are_listed(system, variables, hosts):
    script = f"scontrol() {{ printf '%s\\n' a b c; }}\n{control(system).ALLOCATION}"
    assert subprocess.check_output(["sh", "-c", script], env=os.environ | variables, text=True).split() == list(hosts)
