from pathlib import Path

import pytest

from jobferry.describe.read import describe, require_inputs
from jobferry.model.errors import InputError


def from_flags(**flags):
    return describe([], {"command": ("x",)} | flags, Path("/here")).jobs[0]


def test_a_job_file(read, tmp_path):
    [job] = read(
        """
        command = "bwa mem ref.fa > out.sam"
        cpus = 4
        memory = "8G"
        time = "1.5 hours"
        gpus = "a100:2"
        needs = ["PYTHON>=3.11"]
        inputs = ["ref.fa", { source = "../reads.fq", name = "reads/1.fq" }]
        outputs = ["out.sam"]
        env = { THREADS = 4 }

        [on.south]
        time = "3h"
        directives = ["--constraint=avx512"]
        """,
        "align.toml",
    )
    assert (job.name, job.command) == ("align", ("sh", "-c", "bwa mem ref.fa > out.sam"))
    resources = job.resources
    assert (resources.cpus, resources.memory_mb, resources.walltime_s) == (4, 8192, 5400)
    assert (resources.gpu_type, resources.gpus) == ("a100", 2)
    assert [(entry.name, entry.location) for entry in job.inputs] == [
        ("ref.fa", f"{tmp_path}/ref.fa"),
        ("reads/1.fq", f"{tmp_path}/../reads.fq"),
    ]
    assert (str(job.requires[0]), job.environment) == ("runtimeenvironment >= PYTHON-3.11", (("THREADS", "4"),))
    [south] = job.alternatives
    assert (south.only_on, south.resources.walltime_s, south.resources.cpus) == ("south", 10800, 4)
    assert south.wishes.directives == ("--constraint=avx512",)


def test_flags_override_every_form_and_add_to_lists(read):
    text = 'command = ["x"]\ntime = 5\noutputs = ["a"]\nqueue = "q"\n[on.south]\ntime = "3h"'
    [job] = read(text, "job.toml", time="1m", outputs=("b",), queue=("other",))
    for form in job.forms:
        assert form.resources.walltime_s == 60
        assert [output.name for output in form.outputs] == ["a", "b"]
        assert list(map(str, form.requires)) == ["queue = other"]


def test_flags_lift_the_queue_and_count_of_xrsl(read):
    [job] = read("&(executable=/x)(queue=a)(count=4)(memory=100)", queue=("b",), cpus="2")
    assert list(map(str, job.requires)) == ["queue = b"]
    assert (job.resources.tasks, job.resources.memory_mb) == (2, 200)


@pytest.mark.parametrize(
    ("second_line", "message"),
    [
        ('memroy = "1G"', "unknown key 'memroy'; did you mean 'memory'"),
        ('time = "banana"', "time: 'banana' is not a duration"),
        ('time = "1:30"', "ambiguous"),
        ("memory = 2GB", "need quotes"),
        ("name = “x”", "plain quotes"),
        ("cpus = 1.5", "not a whole number"),
        ("cpus = true", "not a whole number"),
        ('inputs = ["../x"]', "has '..' in it"),
        ('outputs = ["/tmp/x"]', "is absolute"),
        ('directives = ["-C", "avx"]', "not an option"),
        ('on.south.tmie = "1h"', "did you mean 'time'"),
    ],
)
def test_errors_give_file_line_and_cause(read, second_line, message):
    with pytest.raises(InputError, match=f"^job.toml:2: .*{message}"):
        read(f'command = "x"\n{second_line}\nretries = 1\n', "job.toml")


def test_a_missing_input_is_named_by_its_line(read, tmp_path):
    (tmp_path / "here").touch()
    jobs = read('command = "x"\ninputs = [\n"here",\n"gone",\n]', "job.toml")
    with pytest.raises(InputError, match=r"^job\.toml:4: the input 'gone' is missing"):
        require_inputs(jobs)


@pytest.mark.parametrize(
    ("written", "name"),
    [("data/x", "data/x"), ("./data/", "data"), ("/far/away", "away"), ("https://example.org/a%20b?x=1", "a b")],
)
def test_input_names(written, name):
    assert from_flags(inputs=(written,)).inputs[0].name == name


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"cpus": "6", "tasks": "4"}, "6 do not divide among 4 tasks"),
        ({"nodes": "4", "tasks": "2"}, "4 nodes need at least as many tasks"),
        ({"gpus": "many"}, "--gpus: 'many' is not a count of GPUs"),
        ({"chdir": "/x", "inputs": ("y",)}, "takes no inputs"),
        ({"inputs": ("/a/x", "/b/x")}, "both named 'x'"),
        ({"inputs": ("rc:set", "set/x")}, "lies inside the input 'set'"),
        ({"env": ("NOT_SET_ANYWHERE",)}, "not NAME=VALUE"),
    ],
)
def test_bad_flags(flags, message):
    with pytest.raises(InputError, match=message):
        from_flags(**flags)


def test_a_file_that_the_job_would_miss_is_mentioned(tmp_path):
    (tmp_path / "fit.py").touch()
    assert "add --input" in describe([], {"command": ("python", "fit.py")}, tmp_path).notes[0]
    assert not describe([], {"command": ("python", "fit.py"), "inputs": ("fit.py",)}, tmp_path).notes
