"""The script that starts a job on an ARC cluster, and the report that it leaves.

A-REX passes arguments and variables through a shell, which changes them, so the command travels in this script.
A job cannot start before the script arrives, which makes its upload the one step that commits the job.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct

from jobferry.batch import table
from jobferry.model.job import Job, Resources
from jobferry.sites.site import script
from jobferry.sites.spec import Staged, definitions, job_line

# No folder holds these: where A-REX runs jobs on a scratch disk, it cannot move back a folder that holds stdout.
OWN_PREFIX = ".jobferry."
LAUNCHER, REPORT, STDOUT, STDERR = (OWN_PREFIX + name for name in ("sh", "report", "stdout", "stderr"))


class Report(Struct, frozen=True):
    """`host` is set once the command has started, and `exit_code` once it has ended."""

    host: str | None = None
    exit_code: int | None = None
    runtime_s: int | None = None
    missing: str = ""  # Says which declared outputs the job did not make.
    changed: frozenset[str] = frozenset()  # Files that the job made or changed; only for a job with inputs.
    listed: tuple[str, ...] = ()  # Outputs to fetch, as named in the job's own lists.
    executables: frozenset[str] = frozenset()  # A-REX serves files without their modes.


def launcher_script(submission: int, number: int, job: Job, resources: Resources, folders: Sequence[str] = ()) -> bytes:
    """`folders` are those of the inputs that are empty, as only files can be uploaded."""
    in_place = {entry.name: Staged(":", "") for entry in job.inputs}
    make_folders = shlex.join(["mkdir", "-p", ".", *(f"./{folder}" for folder in folders)])
    named = [f"./{output.name}" for output in job.outputs or () if not output.pattern and output.name != "."]
    # Among files that were not named, a link to a folder may lead anywhere, so only links to files count.
    unnamed = job.outputs is None or any(output.pattern or output.name == "." for output in job.outputs)
    copies = [["jf_copy_linked", name, "-e"] for name in named] + [["jf_copy_linked", ".", "-f"]] * unnamed
    keep = "\n".join(map(shlex.join, copies)) or ":"
    spec = definitions(submission, job, resources, in_place) + job_line(number)
    return os.fsencode(f"{_preamble()}jf_make_folders() {{\n{make_folders}\n}}\njf_copy_links() {{\n{keep}\n}}\n{spec}")


@cache
def _preamble() -> str:
    # A-REX leaves the batch system's own variables to the job, and they tell which system it is.
    allocations = "".join(
        f'if [ -n "${{{system.hosts_variable}:-}}" ]; then\n{table.control(name).ALLOCATION}\nreturn\nfi\n'
        for name, system in table.SYSTEMS.items()
        if system.hosts_variable
    )
    own = Path(__file__).with_suffix(".sh").read_text(encoding="utf-8")
    return f"{own}jf_allocation() {{\n{allocations}}}\n{script('runner/folder.sh')}"


def stream_names(job: Job) -> tuple[str, str]:
    """The files in the session folder that take stdout and stderr. They are kept however the job ends."""
    stdout = job.streams.stdout or STDOUT
    return stdout, stdout if job.streams.joined else job.streams.stderr or STDERR


def parse_report(content: bytes) -> Report:
    values: dict[str, list[str]] = {}
    # What follows the last NUL is a record still being written.
    for record in os.fsdecode(content).split("\0")[:-1]:
        word, _, value = record.partition(" ")
        values.setdefault(word, []).append(value)
    last = {word: os.fsencode(found[-1]).decode(errors="replace") for word, found in values.items()}
    numbers = {word: int(value) for word, value in last.items() if re.fullmatch(r"[0-9]{1,12}", value)}

    def names(word: str) -> Iterator[str]:
        return filter(is_inner, (name.removeprefix("./") for name in values.get(word, ())))

    return Report(
        host=last.get("host"),
        exit_code=numbers.get("exit"),
        runtime_s=numbers.get("seconds"),
        missing="; ".join(line.removeprefix("jobferry: ") for line in last.get("missing", "").splitlines()),
        changed=frozenset(names("changed")),
        listed=tuple(names("listed")),
        executables=frozenset(names("executable")),
    )


def is_inner(name: str) -> bool:
    """Whether a path stays inside the folder that it is joined to."""
    # JSON can spell characters that no file name has.
    return not re.search("[\0\ud800-\udc7f\udd00-\udfff]", name) and not {"", ".", ".."}.intersection(name.split("/"))
