"""Noticing that a submission's jobs all fail on one cluster, or everywhere, or are much shorter than declared."""

from msgspec import Struct

from jobferry.broker.packing import FEWEST_JOBS, LONGEST_JOB_S, packable
from jobferry.dispatch.placing.planning import shares_files
from jobferry.dispatch.workspace import Workspace
from jobferry.journal import jobs, parcels
from jobferry.journal.jobs import Span
from jobferry.journal.submissions import find_submission, load_scores
from jobferry.journal.summaries import count_states
from jobferry.model.states import State

FAILURES_TO_BAR = 5
FAILURES_TO_PAUSE = 20
FEWEST_JOBS_TO_PAUSE = 50
FEWEST_OBSERVED = 5


class Health(Struct):
    barred: frozenset[str] = frozenset()  # Clusters that get no more of its jobs, if others can take them.
    paused: bool = False  # Nothing more is sent until the user says so.
    proven: frozenset[str] = frozenset()
    watchful: bool = False  # Whether runners should halt when all their jobs fail.


def health_of(workspace: Workspace, submission_id: int) -> Health:
    journal = workspace.journal
    submission, scores = find_submission(journal, submission_id), load_scores(journal, submission_id)
    if not submission or submission.keep_going:
        return Health()
    proven = frozenset(cluster for cluster, score in scores.items() if score.succeeded)
    failing = frozenset(cluster for cluster, score in scores.items() if score.failed >= FAILURES_TO_BAR) - proven
    watchful = bool(submission.swept) and submission.jobs >= FEWEST_JOBS_TO_PAUSE
    if not failing or proven:
        return Health(failing, False, proven, watchful)
    known = parcels.load_parcels(journal, submission_id)
    untried = {known[parcel].cluster for parcel in jobs.open_tickets(journal, submission_id)} - failing
    failed = min(count_states(journal, Span(submission_id))[State.FAILED], sum(s.failed for s in scores.values()))
    if untried:
        return Health(failing if failed >= FAILURES_TO_PAUSE else frozenset(), False, proven, watchful)
    return Health(frozenset(), watchful and failed >= FAILURES_TO_PAUSE, proven, watchful)


def observed_runtime_s(workspace: Workspace, submission: int, template: int) -> float | None:
    """Of a sweep's jobs, once enough of them have succeeded."""
    if not workspace.sweep(submission, template).axes:
        return None
    return jobs.observed_runtime_s(workspace.journal, submission, template, FEWEST_OBSERVED)


def recall_misplaced(workspace: Workspace, submission: int, health: Health) -> bool:
    """Mark the parcels whose waiting jobs should be taken back. True if there are new ones."""
    journal = workspace.journal
    known, recalled = parcels.load_parcels(journal, submission), []
    for parcel_id, tickets in jobs.open_tickets(journal, submission).items():
        parcel = known[parcel_id]
        if parcel.recalled or parcel.stage != parcels.Stage.SUBMITTED:
            continue
        failing = parcel.cluster in health.barred and not _came_back(known, parcel)
        long_array = not parcel.packed and len(tickets) >= 2 * FEWEST_JOBS
        if health.paused or failing or (long_array and _worth_packing(workspace, known, parcel, tickets[-1])):
            recalled.append(parcel)
    parcels.recall_parcels(journal, recalled)
    for cluster in health.barred if health.proven else ():
        workspace.tell(f"Every job of submission {submission} fails on {cluster}, so the rest go elsewhere.")
    return bool(recalled)


def _came_back(known: dict[int, parcels.Parcel], parcel: parcels.Parcel) -> bool:
    """Jobs that were sent to the same cluster after a recall fit nowhere else."""
    return any(other.recalled and other.cluster == parcel.cluster and other.id < parcel.id for other in known.values())


def _worth_packing(workspace: Workspace, known: dict[int, parcels.Parcel], parcel: parcels.Parcel, ticket: int) -> bool:
    if _came_back(known, parcel) or not (
        records := jobs.load_ticket(workspace.journal, parcel.submission, parcel.id, ticket)
    ):
        return False
    sweep, job = workspace.sweep(parcel.submission, records[0].template), workspace.template_of(records[0])
    if not sweep.axes or not packable(job) or records[0].alone:
        return False
    observed_s = observed_runtime_s(workspace, parcel.submission, records[0].template)
    return observed_s is not None and observed_s <= LONGEST_JOB_S / 5 and shares_files(workspace, parcel.cluster)
