"""Other people's xRSL files, against how ARC 6.17 reads them."""

import json
import os
import re
from pathlib import Path

import pytest

from jobferry.describe.read import describe
from jobferry.model.errors import InputError
from jobferry.model.job import Attribute, Source, conditions_in
from tests.prerequisites import corpus_files

INVALID = {
    "manual-arc-17.xrsl": ":3: 'savestate' is set by grid software",
    "site-csc-fgci-04.xrsl": r":13: expected \), not '>'",
    "user-gridnode-espresso.xrsl": ":3: expected = after",  # Its inputfiles are closed too early.
    "user-gridnode-portal-junk.xrsl": ":11: the string .* is never closed",
}


def without_port(url):
    """ARC adds the scheme's default port."""
    return re.sub(r"(://[^/:]*):\d+", r"\1", url)


def values(job, attribute):
    return [condition.value for condition in conditions_in(job.requires) if condition.attribute is attribute]


def ours(job):
    resources = job.resources
    return {
        "command": list(job.command),
        "streams": [job.streams.stdin, job.streams.stdout, job.streams.stderr],
        "times": [resources.cputime_s, resources.walltime_s],
        "size": [resources.cpus, resources.nodes, resources.memory_mb],
        "disk": list(map(int, values(job, Attribute.DISK))),
        "queue": values(job, Attribute.QUEUE),
        "environments": values(job, Attribute.ENVIRONMENT),
        "variables": dict(job.environment),
        "inputs": {
            entry.name: os.path.normpath(entry.location)
            if entry.source is Source.LOCAL
            else without_port(entry.location)
            for entry in job.inputs
        },
        "executables": {entry.name for entry in job.inputs if entry.executable},
        "outputs": {output.name for output in job.outputs},
        "uploads": {output.name: without_port(output.url) for output in job.outputs if output.url},
    }


def arcs(job):
    def place(source):
        local = re.sub(r"^file:(\$CWD)?", lambda prefix: "/here" if prefix[1] else "", source)
        return os.path.normpath(local) if local != source else without_port(source)

    # ARC's client adds these later; the parser lists only what was written.
    implied = [name for name in (job["executable"], job["stdin"]) if name and not name.startswith("/")]
    count, per_node = job["count"] or 1, job["count_per_node"]
    return {
        "command": [job["executable"], *job["arguments"]],
        "streams": [job[stream] or None for stream in ("stdin", "stdout", "stderr")],
        "times": [job["cputime_s"], job["walltime_s"]],
        "size": [count, per_node and -(-count // per_node), job["memory_mb"] and job["memory_mb"] * count],
        "disk": [job["disk_mb"]] if job["disk_mb"] else [],
        "queue": [job["queue"]] if job["queue"] else [],
        "environments": job["runtime_environments"],
        "variables": dict(job["environment"]),
        "inputs": {os.path.normpath(name): os.path.normpath(f"/here/{name}") for name in implied}
        | {os.path.normpath(entry["name"]): place(entry["sources"][0]) for entry in job["input_files"]},
        "executables": {os.path.normpath(entry["name"]) for entry in job["input_files"] if entry["executable"]}
        | {os.path.normpath(name) for name in implied if name == job["executable"]},
        "outputs": {os.path.normpath(f"./{output['name']}") for output in job["output_files"]},
        "uploads": {
            output["name"]: without_port(target)
            for output in job["output_files"]
            for target in output["targets"]
            if "://" in target
        },
    }


@pytest.mark.parametrize("path", corpus_files("xrsl/*.xrsl"))
def test_corpus(path):
    expected = json.loads(path.with_suffix(".expected.json").read_text())
    if path.name in INVALID:
        with pytest.raises(InputError, match=INVALID[path.name]):
            describe([path], {})
        assert expected["rejected"]
        return
    jobs = describe([path], {}, Path("/here")).jobs
    assert [ours(job) for job in jobs] == [arcs(job) for job in expected["jobs"]]
    assert [job.name for job in jobs] == [job["name"] or path.stem for job in expected["jobs"]]
