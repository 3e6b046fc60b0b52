"""Removing what finished jobs left on clusters."""

import os
import re

from jobferry.dispatch.inputs.freeing import free_inputs
from jobferry.dispatch.results.destination import is_safe_here
from jobferry.dispatch.ways import Way, way_to
from jobferry.dispatch.workspace import Selection, Workspace
from jobferry.journal.files import load_catalogue, load_fetched
from jobferry.journal.jobs import attempts_of, job_pages, mark_span_cleaned
from jobferry.journal.parcels import Parcel, Stage, load_parcels
from jobferry.journal.submissions import mark_cleaned
from jobferry.model.errors import ClusterError, JobferryError
from jobferry.model.patterns import within
from jobferry.model.states import count_unfinished
from jobferry.model.units import and_more, counted
from jobferry.sites.site import side_by_side

_JOBS_FOLDER = re.compile(r"/(?:[^/]+/jobs|checkpoints)/[0-9]+\Z")


def clean(workspace: Workspace, selection: Selection, force: bool = False) -> None:
    """Raises JobferryError, with nothing removed, while a job is unfinished or holds the only copy of a result."""
    journal, submission, whole = workspace.journal, selection.submission, selection.numbers is None
    with journal.handing_over(submission.id):
        parcels = load_parcels(journal, submission.id)
        ways = {name: way_to(workspace, name) for name in {parcel.cluster for parcel in parcels.values()}}
        folders = _folders(workspace, selection, parcels, ways)
        if not force:
            _require_copies(workspace, selection, folders)
        with journal.transaction():
            if unfinished := count_unfinished(workspace.counts([selection])):
                raise JobferryError(f"{counted(unfinished, 'job')} of {submission.id} not ended; wait, or cancel first")
            # Before the removal, so that `retry` cannot start on inputs that are about to go.
            mark_cleaned(journal, submission.id, whole or submission.cleaned)
        failures = side_by_side(
            folders, lambda name: ways[name].remove(_not_behind_links(workspace, name, folders[name]))
        )
        # A cluster that only ever refused the upload holds nothing that matters.
        used = {parcel.cluster for parcel in parcels.values() if parcel.stage != Stage.ABANDONED}
        if reasons := [
            f"{name}: {error}" for name, error in zip(folders, failures, strict=True) if error and name in used
        ]:
            if not force:
                mark_cleaned(journal, submission.id, submission.cleaned)
                raise JobferryError(f"could not clean {'; '.join(reasons)}. With --force it is forgotten all the same")
            workspace.tell(f"Files were left on {'; '.join(reasons)}")
        mark_span_cleaned(journal, selection.span)
    if whole:
        reached = {name for name, error in zip(folders, failures, strict=True) if not error and ways[name].keeps_inputs}
        free_inputs(workspace, {(p.cluster, p.workdir) for p in parcels.values() if p.cluster in reached}, ways)


def _folders(
    workspace: Workspace, selection: Selection, parcels: dict[int, Parcel], ways: dict[str, Way]
) -> dict[str, set[str]]:
    """By cluster."""
    whole, folders = selection.numbers is None, dict[str, set[str]]()
    attempts = [(None, each) for each in parcels] if whole else attempts_of(workspace.journal, selection.span)
    for number, parcel_id in attempts:
        parcel = parcels[parcel_id]
        folders.setdefault(parcel.cluster, set()).update(ways[parcel.cluster].remains(parcel, number))
    return folders


def _not_behind_links(workspace: Workspace, cluster: str, paths: set[str]) -> list[str]:
    """rm follows a link on the way to what it removes, and a job may have put one in place of a folder."""
    above = {path: _own_folders_above(path) for path in sorted(paths)}
    if not (folders := sorted({folder for own in above.values() for folder in own})):
        return list(above)
    answers = workspace.site(cluster).shell.run_all([["test", "-L", folder] for folder in folders], patient=True)
    if any(answer.status is None for answer in answers):
        raise ClusterError("no answer in time")
    links = {folder for folder, answer in zip(folders, answers, strict=True) if answer.status == 0}
    for link in sorted(links):
        workspace.tell(f"{link} on {cluster} is a link now, so nothing behind it is removed.")
    return [path for path, own in above.items() if links.isdisjoint(own)]


def _own_folders_above(path: str) -> list[str]:
    """Up to the submission's. The work folder is the user's, and may well be a link."""
    ending = _JOBS_FOLDER.search(path)
    return [path.rsplit("/", up)[0] for up in range(1, ending[0].count("/") + 1)] if ending else []


def _require_copies(workspace: Workspace, selection: Selection, folders: dict[str, set[str]]) -> None:
    journal, unfetched = workspace.journal, []
    for page in job_pages(journal, selection.span):
        known = load_fetched(journal, selection.submission.id, page[0].number, page[-1].number)
        ran = (r for r in page if r.final and r.host and not r.cleaned)
        unfetched += [r.id for r in ran if not (r.fetched and is_safe_here(known.get(r.number, {}), r.attempt))]
    if unfetched:
        raise JobferryError(
            f"some results of {and_more(unfetched[0], len(unfetched) - 1)} are only on the cluster, as far as "
            "jobferry can tell; fetch them first, or use --force"
        )
    for entry in load_catalogue(journal).values():
        for replica in entry.replicas:
            if any(within(replica.location, folder) for folder in folders.get(replica.cluster or "", ())):
                raise JobferryError(f"the catalogue entry '{entry.name}' lies in what would be removed; use --force")
    os.sync()  # The fetched files are about to become the only copy.
