"""Batch scripts and submit files, run on real Slurm and HTCondor and on the stand-ins."""

import re

import pytest

from testbed.daemons import until


@pytest.fixture
def slurm(user, bed):
    """North, with its commands on this machine."""
    north = bed.clusters["north"]
    user.configure("north", system="slurm", batch_env={"SLURM_CONF": north.environment["SLURM_CONF"]})
    return north


def made(user, pattern):
    """With each batch id as N."""
    return {re.sub(r"(?<=[-o])\d+", "N", path.name, count=1): path.read_text() for path in user.folder.glob(pattern)}


def test_a_slurm_array_runs_in_place_with_its_own_indices_also_after_a_retry(user, slurm):
    script = """\
        #!/bin/bash
        #SBATCH -J "my job" --array=3-7:4 -n 2 -p main --output=logs/%x-%A_%2a.out
        [[ $SLURM_ARRAY_TASK_ID = 3 || -e tried ]] || { touch tried; exit 1; }
        echo "$SLURM_SUBMIT_DIR $SLURM_JOB_NAME $SLURM_ARRAY_TASK_MAX $1" >&2
        srun printenv SLURM_ARRAY_TASK_ID
    """
    path = user.write("job.sh", script.replace("\n", "\r\n"))
    assert "fresh folder" not in user("submit", "--retries", 1, "job.sh", "--", "it's $HOME").stderr
    path.write_text("#!/bin/sh\nexit 9\n")
    user("wait", 1)
    heading = f"{user.folder} my job 7 it's $HOME\n"
    assert made(user, "logs/*3.out") == {"my job-N_03.out": f"{heading}3\n3\n"}
    assert sorted(path.read_text() for path in user.folder.glob("logs/my job-*_07.out")) == ["", f"{heading}7\n7\n"]
    user("fetch", 1)
    assert user.results(1, 2)["stdout"] == f"{heading}7\n7\n"
    user("clean", 1)
    assert len(list(user.folder.glob("logs/*"))) == 3


@pytest.mark.parametrize(
    ("output", "flags", "status"),
    [("d.out", [], 2), ("%x.out", [], 2), ("%x.out", ["--name", "d{seed}"], 0), ("d-%j.out", [], 0)],
)
def test_the_jobs_of_a_sweep_may_not_share_an_output_file(user, slurm, output, flags, status):
    user.write("d.sh", f"#!/bin/sh\n#SBATCH -o {output}\necho $1\n")
    done = user("plan", "--each", "seed=1..3", *flags, "d.sh", "--", "{seed}", status=status)
    assert ("several jobs of the sweep would write to" in done.stderr) == bool(status)


def test_a_script_stays_beside_its_files_unless_it_names_them(user, bed, slurm):
    user.add(bed, "south")
    user.write("data", "text\n")
    user.write("job.sh", "#!/bin/sh\n#SBATCH -t 1\ncat data; echo made >result\n")
    assert "stays on north" in user("plan", "job.sh").stderr
    verdicts = user.json("plan", "--explain", "--input", "data", "job.sh")[0]["verdicts"]
    assert {verdict["cluster"] for verdict in verdicts if verdict["fits"]} == {"north", "south"}
    done = user("run", "--input", "data", "--cluster", "south", "job.sh")
    assert (done.stdout, "On south, job.sh runs in a fresh folder" in done.stderr) == ("text\n", True)
    assert made(user, "jobferry-out/1/1/[rs][el]*") == {"result": "made\n", "slurm-N.out": "text\n"}
    assert user("run", "--input", "data", "--cluster", "north", "job.sh").stdout == "text\n"
    assert made(user, "[rs]*") == {"result": "made\n", "slurm-N.out": "text\n"}


def test_a_throttle_holds_across_the_arrays_that_a_small_limit_makes(user, bed):
    user.add(bed, "south")
    lock = user.folder / "lock"
    user.write("job.sh", f"#!/bin/sh\n#SBATCH --array=1-4%1\nmkdir {lock} && sleep 0.5 && rmdir {lock}\n")
    assert user.json("submit", "job.sh")["held"] == 1
    user("wait", 1)


def test_a_signal_for_the_batch_shell_reaches_the_script(user, slurm):
    waiting = "trap 'echo warned; exit' USR1\nwhile sleep 0.1; do :; done\n"
    user.write("job.sh", f"#!/bin/sh\n#SBATCH -t 1 --signal=B:USR1@59\n{waiting}")
    assert user("run", "job.sh").stdout == "warned\n"


@pytest.mark.parametrize("defined_by", ["the user", "the set-up"])
def test_a_script_has_its_exported_variables_and_functions(user, slurm, defined_by):
    body = "() {  echo \"it's\" '$loaded'\n}"
    if defined_by == "the user":
        user.environment["BASH_FUNC_module%%"] = body
    else:
        reach = {"SLURM_CONF": slurm.environment["SLURM_CONF"]}
        user.configure("north", system="slurm", batch_env=reach, setup=f"module{body}; export -f module")
    user.write("job.sh", "#!/bin/bash\n#SBATCH --export=A=b\nmodule; echo $A\n")
    assert user("run", "job.sh").stdout == "it's $loaded\nb\n"


def test_a_script_needs_a_cluster_of_its_kind_and_its_queue(user, join):
    join("openlava")
    user.write("slurm.sh", "#!/bin/sh\n#SBATCH -n 1\n")
    assert "written for slurm, and no cluster of that kind" in user("submit", "slurm.sh", status=1).stderr
    join("openpbs")
    user.write("pbs.sh", "#PBS -q other\n")
    assert "--any-queue lifts that" in user("submit", "pbs.sh", status=1).stderr
    assert user.json("plan", "--any-queue", "pbs.sh")[0]["queue"] == "workq"


@pytest.mark.parametrize(
    ("kind", "directives", "suffix", "errors"),
    [
        ("openpbs", "-J 4-8:4 -l select=1:ncpus=2", ".", "0[[][48]].ce01.ER"),
        ("torque", "-t 4,8%1 -l nodes=1:ppn=2", "-", "fit.e?-[48]"),
    ],
)
def test_a_pbs_array_writes_where_qsub_would(user, join, kind, directives, suffix, errors):
    join(kind)
    body = 'echo "$PBS_O_WORKDIR $PBS_JOBNAME $PBS_ARRAY_INDEX $PBS_ARRAYID $(wc -l <$PBS_NODEFILE)"; echo oh >&2'
    user.write("job.pbs", f"#!/bin/sh\n#PBS -N fit -e logs/ {directives}\n{body}\n")
    user("run", "job.pbs")
    assert made(user, "fit.o*") == {f"fit.oN{suffix}{n}": f"{user.folder} fit {n} {n} 2\n" for n in (4, 8)}
    assert [path.read_text() for path in user.folder.glob(f"logs/{errors}")] == ["oh\n", "oh\n"]


def test_an_lsf_array_writes_where_bsub_would(user, join):
    join("openlava")
    user.write("errors", "earlier\n")
    body = 'echo "$LS_SUBCWD $LSB_JOBNAME $LSB_JOBINDEX"; echo oh >&2'
    user.write("job.sh", f"#BSUB -J fit[2,29]%1\n#BSUB -o out-%J.%I -e errors -R rusage[mem=5]\n{body}\n")
    user("run", "job.sh")
    assert made(user, "out-*") == {f"out-N.{n}": f"{user.folder} fit[{n}] {n}\n" for n in (2, 29)}
    assert made(user, "errors") == {"errors": "earlier\noh\noh\n"}


def test_an_lsf_script_starts_in_a_folder_named_after_its_job(user, join):
    server = join("openlava")
    user("run", user.write("job.sh", "#BSUB -cwd work/%J -o out\npwd\n"))
    folder = user.folder / "work" / str(server.jobs[0].number)
    assert (folder / "out").read_text() == f"{folder}\n"


def test_a_sweep_of_a_pbs_script_may_name_a_folder_for_its_output(user, join):
    join("openpbs")
    user.write("job.sh", "#!/bin/sh\n#PBS -j oe -o logs/\necho $1\n")
    user("run", "--each", "n=1,2", "job.sh", "--", "{n}")
    assert sorted(path.read_text() for path in user.folder.glob("logs/*")) == ["1\n", "2\n"]


def test_a_scripts_own_file_says_why_it_was_stopped(user, slurm):
    user.write("job.sh", "#!/bin/sh\n#SBATCH -o %x.out\necho begun\nexec sleep 100\n")
    user("submit", "--name", "late", "--time", "1s", "job.sh")
    user("submit", "--name", "unwanted", "job.sh")
    until(lambda: made(user, "unwanted.out").get("unwanted.out"), "the job")
    slurm.run("scancel", slurm.run("squeue", "-h", "-S", "-i", "-o", "%i").split()[0])
    user("wait", 1, 2, status=1)
    assert re.fullmatch(r"begun\n(Terminated\n)?jobferry: .* time limit\n", (user.folder / "late.out").read_text())
    assert "CANCELLED AT" in (user.folder / "unwanted.out").read_text()


def test_a_job_that_is_deleted_from_a_pbs_without_history_is_cancelled(user, join):
    server = join("openpbs")
    user("submit", "--", *user.counted("sleep 100"))
    until(user.starts, "the job")
    server.stop(server.jobs[0], "user")
    user("wait", 1, status=1)
    assert user.states() == ["cancelled"]


@pytest.mark.parametrize("kind", ["condor", "apart"])
def test_a_submit_file_runs_in_place_where_the_pool_can_see_its_folder(user, join, kind):
    join(kind)
    user.write("tell.sh", '#!/bin/sh\r\necho "$1 $GREETING $(cat) $PWD"\r\n')
    for number in (0, 1):
        user.write(f"run{number}/in", f"input {number}")
    submit_file = """\
        executable = tell.sh
        arguments = "'job $(Process)'"
        environment = GREETING=hello
        initialdir = run$(Process)
        input = in
        output = out-$(Cluster).$(Process)
        request_disk = 1MB
        queue 2
    """
    user.write("job.sub", submit_file)
    assert ("fresh folder" in user("run", "job.sub").stderr) == (kind == "apart")
    assert user.results(1, 2)["stdout"].startswith("job 1 hello input 1 /")
    if kind == "apart":
        return
    assert made(user, "run*/out*") == {f"out-N.{n}": f"job {n} hello input {n} {user.folder}/run{n}\n" for n in (0, 1)}


@pytest.mark.parametrize("kind", ["condor", "apart"])
def test_a_submit_file_that_transfers_files_runs_each_job_in_a_folder_of_its_own(user, join, kind):
    join(kind)
    user.write("bin/copy.sh", '#!/bin/sh\ncp "$1" copy; echo done; touch "new-$1"\n')
    for name in "ab":
        user.write(f"data/{name}", name)
    submit_file = """\
        executable = bin/copy.sh
        arguments = $(name)
        should_transfer_files = YES
        transfer_input_files = data/$(name)
        transfer_output_remaps = "copy = $(name).copy"
        output = $(name).out
        queue name in (a, b)
    """
    user.write("job.sub", submit_file)
    user("run", "job.sub")
    assert (user.results(1, 2)["copy"], user.results(1, 2)["stdout"]) == ("b", "done\n")
    at_home = {"a.copy": "a", "b.copy": "b", "a.out": "done\n", "b.out": "done\n", "new-a": "", "new-b": ""}
    assert made(user, "[abcn][.eo]*") == (at_home if kind == "condor" else {})


def test_new_files_go_home_whatever_their_times_and_unchanged_inputs_do_not(user, join):
    join("condor")
    home = user.write("kept", "as sent")
    script = f"#!/bin/sh\necho edited >{home}; echo new >old; echo moved >a; touch -t 200001010000 old\n"
    user.write("job.sh", script)
    commands = 'should_transfer_files = YES\ntransfer_input_files = kept\ntransfer_output_remaps = "a=deep/er/a"'
    user("run", user.write("job.sub", f"executable = job.sh\n{commands}\nqueue\n"))
    assert [(user.folder / name).read_text() for name in ("old", "deep/er/a", "kept")] == [
        "new\n",
        "moved\n",
        "edited\n",
    ]


def test_srun_replaces_its_own_output_file_as_it_does_under_sbatch(user, slurm):
    user("run", user.write("job.sh", "#!/bin/sh\n#SBATCH -n 1\nsrun -o step echo one; srun -o step echo two\n"))
    assert (user.folder / "step").read_text() == "two\n"
