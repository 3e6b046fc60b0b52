"""Which of the files in a job's folder are its results, and their names here. No I/O."""

import os

from msgspec import Struct, field

from jobferry.dispatch.inputs.snapshots import Snapshots
from jobferry.model.job import Job, Output, Source
from jobferry.model.patterns import covers, fixed_start, within


class Listing(Struct):
    """Names below one folder. A linked folder is not looked into."""

    files: list[str] = field(default_factory=list)
    linked_folders: list[str] = field(default_factory=list)
    newer_than_inputs: set[str] = field(default_factory=set)
    empty: set[str] = field(default_factory=set)  # Those of the files that need not be sent.

    def below(self, folder: str) -> "Listing":
        prefix = f"{folder}/"
        files, links, newer, empty = (
            [name.removeprefix(prefix) for name in names if name.startswith(prefix)] if names else []
            for names in (self.files, self.linked_folders, self.newer_than_inputs, self.empty)
        )
        return Listing(files, links, set(newer), set(empty))


def parse_listings(output: str, depth: int) -> dict[str, Listing]:
    """The output of jf_list, divided by the first `depth` parts of each name."""
    listings: dict[str, Listing] = {}
    for entry in output.split("\0"):
        kind, name = entry[:1], entry[1:].removeprefix("./")
        if name.count("/") >= depth and "/../" not in (whole := f"/{name}/") and "//" not in whole:
            inner = name.split("/", depth)[-1]
            top = name[: -len(inner)].removesuffix("/")
            listing = listings.get(top) or listings.setdefault(top, Listing())
            if kind == "l":
                listing.linked_folders.append(inner)
            elif kind == "n":
                listing.newer_than_inputs.add(inner)
            else:
                listing.files.append(inner)
                if kind == "e":
                    listing.empty.add(inner)
    return listings


def roots_in_place(job: Job) -> list[str]:
    """Where to look in an existing folder, which may be huge."""
    starts = [fixed_start(output.name) if output.pattern else output.name for output in job.outputs or ()]
    return ["." if start == "." else f"./{start}" for start in dict.fromkeys([*starts, *_stream_names(job)])]


def _stream_names(job: Job) -> list[str]:
    return [name for name in (job.streams.stdout, job.streams.stderr) if name]


def _to_fetch(job: Job, succeeded: bool) -> list[Output]:
    """After a failure, outputs meant for elsewhere come too, as they may not have got there."""
    return [o for o in job.outputs or () if not o.listing and not ((o.url or o.keep) and succeeded)]


def links_to_follow(work: Listing, job: Job, succeeded: bool) -> list[str]:
    """Where declared outputs lie behind links to folders: the names to list with links followed."""
    roots = []
    for output in _to_fetch(job, succeeded) if work.linked_folders else ():
        start = fixed_start(output.name) if output.pattern else output.name
        if start != "." and any(within(link, start) or within(start, link) for link in work.linked_folders):
            roots.append(start)
        elif output.pattern:
            roots += [link for link in work.linked_folders if covers(output.name.partition("/")[0], link)]
    return roots


def lost_output(names: list[str], job: Job) -> str | None:
    """Of a job that succeeded, and so had them all."""
    for output in _to_fetch(job, True):
        found = output.pattern and any(covers(output.name, name) for name in names)
        if not (found or output.name == "." or has(names, output.name)):
            return output.name
    return None


def has(names: list[str], name: str) -> bool:
    return any(within(found, name) for found in names)


def takes_everything(job: Job) -> bool:
    return not job.chdir and (job.outputs is None or any(output.name == "." for output in job.outputs))


def results_in(work: Listing, job: Job, snapshots: Snapshots, succeeded: bool, everything: bool) -> list[str]:
    """Names in the job's folder."""
    outputs = _to_fetch(job, succeeded)
    names = dict.fromkeys(name for name in _stream_names(job) if name in work.files)
    if work.files and (takes_everything(job) or (everything and not job.chdir)):
        staged = _staged_names(job, snapshots)
        names |= dict.fromkeys(name for name in work.files if name not in staged or name in work.newer_than_inputs)
        outputs = [output for output in outputs if output.name != "."]
    for output in outputs:
        for name in work.files:
            if covers(output.name, name) if output.pattern else within(name, output.name):
                names[name] = None
    return list(names)


def _staged_names(job: Job, snapshots: Snapshots) -> set[str]:
    names = set()
    for entry in job.inputs:
        names.add(entry.name)
        if entry.source is Source.LOCAL:
            snapshot = snapshots.all[snapshots.number_of(job, entry)]
            prefix = "" if entry.name == "." else f"{entry.name}/"
            names |= {prefix + os.fsdecode(path) for path in (*snapshot.folders, *(f.path for f in snapshot.files))}
    return names
