"""Planning and submitting new jobs, and sending those that were held."""

from collections.abc import Sequence

from msgspec import Struct

from jobferry.broker.explanations import Verdict
from jobferry.broker.placing import Placement
from jobferry.describe.read import Description, require_inputs
from jobferry.dispatch.freezing import freeze
from jobferry.dispatch.handover import Handover
from jobferry.dispatch.planning import Planner, check_names, pin_folders, unhonoured
from jobferry.dispatch.shipment import new_token
from jobferry.dispatch.workspace import Workspace
from jobferry.journal.jobs import load_jobs
from jobferry.journal.submissions import Submission, add_submission
from jobferry.model.cluster import Cluster
from jobferry.model.errors import NoPlaceError
from jobferry.model.job import Job
from jobferry.model.states import State
from jobferry.model.units import and_more, counted

_REFUSALS_SHOWN = 5


class Planned(Struct):
    job: Job
    placement: Placement
    verdicts: list[Verdict] | None


class Submitted(Struct):
    submission: Submission
    sent_bytes: dict[str, int]


def _prepared(workspace: Workspace, description: Description, picture: Sequence[Cluster] | None = None) -> list[Job]:
    require_inputs(description.jobs)
    check_names(workspace, description.jobs, picture)
    for note in description.notes:
        workspace.tell(note)
    return pin_folders(workspace, description.jobs) if picture is None else description.jobs


def plan(
    workspace: Workspace, description: Description, explain: bool = False, picture: Sequence[Cluster] | None = None
) -> list[Planned]:
    """Where each job would go. Nothing is sent or recorded."""
    jobs = _prepared(workspace, description, picture)
    broker = Planner(workspace, jobs, description.policy, description.seed, picture).broker
    planned = []
    for job in jobs:
        verdicts = broker.verdicts(job) if explain else None
        planned.append(Planned(job, placement := broker.place(job), verdicts))
        for note in unhonoured(workspace, job, placement):
            workspace.tell(note)
    return planned


def require_places(jobs: Sequence[Job], placements: Sequence[Placement]) -> None:
    """Raises NoPlaceError if some job fits no queue, full or not."""
    names_by_reason: dict[str, list[str]] = {}
    for job, placement in zip(jobs, placements, strict=True):
        if not placement.candidate and not placement.held:
            names_by_reason.setdefault(placement.reason, []).append(job.name)
    lines = [
        f"{and_more(first, len(others))}: no cluster found. {reason}"
        for reason, (first, *others) in names_by_reason.items()
    ]
    if unshown := sum(map(len, list(names_by_reason.values())[_REFUSALS_SHOWN:])):
        lines[_REFUSALS_SHOWN:] = [f"The same goes for {counted(unshown, 'more job')}."]
    if lines:
        raise NoPlaceError("\n".join([*lines, "Nothing was sent."]))


def submit(workspace: Workspace, description: Description) -> Submitted:
    """Raises InputError or NoPlaceError before anything is recorded or sent."""
    jobs = _prepared(workspace, description)
    planner = Planner(workspace, jobs, description.policy, description.seed)
    placements = [planner.broker.place(job) for job in jobs]
    require_places(jobs, placements)
    journal, token = workspace.journal, new_token()
    snapshots = freeze(jobs, token, workspace.tell)
    submission = add_submission(journal, token, jobs, snapshots, description.policy, description.seed)
    handover = Handover(workspace, submission, planner)
    try:
        with journal.handing_over(submission.id):
            handover.run(load_jobs(journal, submission.id), placements)
    except KeyboardInterrupt:
        workspace.tell(f"Submission {submission.id} is recorded. `jobferry wait {submission.id}` sends the rest.")
        raise
    return Submitted(submission, {name: carrier.sent_bytes for name, carrier in handover.carriers.items()})


def send_held(workspace: Workspace, submission: Submission) -> None:
    """Does nothing while another process is at it."""
    with workspace.journal.handing_over(submission.id, wait=False) as granted:
        if granted and (held := load_jobs(workspace.journal, submission.id, state=State.HELD)):
            jobs = [workspace.job_of(record) for record in held]
            Handover(workspace, submission, Planner(workspace, jobs, submission.policy, submission.seed)).run(held)
