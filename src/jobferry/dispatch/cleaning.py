"""Removing what finished jobs left on clusters and beside the journal."""

import os
from collections.abc import Sequence

from jobferry.dispatch.freezing import pack_path
from jobferry.dispatch.workspace import Selection, Workspace
from jobferry.journal.files import load_catalogue, load_fetched
from jobferry.journal.jobs import JobRecord, mark_attempts, parcels_of_job
from jobferry.journal.parcels import Stage, load_parcels
from jobferry.journal.submissions import mark_cleaned
from jobferry.model.errors import JobferryError
from jobferry.model.states import Cause
from jobferry.model.units import counted
from jobferry.sites.site import side_by_side


def clean(workspace: Workspace, selection: Selection, force: bool = False) -> list[JobRecord]:
    """Raises JobferryError, with nothing removed, while a job is unfinished or holds the only copy of a result."""
    journal, submission, whole = workspace.journal, selection.submission, selection.numbers is None
    with journal.handing_over(submission.id):
        records = workspace.records([selection])
        folders = _folders(workspace, selection, records)
        if not force:
            _require_copies(workspace, records, folders)
        with journal.transaction():
            if unfinished := [record for record in workspace.records([selection]) if not record.final]:
                raise JobferryError(f"{_some(unfinished)} not ended; wait, or cancel first")
            # Before the removal, so that `retry` cannot start on inputs that are about to go.
            mark_cleaned(journal, submission.id, whole or submission.cleaned)
        failures = side_by_side(
            folders, lambda name: workspace.site(name).shell.run_all([["jf_remove", *folders[name]]], True)[0].output()
        )
        problems = {name: f for name, f in zip(folders, failures, strict=True) if isinstance(f, Exception)}
        # A cluster that only ever refused the upload holds nothing that matters.
        if reasons := [
            f"{name}: {problem}" for name, problem in problems.items() if _was_used(workspace, selection, name)
        ]:
            if not force:
                mark_cleaned(journal, submission.id, submission.cleaned)
                raise JobferryError(f"could not clean {'; '.join(reasons)}. With --force it is forgotten all the same")
            workspace.tell(f"Files were left on {'; '.join(reasons)}")
        with journal.transaction():
            mark_attempts(journal, "cleaned", records)
        if whole:
            pack_path(submission.token).unlink(missing_ok=True)
    return records


def _was_used(workspace: Workspace, selection: Selection, cluster: str) -> bool:
    parcels = load_parcels(workspace.journal, selection.submission.id).values()
    return any(parcel.cluster == cluster and parcel.stage != Stage.ABANDONED for parcel in parcels)


def _folders(workspace: Workspace, selection: Selection, records: list[JobRecord]) -> dict[str, set[str]]:
    parcels = load_parcels(workspace.journal, selection.submission.id)
    folders: dict[str, set[str]] = {}
    if selection.numbers is None:
        for parcel in parcels.values():
            folders.setdefault(parcel.cluster, set()).add(parcel.folder.rpartition("/")[0])
        return folders
    for record in records:
        for parcel in map(parcels.__getitem__, parcels_of_job(workspace.journal, record)):
            folders.setdefault(parcel.cluster, set()).add(f"{parcel.folder}/jobs/{record.number}")
    return folders


def _require_copies(workspace: Workspace, records: list[JobRecord], folders: dict[str, set[str]]) -> None:
    ran = [r for r in records if r.final and r.host and not r.cleaned and r.cause != Cause.LOST]
    if unfetched := [record for record in ran if not _is_safe_here(workspace, record)]:
        raise JobferryError(
            f"{_some(unfetched)} results that are only on the cluster, as far as jobferry can tell; "
            "fetch them first, or use --force"
        )
    for entry in load_catalogue(workspace.journal).values():
        for replica in entry.replicas:
            if any(
                f"{replica.location}/".startswith(f"{folder}/") for folder in folders.get(replica.cluster or "", ())
            ):
                raise JobferryError(f"the catalogue entry '{entry.name}' lies in what would be removed; use --force")


def _is_safe_here(workspace: Workspace, record: JobRecord) -> bool:
    """Flushes the fetched files to disk, since they are about to become the only copy."""
    fetched = load_fetched(workspace.journal, record.submission, record.number)
    present = set()
    for path, file in fetched.items():
        if file.attempt == record.attempt and path.is_file():
            with path.open("rb") as opened:
                os.fsync(opened.fileno())
            present.add(file.digest)
    return bool(record.fetched) and present >= {
        file.digest for file in fetched.values() if file.attempt == record.attempt
    }


def _some(records: Sequence[JobRecord]) -> str:
    if len(records) == 1:
        return f"job {records[0].id} has"
    return f"{counted(len(records), 'job')}, from {records[0].id} on, have"
