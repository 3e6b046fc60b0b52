"""Each system's own rules for its directives."""

from collections import Counter
from pathlib import Path
from random import Random

import pytest

from jobferry.batch import table
from jobferry.batch.base import Access, Handle, Request
from jobferry.describe.read import describe
from jobferry.describe.sweeps import as_shown
from jobferry.model.errors import InputError
from jobferry.model.job import Attribute, conditions_in
from jobferry.model.script import spelt_out


@pytest.fixture
def script(read):
    """Lines between `|`, below a first line that names the interpreter."""
    return lambda lines, **flags: read("#!/bin/sh\n" + lines.replace("|", "\n") + "\ntrue\n", "job.sh", **flags)


@pytest.fixture
def submit_file(read):
    return lambda lines, **flags: read("executable = /bin/echo\n" + lines.replace("|", "\n"), "job.sub", **flags)


def size(job):
    asked = job.resources
    return asked.cpus, asked.nodes, asked.memory_mb, asked.gpus


def queues(job):
    return [condition.value for condition in conditions_in(job.requires) if condition.attribute is Attribute.QUEUE]


def submitted(job, flavour=None, count=1):
    request = Request(Handle("0" * 16, "job"), "q", count, job.resources, job.wishes, flavour=flavour)
    command = table.control(job.script.system).submit_command(request, "/parcel", Access("north"))
    return " ".join(command).splitlines()[-1]


@pytest.mark.parametrize(
    ("lines", "seconds"),
    [
        ("#SBATCH -t 10:30", 630),
        ("#SBATCH -t10", 600),
        ("#SBATCH --time 1-2", 93600),
        ("#SBATCH --time=1-2:30", 95400),
        ("#SBATCH -t 5|#SBATCH --time=1:00:00 # the last wins", 3600),
        ("#SBATCH -t 0", None),
        ("#SBATCH -t 5|true|#SBATCH -t 9", 300),
        ("#SBATCH -t 5|##SBATCH -t 9|# SBATCH -t 9| #SBATCH -t 9", 300),
        ("#PBS -l walltime=10:30", 630),
        ("  #PBS -lwalltime=90", 90),
        ("#PBS -l nodes=1,\\|walltime=1:00:00:00", 86400),
        (":|#PBS -l walltime=5|true|#PBS -l walltime=9", 5),
        ("#BSUB -W 10:30", 37800),
        ("# BSUB -W90", 5400),
        ("true|#BSUB -W 2/hostA", 120),
    ],
)
def test_time(script, lines, seconds):
    assert script(lines)[0].resources.walltime_s == seconds


@pytest.mark.parametrize(
    ("lines", "flags", "expected"),
    [
        ("#SBATCH -N 2-4 --tasks-per-node 3 --cpus-per-t=2 --mem=1G", {}, (12, 2, 2048, 0)),
        ("#SBATCH -n 4 -c 2 --mem-per-cpu=500 --gpus-per-task=a100:1", {}, (8, None, 4000, 4)),
        ("#SBATCH -N2 --gres=tmp:5,gpu:v100 --cpus-per-gpu=4 --mem-per-gpu=1GB", {}, (8, 2, 2048, 2)),
        ("#SBATCH -N 3 -n 2 --mem=0", {}, (2, 2, None, 0)),
        ("#SBATCH -N2 --ntasks-per-node=2 --mem=1G --gres=gpu:1", {"nodes": "3"}, (6, 3, 3072, 3)),
        ("#SBATCH -c 2 --mem-per-cpu=1G", {"cpus": "4"}, (4, None, 4096, 0)),
        ("#PBS -l select=2:ncpus=4:mpiprocs=2:mem=1gb:ngpus=1 -l place=scatter", {}, (8, 2, 2048, 2)),
        ("#PBS -l select=ncpus=3+2:ncpus=1", {}, (5, None, None, 0)),
        ("#PBS -l nodes=2:ppn=4:gpus=1:fast,pmem=100mb", {}, (8, 2, 800, 2)),
        ("#PBS -l nodes=wn1:ppn=2+wn2,mem=2097152", {}, (3, 2, 2, 0)),
        ("#PBS -l ncpus=4,mem=1mw", {}, (4, None, 8, 0)),
        ("#BSUB -n 8,16 -R 'span[ptile=4] rusage[mem=1GB]' -gpu num=2", {}, (8, 2, 2048, 4)),
        ('#BSUB -n 2 -R "affinity[core(2)]" -R "rusage[mem=100/task]"', {}, (4, None, 200, 0)),
        ("#BSUB -n 4 -R span[hosts=1] -M 2GB", {"cpus": "2"}, (2, 1, 2048, 0)),
    ],
)
def test_totals(script, lines, flags, expected):
    assert size(script(lines, **flags)[0]) == expected


@pytest.mark.parametrize(
    ("line", "variable", "indices", "throttle", "option"),
    [
        ("#SBATCH --array=0-6:3,20%2", "SLURM_ARRAY_TASK_ID", "0 3 6 20", 2, "--array=0-3%2 "),
        ("#SBATCH -a 7", "SLURM_ARRAY_TASK_ID", "7", None, "--no-requeue"),
        ("#PBS -J 2-8:3 -W max_run_subjobs=1", "PBS_ARRAY_INDEX", "2 5 8", 1, "-J 0-2%1 "),
        ("#PBS -t 5,1-2%9", "PBS_ARRAYID", "1 2 5", None, "-J 0-2 "),
        ('#BSUB -J "a b[1-5:2,10]%3"', "LSB_JOBINDEX", "1 3 5 10", 3, "[1-4]%3'"),
    ],
)
def test_arrays(script, line, variable, indices, throttle, option):
    jobs = script(line)
    assert [dict(job.script.variables)[variable] for job in jobs] == indices.split()
    assert jobs[0].wishes.throttle == throttle
    assert option in submitted(jobs[0], count=len(jobs))


@pytest.mark.parametrize(
    ("lines", "flags", "flavour", "present", "absent"),
    [
        ("#SBATCH -N 2-4 --comment='a #b'#c", {}, None, "--nodes=2-4 --comment=a #b --p", "--ntasks"),
        ("#SBATCH --mem=1G -c 2", {"memory": "2G"}, None, "--mem=2048M --cpus-per-task=2", "1G"),
        ("#SBATCH --gres=gpu:1,tmp:5", {"gpus": "2"}, None, "--gres=tmp:5", "gpu:1"),
        ("#SBATCH -t 5 -W --requeue", {"time": "9m"}, None, "--time=9 --parsable", "--wait"),
        ("#PBS -l select=1:ncpus=2:model=bro", {}, "openpbs", "select=1:ncpus=2:model=bro", "ncpus=1"),
        ("#PBS -l select=1:ncpus=2:mem=1gb", {}, "torque", "-l nodes=1:ppn=2 -l mem=1024mb", "select"),
        ("#PBS -l mem=1gb -V -r y", {}, "openpbs", "-l mem=1gb", "select"),
        ("#PBS -l nodes=1:ppn=2,mem=1gb", {"cpus": "4"}, "openpbs", "select=1:ncpus=4:mpiprocs=4:mem=1024mb", "nodes"),
        ("#BSUB -R 'rusage[mem=5] span[hosts=1]'", {"cpus": "2"}, "lsf", "-R 'rusage[mem=5]'", "-M"),
        ("#BSUB -K -R 'fast rusage[mem=5:tmp=1]'", {"memory": "1G"}, "lsf", "-R fast -R 'rusage[tmp=1]'", "mem=5"),
    ],
)
def test_directives_pass_as_written_unless_a_flag_replaces_them(script, lines, flags, flavour, present, absent):
    command = submitted(script(lines, **flags)[0], flavour)
    assert present in command
    assert absent not in command


def test_a_named_queue_is_required_unless_a_flag_lifts_it(script):
    assert queues(script("#SBATCH -p a,b")[0]) == ["a", "b"]
    assert queues(script("#PBS -q a@server")[0]) == ["a"]
    assert queues(script('#BSUB -q "a b"', queue=("c",))[0]) == ["c"]
    assert queues(script("#SBATCH -p a", any_queue=True)[0]) == []


def test_what_is_not_passed_on_is_said(script):
    script("#SBATCH --wait|#SBATCH --requeue|#PBS -N other|true|#SBATCH -n 2")
    notes = "\n".join(describe([Path("job.sh")], {}).notes)
    for said in ("add --system pbs", ":2: --wait is not", ":3: --requeue is not", ":6: directives are not read after"):
        assert said in notes
    assert describe([Path("job.sh")], {"system": "pbs"}).jobs[0].name == "other"


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        ("#SBATCH -d afterok:5", ":2: --dependency: jobferry gives jobs other ids"),
        ("#SBATCH --mem=1G|#SBATCH --mem-per-cpu=1G", ":3: --mem-per-cpu: sbatch does not take it together"),
        ("#SBATCH --n 2", "--n is ambiguous"),
        ("#SBATCH -J my job", "'job' is not an option"),
        ("#SBATCH -n 1|#SBATCH hetjob", "heterogeneous"),
        ("#SBATCH -t 1h", "'1h' is not a time"),
        ("#SBATCH -a 5-1", "runs backwards"),
        ("#SBATCH -a 0-9999999999", "more than the limit of 2,000,000"),
        ("#SBATCH --signal=B:USR1@60", "add --time"),
        ("#SBATCH -v|" * 1001, "over the limit of 1000 directives"),
        ("#SBATCH -v|" + "#" * 2**22, "larger than the limit of 4 MB"),
        ("#PBS -I", "no terminal"),
        ("#PBS -W umask=22,depend=afterok:1", "-W depend"),
        ("#PBS -l mem=1.5gb", "not a size"),
        ("#PBS -N 'open", "never closed"),
        ("#BSUB -J a[0-3]", "start at 1"),
        ("#BSUB -Is", "no terminal"),
        ("#BSUB -w done(1)", "other ids"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals(script, lines, error):
    with pytest.raises(InputError) as raised:
        script(lines)
    assert error in str(raised.value)


def test_a_script_from_windows_is_the_same_script(read):
    text = "#!/bin/bash -l\n#SBATCH -J a\n#SBATCH -t 5\ntr -d '\r'\n"
    clean = read(text.encode(), "job.sh", command=("x",))
    assert read(text.replace("\n", "\r\n").encode("utf-8-sig"), "job.sh", command=("x",)) == clean
    assert (clean[0].command, clean[0].script.text) == (("/bin/bash", "-l", "job.sh", "x"), text)


@pytest.mark.parametrize(
    ("lines", "arguments"),
    [
        ("arguments = $(Process) {x}|queue 2", ["0/{x}", "1/{x}"]),
        ("""arguments = "a 'b c' ""d"" 'it''s' ''"|queue""", ['a/b c/"d"/it\'s/']),
        ('Arguments = a\\"b \\|  c|# comment|Queue', ['a"b/c']),
        ("n = $(Process) + 1|arguments = $INT(n,%02d) $(no:default)$(DOLLAR)(n)|queue 1", ["01/default$(n)"]),
        ("arguments = $(a)-$(b)-$(Step)|queue 2 a,b from (|1, x y|)", ["1-x/y-0", "1-x/y-1"]),
        ("arguments = $(Item)|queue in [1:] (a, b c)|arguments = $(arguments)z$(Process)|queue", ["b", "c", "z2"]),
        # These five are as condor_submit -dry-run 23.9 and 25.7 print them.
        ("arguments = $(Item)$(Row)$(ItemIndex)|queue in [1::2] (a b c d e)", ["b11", "d33"]),
        ("e =|arguments = $(e:usual) $ENV(NOT_SET_AT_ALL)|queue", ["usual/UNDEFINED"]),
        ("v = 2|if defined $(v)|if $(v)|arguments = y|endif|endif|queue", ["y"]),
        ("+Size = 3|arguments = $(MY.Size) $(SUBMIT_FILE)|queue", ["3/job.sub"]),
        ("arguments = $(f)|queue f matching dirs /us[r]", ["/usr/"]),
        ("arguments = $Fn(f)|queue f matching files *.sub", ["job"]),
        ("a = 1|if ! defined a|if x|endif|elif $(a)|arguments = b|else|arguments = c|endif|queue", ["b"]),
        ("queue arguments from (|a b|c|)", ["a/b", "c"]),
        ("arguments = $(Cluster).$(Process)|queue 2", ["${jf_cluster}.0", "${jf_cluster}.1"]),
    ],
)
def test_submit_files_queue_jobs_with_their_macros(submit_file, lines, arguments):
    assert ["/".join(as_shown(job).command[1:]) for job in submit_file(lines)] == arguments


def test_like_jobs_of_a_submit_file_share_an_array_wherever_they_stand(submit_file):
    submit_file("queue arguments from (|a|b --fast|c|d --fast|)|arguments = e|queue unused in (1, 2)")
    found = describe([Path("job.sub")], {})
    assert [sweep.count for sweep in found.sweeps] == [4, 2]
    assert [job.command[1] for job in found.jobs] == list("aceebd")
    assert any("nothing uses $(unused)" in note for note in found.notes)


def test_a_result_with_a_slash_stands_for_its_contents(submit_file):
    [job] = submit_file("transfer_output_files = a/o/, a/p|queue")
    assert job.script.returns == (("a/o", "."), ("a/p", "p"))


@pytest.mark.parametrize(
    "lines",
    ["#SBATCH -n 1|trap 'scontrol requeue $SLURM_JOB_ID' USR1", "#PBS -V|echo again; qrerun 1", "#BSUB -x|brequeue 0"],
)
def test_a_script_that_requeues_itself_is_refused(script, lines):
    with pytest.raises(InputError, match=r"job.sh:3: a job cannot requeue itself.*--checkpoint"):
        script(lines)
    assert script(lines.partition("|")[0] + "|# scontrol requeue 1|echo try scontrol requeue")


def test_lsfs_patterns_in_a_folder(script):
    [job] = script("#BSUB -cwd /s/%U/%EJ_%I")
    assert spelt_out(job.script.folder) == "/s/$(id -un)/${LSB_JOBID}_${LSB_JOBINDEX}"
    with pytest.raises(InputError, match="-cwd: jobferry cannot fill in %JG"):
        script("#BSUB -cwd %JG")


def test_a_directive_in_a_here_document_is_pointed_out(script):
    script("#BSUB -n 1|cat > next <<'END'|#BSUB -n 2|END|#BSUB -x")
    assert [note.partition(": ")[0] for note in describe([Path("job.sh")], {}).notes] == ["job.sh:4"]


def test_a_submit_file_includes_another_and_takes_arguments_from_a_sweep(submit_file, tmp_path):
    (tmp_path / "common").write_text("word = {x}\narguments = $(word)\n")
    jobs = submit_file("include : common|queue", each=("n=1,2",), command=("{n}",))
    assert [job.command[1:] for job in jobs] == [("{x}", "1"), ("{x}", "2")]
    assert not jobs[0].wishes.directives


def test_jobs_of_a_submit_file_share_a_sweep_until_their_requests_differ(submit_file):
    lines = "request_memory = $(m)|out = $(Process).txt|output = $(out)|+Own = 1|queue 2 m in (2*512"
    jobs = submit_file(f"{lines}, 2GB)", cpus="3")
    assert [size(job) for job in jobs] == [(3, None, megabytes, 0) for megabytes in (1024, 1024, 2048, 2048)]
    assert [job.script.stdout.path for job in jobs] == ["0.txt", "1.txt", "2.txt", "3.txt"]
    assert jobs[0].wishes.directives == ("-append +Own = 1",)
    assert [sweep.count for sweep in describe([Path("job.sub")], {}).sweeps] == [2, 2]


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        ("universe = docker|queue", "only to the vanilla universe"),
        ("a = $(b)|b = $(a)|arguments = $(a)|queue", "refers to itself"),
        ("a = xx|" + "a = $(a)$(a)|" * 40 + "queue", "longer than the limit"),
        ("queue 100001", "over the limit of 100,000 jobs"),
        ("a = " + "x" * 1000 + "|queue 99999", "limit of 50,000,000 characters"),
        ("queue 0", "queues no job"),
        ("include : job.sub|queue", "at most 8 deep"),
        ("arguments = $(YEAR)|queue", "known only where condor_submit runs"),
        ("p = a.x|arguments = $BASENAME(p,.x)|queue", "only the name of a macro"),
        ("queue in [1] (a b)", "needs a colon"),
        ("max_materialize = 1|+S = $(s)|queue s in (1, 2)", "keeps such a limit only among"),
        ("if version > 8|endif|queue", "understands only `defined NAME`"),
        ("if true|queue", "has no `endif`"),
        ("queue a from missing.txt", "missing.txt: cannot be read"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals_of_submit_files(submit_file, lines, error):
    with pytest.raises(InputError) as raised:
        submit_file(lines)
    assert error in str(raised.value)


ROUNDS = 600
VALUES = "0 1 3 2-4 1-5:2 %2 %j %4a %I 10:30 1- 1G 2gb . .. / - + : , = ' \" \\ # [ ] ( ) { } $ * ² é x ~"
PIECES = {
    "#SBATCH ": "-N -n -c -t -a -o -J -p -G --mem= --mem-per-gpu= --gres=gpu: --ntasks-per-gpu= --cpus-per-gpu= "
    "--ntasks-per-node= --signal=B: --",
    "#PBS ": "-J -t -o -j -N -q -v -W -F -S -l -lselect= -lnodes= -lwalltime= -lmem= -lncpus= :ncpus= :mpiprocs= :ppn=",
    "#BSUB ": "-n -W -J -Ja[ -M -o -q -gpu~num= -R -Rspan[ptile= -Rrusage[mem= -Raffinity[core(",
    "": "if~ else endif include: "
    "queue queue~a~in~( queue~matching~ queue~from~ arguments= environment= a= output= "
    "request_cpus= request_memory= "
    "transfer_input_files= transfer_output_files= initialdir= executable= +A= $(a) $(Cluster) $(Process) $INT( $Fpn(",
}


def random_line(mark, random):
    options = PIECES[mark].split()
    values = random.choices(VALUES.split() * 2 + options + ["1", "2"] * 20, k=random.randint(1, 3))
    return f"{mark}{random.choice(options)}{''.join(values)}\n".replace("~", " ")


@pytest.mark.parametrize("mark", PIECES)
def test_any_directives_give_jobs_or_an_input_error(read, mark):
    random, outcomes = Random(mark), Counter()
    for _ in range(ROUNDS):
        body = "".join(random_line(mark, random) for _ in range(random.randint(1, 3)))
        text, name = (f"#!/bin/sh\n{body}", "job.sh") if mark else (f"executable=/bin/true\n{body}queue\n", "job.sub")
        try:
            job = read(text, name)[0]
        except InputError:
            outcomes["refused"] += 1
        else:
            outcomes["read"] += 1
            assert "\0" not in submitted(job) + "".join(as_shown(job).command), text
    assert min(outcomes["read"], outcomes["refused"]) > ROUNDS / 20
