"""Cancelling jobs, and running them again."""

from collections.abc import Sequence

from msgspec import structs

from jobferry.dispatch.following.health import health_of
from jobferry.dispatch.following.waiting import follow
from jobferry.dispatch.sending.submitting import send_held
from jobferry.dispatch.workspace import Selection, Workspace
from jobferry.journal import jobs
from jobferry.journal.jobs import Span
from jobferry.journal.submissions import add_template, forgive_failures, mark_keep_going
from jobferry.model.errors import InputError
from jobferry.model.job import Job
from jobferry.model.states import FINAL_STATES, State

CONFIRM_WITHIN_S = 20


def cancel(workspace: Workspace, selections: Sequence[Selection], timeout_s: float = CONFIRM_WITHIN_S) -> bool:
    """True if every stop is confirmed. The wish is stored, so any later look carries it out."""
    with workspace.journal.transaction():
        for selection in selections:
            jobs.ask_to_cancel(workspace.journal, selection.span)
    *_, counts = follow(workspace, selections, timeout_s, send=False)
    return counts.keys() <= FINAL_STATES


def keep_going(workspace: Workspace, selections: Sequence[Selection]) -> None:
    """From now on, failures neither pause these submissions nor bar a cluster."""
    for selection in selections:
        mark_keep_going(workspace.journal, selection.submission.id)


def retry(
    workspace: Workspace,
    selections: Sequence[Selection],
    cancelled_too: bool = False,
    walltime_s: int | None = None,
    memory_mb: int | None = None,
) -> list[Selection]:
    """Send the failed jobs again, and return them. A cancelled job goes too if it is named by itself."""
    for selection in selections:
        if selection.submission.cleaned:
            raise InputError(
                f"submission {selection.submission.id} was cleaned, and its inputs with it; submit it anew"
            )
    journal, again = workspace.journal, []
    with journal.transaction():
        for selection in selections:
            submission, retried = selection.submission.id, set[int]()
            states = {State.FAILED, State.CANCELLED} if cancelled_too or selection.numbers else {State.FAILED}
            # Jobs that are held get the new limits too, or they would fail in the same way.
            states |= {State.HELD} if walltime_s or memory_mb else set()
            for template, numbers in jobs.numbers_by_template(journal, selection.span, states).items():
                if walltime_s or memory_mb:
                    sweep = workspace.sweep(submission, template)
                    changed = structs.replace(sweep, job=_with_limits(sweep.job, walltime_s, memory_mb))
                    template = add_template(journal, submission, changed)
                jobs.hold_again(journal, Span(submission, numbers), template)
                retried.update(numbers)
            # A cluster that fails what others can run stays barred, unless the limits are new.
            if walltime_s or memory_mb or not health_of(workspace, submission).proven:
                forgive_failures(journal, submission)
            again.append(Selection(selection.submission, frozenset(retried)))
    for selection in selections:
        send_held(workspace, selection.submission)
    return again


def _with_limits(job: Job, walltime_s: int | None, memory_mb: int | None) -> Job:
    resources = structs.replace(job.resources, memory_mb=memory_mb or job.resources.memory_mb)
    if walltime_s:
        resources = structs.replace(resources, walltime_s=walltime_s, cputime_s=None, references=())
    forms = tuple(_with_limits(form, walltime_s, memory_mb) for form in job.alternatives)
    return structs.replace(job, resources=resources, alternatives=forms)
