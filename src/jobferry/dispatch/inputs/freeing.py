"""Removing the copies of inputs that no submission needs any more."""

import re

from jobferry.dispatch.inputs.cache import ENTRY, cache_folder
from jobferry.dispatch.inputs.snapshots import Snapshots
from jobferry.dispatch.ways import Way
from jobferry.dispatch.workspace import Workspace
from jobferry.journal.contents import Contents
from jobferry.journal.submissions import list_submissions, load_snapshots
from jobferry.sites.site import Site, side_by_side

_CACHED = re.compile(rf"\./(?:partial/)?{ENTRY}")


def free_inputs(workspace: Workspace, workdirs: set[tuple[str, str]], ways: dict[str, Way]) -> None:
    """Here and in those clusters' caches. One that cannot be reached is freed by a later `clean`."""
    journal = workspace.journal
    with journal.freeing_inputs():
        stored = (body for submission in list_submissions(journal) for body in load_snapshots(journal, submission.id))
        needed = {file.key for snapshot in Snapshots.decode(stored).all for file in snapshot.cached}
        with Contents(journal.folder) as contents:
            contents.keep_only({key.removesuffix("x") for key in needed})
        caches = [(name, cache_folder(workdir, journal.token)) for name, workdir in workdirs]
        side_by_side(caches, lambda cache: _free_cache(workspace.site(cache[0]), ways[cache[0]], cache[1], needed))


def _free_cache(site: Site, way: Way, folder: str, needed: set[str]) -> None:
    listing = site.shell.run_all([["jf_list", folder, "", "."]], patient=True)[0].output()
    entries = {found[0]: found[3] for name in listing.split("\0") if (found := _CACHED.fullmatch(name[1:]))}
    in_use = {name.rpartition("/")[0] for name, key in entries.items() if key in needed}
    unused = {
        name if (batch := name.rpartition("/")[0]) in in_use else batch
        for name, key in entries.items()
        if key not in needed
    }
    if entries and not in_use:
        way.remove([folder])
    elif unused:
        way.remove([f"{folder}/{name}" for name in sorted(unused)])
