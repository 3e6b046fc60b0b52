"""Other people's batch scripts, against readings that a model worked out from each system's manual or source."""

import re

import pytest

from jobferry.describe.read import describe
from jobferry.describe.sweeps import as_shown
from jobferry.model.errors import InputError
from jobferry.model.job import Attribute, conditions_in
from tests.prerequisites import CORPUS

INVALID = {
    "pbs-empty-values.sh": ":2: -o needs a value",
    "sbatch-mpi-reservation.sh": ":9: --mpi is an option of srun, and sbatch refuses it",
}
# Name; CPUs, nodes, GPUs, megabytes and seconds; queue; standard output; options that pass through besides its size.
# fmt: off
EXPECTED = {
    "bsub-array-list.sh": ("array", (1, 1, 0, 512, 300), "hpc", "array_${LSB_JOBID}_${LSB_JOBINDEX}.out", []),
    "bsub-dtu-gpu.sh": ("gpujob", (4, 1, 1, 1024, 300), "c02613", "logs/gpujob_${LSB_JOBID}.out", []),
    "bsub-gpu-hosts.sh": ("26 0", (1, None, 1, 96, 604800), "gpuqueue", "md.26.0.out",
                          ["-m lu-gpu lv-gpu ld-gpu lt-gpu lp-gpu lg-gpu boson"]),
    "bsub-no-shebang.sh": ("bsub-no-shebang.sh", (1, 1, 1, 5, 86340), "gpuqueue", "${LSB_JOBID}.stdout", ["-R V100"]),
    "condor-mast-neb.sub": ("condor-mast-neb", (16, None, 0, 20000, None), None, "output",
                            ["-append +is_resumable = true", "-append request_disk = 10000000"]),
    "condor-mast.sub": ("condor-mast", (1, None, 0, 1000, None), None, "output", ["-append request_disk = 1000000"]),
    "pbs-select.sh": ("pbs-select.sh", (64, 1, 0, 2048, 600), "short_cpuQ",
                      "pbs-select.sh.o${PBS_JOBID%%[!0-9]*}", []),
    "pbs-torque-bardeen.sh": ("mastmon", (1, 1, 0, None, 14400), "group1short", "mastmon_submission_output",
                              ["-l pvmem=2000mb"]),
    "pbs-torque-small.sh": ("u00898600", (3, 3, 0, None, 60), "batch", "u00898600.o${PBS_JOBID%%[!0-9]*}", []),
    "sbatch-joined-short.sh": ("sbatch-joined-short.sh", (8, None, 0, None, None), "short",
                               "slurm-${SLURM_JOB_ID}.out", ["--constraint=beta"]),
    "sbatch-meluxina.sh": ("sbatch-meluxina.sh", (1024, 8, 0, None, 172800), "cpu", "slurm-${SLURM_JOB_ID}.out",
                           ["--exclusive", "--qos=default", "--account=p200999", "--mail-type=ALL"]),
    "sbatch-polish-comments.sh": ("sbatch-polish-comments.sh", (1, 1, 0, 39000, 3600), "plgrid-short", "output.out",
                                  ["--account=u187705"]),
    "sbatch-stampede.sh": ("mastmon", (1, 1, 0, None, 3600), "serial", "mastmon_submission_output", []),
    "sbatch-torchrun-gpu.sh": ("torchrun-launcher", (192, 2, 16, None, 600), "xyz-cluster",
                               "torchrun-launcher-${SLURM_JOB_ID}.out", ["--exclusive"]),
}
# fmt: on
SYSTEMS = {"sbatch": "slurm", "pbs": "pbs", "bsub": "lsf", "condor": "condor"}
OF_SIZE = re.compile(
    r"--(n|cpus|mem|gres|time)|-l (select|place|nodes|walltime)=|-(n|W|gpu) |-R (span|rusage)\[",
)


@pytest.fixture(scope="module")
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("../shared/corpus is not beside this checkout")
    return {path.name: path for path in (CORPUS / "batch").iterdir()}


def values(job, attribute):
    return [condition.value for condition in conditions_in(job.requires) if condition.attribute is attribute]


def test_every_script_has_a_reading_or_a_reason(corpus):
    assert corpus.keys() == EXPECTED.keys() | INVALID.keys()


@pytest.mark.parametrize("file", EXPECTED)
def test_a_script_is_read_as_its_system_reads_it(corpus, file):
    name, size, queue, stdout, others = EXPECTED[file]
    job = as_shown(describe([corpus[file]], {}).jobs[0])
    asked = job.resources
    assert (job.name, job.script.stdout.path) == (name, stdout)
    assert (asked.cpus, asked.nodes, asked.gpus, asked.memory_mb, asked.walltime_s) == size
    assert values(job, Attribute.SYSTEM) == [SYSTEMS[file.partition("-")[0]]]
    assert values(job, Attribute.QUEUE) == [queue] * bool(queue)
    assert [directive for directive in job.wishes.directives if not OF_SIZE.match(directive)] == others


def test_only_one_script_is_an_array_and_it_keeps_its_indices(corpus):
    jobs = {file: describe([corpus[file]], {}).jobs for file in EXPECTED}
    indices = [dict(job.script.variables)["LSB_JOBINDEX"] for job in jobs.pop("bsub-array-list.sh")]
    assert indices == ["2", "29", "71", "73", "127"]
    assert {len(each) for each in jobs.values()} == {1}


def test_submit_files_name_their_files(corpus):
    [neb], [mast] = (describe([corpus[f"condor-{name}.sub"]], {}).jobs for name in ("mast-neb", "mast"))
    assert neb.command == ("//home/u00898700/bin/wrapper_exec_vsquid_checkpoint", "16")
    assert [entry.name for entry in neb.inputs] == ["."]
    assert [output.name for output in neb.outputs] == ["vasprun.xml", "00", "01", "02"]
    assert [entry.name for entry in mast.inputs] == ["comparescratch.py", "submit_mast_wrapper.sh"]


@pytest.mark.parametrize("file", INVALID)
def test_an_invalid_script_is_refused_with_its_line(corpus, file):
    with pytest.raises(InputError, match=INVALID[file]):
        describe([corpus[file]], {})
