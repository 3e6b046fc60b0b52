"""Planning and submitting new jobs, and sending those that were held."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from jobferry.broker.explanations import Verdict
from jobferry.describe.read import Description, require_inputs
from jobferry.dispatch.following.health import health_of
from jobferry.dispatch.inputs.freezing import freeze
from jobferry.dispatch.inputs.snapshots import Snapshots
from jobferry.dispatch.placing.groups import Member, as_new, place_group
from jobferry.dispatch.placing.in_place import pin_folders
from jobferry.dispatch.placing.own_policies import is_lacking
from jobferry.dispatch.placing.planning import Planner, check_names, unhonoured
from jobferry.dispatch.placing.scripts import place_scripts, tell_of_scripts
from jobferry.dispatch.placing.throttling import throttled
from jobferry.dispatch.sending.handover import Handover
from jobferry.dispatch.workspace import Workspace
from jobferry.journal.jobs import load_held
from jobferry.journal.submissions import Submission, add_submission
from jobferry.model.cluster import Cluster
from jobferry.model.errors import NoPlaceError
from jobferry.model.sweep import Sweep
from jobferry.model.tokens import new_token
from jobferry.model.units import and_more, counted

_REFUSALS_SHOWN = 5


class Planned(Struct):
    """`verdicts` are as they stood before these jobs were placed."""

    member: Member
    verdicts: list[Verdict] | None = None


class Submitted(Struct):
    submission: Submission
    sent_bytes: dict[str, int]  # For each cluster that got jobs with local inputs.
    stopped: str | None = None  # Why the later jobs were left out.


def _plan(
    workspace: Workspace, description: Description, copy: bool, explain: bool, picture: Sequence[Cluster] | None
) -> tuple[list[Sweep], Planner, list[Planned]]:
    sweeps = description.sweeps
    jobs = list(description.distinct_jobs())
    require_inputs(jobs)
    check_names(workspace, jobs, picture is None and not description.search.indexes)
    for note in description.notes:
        workspace.tell(note)
    if picture is None and any(form.chdir or form.script for sweep in sweeps for form in sweep.job.forms):
        pinned = pin_folders(workspace, [sweep.job for sweep in sweeps])
        templates = place_scripts(workspace, pinned, Path.cwd())
        sweeps = [structs.replace(sweep, job=job) for sweep, job in zip(sweeps, templates, strict=True)]
        jobs = list(structs.replace(description, sweeps=sweeps).distinct_jobs())
    snapshots = freeze(jobs, workspace.tell, copy) if picture is None else Snapshots([])
    planner = Planner(workspace, jobs, description.policy, description.seed, description.search, snapshots, picture)
    planned = []
    for sweep, held in zip(sweeps, as_new(sweeps), strict=True):
        verdicts_of, members = {}, []
        for group in planner.grouping.groups(sweep, held):
            verdicts_of[group] = planner.broker.verdicts(group.job, None, group.uploads) if explain else None
            members += place_group(group, planner.broker)
        planned += [Planned(m, verdicts_of[m.group]) for m in throttled(members, planner.broker, lambda _: False)]
    tell_of_scripts(workspace, (entry.member for entry in planned))
    return sweeps, planner, planned


def plan(
    workspace: Workspace, description: Description, explain: bool = False, picture: Sequence[Cluster] | None = None
) -> list[Planned]:
    """Where each job would go. Nothing is sent or recorded."""
    _, _, planned = _plan(workspace, description, False, explain, picture)
    for entry in planned:
        for note in unhonoured(workspace, entry.member.group.job, entry.member.placement):
            workspace.tell(note)
    return planned


def require_places(planned: Sequence[Planned]) -> None:
    """Raises NoPlaceError if some job fits no queue, full or not."""
    by_reason: dict[str, list[Member]] = {}
    for member in (entry.member for entry in planned):
        if not member.placement.candidate and not member.placement.held:
            by_reason.setdefault(member.placement.reason, []).append(member)
    counts = [sum(len(member.numbers) for member in members) for members in by_reason.values()]
    lines = [
        f"{and_more(members[0].group.job.name, count - 1)}: no cluster found. {reason}"
        for (reason, members), count in zip(by_reason.items(), counts, strict=True)
    ]
    if unshown := sum(counts[_REFUSALS_SHOWN:]):
        lines[_REFUSALS_SHOWN:] = [f"The same goes for {counted(unshown, 'more job')}."]
    if lines:
        raise NoPlaceError("\n".join([*lines, "Nothing was sent."]))


def _cut_at_first_unplaced(planned: list[Planned], planner: Planner) -> str | None:
    """Returns why the plan was cut. Raises NoPlaceError if nothing is left of it."""
    for position, entry in enumerate(planned):
        if not (member := entry.member).placement.candidate:
            reason = f"{member.group.job.name}: no cluster found. {member.placement.reason}"
            if not position:
                raise NoPlaceError(f"{reason}\nNothing was sent.")
            for later in planned[position:]:
                planner.broker.release(later.member.placement)
            del planned[position:]
            return reason
    return None


def submit(workspace: Workspace, description: Description, in_order: bool = False, explain: bool = False) -> Submitted:
    """Raises InputError or NoPlaceError before anything is recorded or sent.

    With `in_order` it sends the jobs up to the first that has no target, and holds none, as the specification says.
    """
    journal = workspace.journal
    with journal.using_inputs():
        sweeps, planner, planned = _plan(workspace, description, True, explain, None)
        for entry in planned:
            for verdict in entry.verdicts or ():
                workspace.tell(f"Job {entry.member.numbers[0]}: {verdict.label} {verdict.text}")
        stopped = _cut_at_first_unplaced(planned, planner) if in_order else None
        sweeps = sweeps[: len(planned)] if stopped else sweeps
        require_places(planned)
        search = msgspec.json.encode(description.search).decode()
        choices = (description.policy, description.seed, description.keep_going, search)
        submission = add_submission(journal, new_token(), sweeps, planner.snapshots.encode(), choices)
    try:
        with journal.handing_over(submission.id):
            handover = Handover(workspace, submission, planner, health_of(workspace, submission.id), in_order)
            handover.run([entry.member for entry in planned])
    except KeyboardInterrupt:
        workspace.tell(f"Submission {submission.id} is recorded. `jobferry wait {submission.id}` sends the rest.")
        raise
    return Submitted(submission, handover.sent_bytes, stopped)


def send_held(workspace: Workspace, submission: Submission) -> None:
    """Does nothing while another process is at it, while the submission is paused, or without its policy."""
    journal = workspace.journal
    with journal.handing_over(submission.id, wait=False) as granted:
        if not granted or is_lacking(submission.policy) or (health := health_of(workspace, submission.id)).paused:
            return
        if held := load_held(journal, submission.id):
            handover = Handover(workspace, submission, Planner.resuming(workspace, submission, held), health)
            handover.run(handover.place(held))
