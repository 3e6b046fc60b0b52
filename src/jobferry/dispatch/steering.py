"""Cancelling jobs, and running them again."""

from collections.abc import Sequence

from jobferry.dispatch.submitting import send_held
from jobferry.dispatch.waiting import follow
from jobferry.dispatch.workspace import Selection, Workspace
from jobferry.journal.jobs import JobRecord, save_jobs
from jobferry.model.errors import InputError
from jobferry.model.states import DRY_RUN, State

CONFIRM_WITHIN_S = 20


def cancel(
    workspace: Workspace, selections: Sequence[Selection], timeout_s: float = CONFIRM_WITHIN_S
) -> list[JobRecord]:
    """The jobs that had not ended, as they are now. The wish is stored, so any later look carries it out."""
    with workspace.journal.transaction():
        unfinished = [record for record in workspace.records(selections) if not record.final]
        for record in unfinished:
            record.cancelling = True
            if record.state == State.HELD:
                record.state, record.detail = State.CANCELLED, ""
        save_jobs(workspace.journal, unfinished)
    ids, latest = {record.id for record in unfinished}, unfinished
    for records in follow(workspace, selections, timeout_s, send=False):
        latest = [record for record in records if record.id in ids]
    return latest


def retry(workspace: Workspace, selections: Sequence[Selection], cancelled_too: bool = False) -> list[JobRecord]:
    """Send the failed jobs again, and return them. A cancelled job goes too if it is named by itself."""
    for selection in selections:
        if selection.submission.cleaned:
            raise InputError(
                f"submission {selection.submission.id} was cleaned, and its inputs with it; submit it anew"
            )
    again = []
    with workspace.journal.transaction():
        for selection in selections:
            wanted = {State.FAILED, State.CANCELLED} if cancelled_too or selection.numbers else {State.FAILED}
            again += [
                r for r in workspace.records([selection]) if r.state in wanted and not r.detail.startswith(DRY_RUN)
            ]
        for record in again:
            record.state, record.cause, record.exit_code, record.detail = State.HELD, None, None, ""
            record.failures = record.interruptions = record.false_starts = 0
            record.cancelling, record.refusals = False, "{}"
        save_jobs(workspace.journal, again)
    for selection in selections:
        send_held(workspace, selection.submission)
    ids = {record.id for record in again}
    return [record for record in workspace.records(selections) if record.id in ids]
