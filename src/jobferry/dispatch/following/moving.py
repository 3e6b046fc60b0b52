"""Moving jobs that have not started to a queue that will start them much sooner.

The move is recorded, then the tickets are revoked, and only the jobs whose tickets the client won are sent anew.
"""

import time
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import groupby, takewhile

from msgspec import Struct

from jobferry.broker.matching import shape_of
from jobferry.broker.moving import MOST_MOVES, Waiting
from jobferry.broker.placing import Placement, Refusals
from jobferry.broker.rejection import Reason, Rejection
from jobferry.dispatch.following.health import Health, observed_runtime_s
from jobferry.dispatch.following.polling import Poller
from jobferry.dispatch.placing.groups import Group, Member, refusals_of
from jobferry.dispatch.placing.planning import Planner
from jobferry.dispatch.placing.throttling import limit_on
from jobferry.dispatch.sending.handover import Handover
from jobferry.dispatch.workspace import Workspace
from jobferry.journal import jobs, parcels
from jobferry.journal.database import Journal
from jobferry.journal.parcels import Parcel, Stage
from jobferry.journal.submissions import Submission
from jobferry.journal.waits import OpenTicket, taken_back, tickets_of
from jobferry.model.sweep import Sweep
from jobferry.model.units import counted
from jobferry.sites.settings import ARC

# A scheduler needs a pass or two before it starts even a job that it has room for.
SETTLING_S = 5


class _Backlog(Struct):
    """The tickets at the end of a parcel on which no job has started, the last first."""

    parcel: Parcel
    tickets: list[OpenTicket]
    running: int


class _Move(Struct):
    parcel: Parcel
    placement: Placement
    tickets: list[tuple[int, Group]]


def move_waiting(workspace: Workspace, submission: Submission, health: Health) -> None:
    """Does nothing while another process hands the submission's jobs over."""
    journal = workspace.journal
    with journal.handing_over(submission.id, wait=False) as granted:
        known = parcels.load_parcels(journal, submission.id) if granted else {}
        if not known or not (backlogs := list(_backlogs(journal, submission.id, known))):
            return
        samples = {
            _likeness(workspace.sweep(submission.id, ticket.held.template), ticket): ticket.held
            for backlog in backlogs
            for ticket in backlog.tickets
        }
        planner = Planner.resuming(workspace, submission, samples.values())
        handover = Handover(workspace, submission, planner, health)
        mover = _Mover(workspace, submission.id, planner, known.values())
        if not (moves := [move for backlog in backlogs for move in mover.moves_from(backlog)]):
            return
        with journal.transaction():
            for move in moves:
                parcels.mark_moving(journal, move.parcel, move.tickets[-1][0])
        Poller().poll(workspace, [submission.id], ask_schedulers=False, only={move.parcel.cluster for move in moves})
        if members := list(mover.won(moves)):
            handover.run(members)


def _backlogs(journal: Journal, submission: int, known: Mapping[int, Parcel]) -> Iterator[_Backlog]:
    now = time.time()
    for parcel in (known[number] for number in jobs.open_tickets(journal, submission)):
        settled = parcel.stage == Stage.SUBMITTED and abs(now - (parcel.sent_at or 0)) >= SETTLING_S
        if not settled or parcel.recalled or parcel.waits_on_purpose:
            continue
        tickets = [ticket for ticket in tickets_of(journal, submission, parcel.id) if not parcel.moves(ticket.number)]
        if last := list(takewhile(lambda t: t.waiting == t.jobs and t.moves < MOST_MOVES, reversed(tickets))):
            yield _Backlog(parcel, last, sum(ticket.running for ticket in tickets))


def _likeness(sweep: Sweep, ticket: OpenTicket) -> Hashable:
    held = ticket.held
    return held.template, held.refusals, held.pinned, held.alone, sweep.uniform or held.numbers[0]


class _Mover:
    def __init__(self, workspace: Workspace, submission: int, planner: Planner, known: Iterable[Parcel]) -> None:
        self._workspace, self._submission, self._planner = workspace, submission, planner
        self._groups: dict[Hashable, Group] = {}
        self._proven = {f"{parcel.cluster}/{parcel.queue}" for parcel in known if parcel.stage == Stage.SUBMITTED}
        # ARC cannot be told to drop a job only if it has not started.
        self._fixed = {survey.cluster.name for survey in planner.surveys if survey.cluster.system == ARC}

    def _group_of(self, ticket: OpenTicket) -> Group:
        sweep = self._workspace.sweep(self._submission, ticket.held.template)
        if (key := _likeness(sweep, ticket)) not in self._groups:
            observed_s = observed_runtime_s(self._workspace, self._submission, ticket.held.template)
            [group] = self._planner.grouping.groups(sweep, ticket.held, observed_s)
            self._groups[key] = group
        return self._groups[key]

    def _refusals(self, group: Group) -> Refusals:
        """A job that is refused has lost its place, so unmatched directives go only where they were taken before."""
        refusals = dict(refusals_of(group.held, self._planner.broker))
        if any(len(form.wishes.directives) > form.wishes.understood for form in group.job.forms):
            untried = {target.label for target in self._planner.broker.targets} - self._proven
            refusals |= dict.fromkeys(untried, Rejection(Reason.REFUSED, "may not take its directives"))
        return refusals

    def moves_from(self, backlog: _Backlog) -> Iterator[_Move]:
        """From the end, and no further than the first ticket that stays."""
        parcel, broker = backlog.parcel, self._planner.broker
        pairs = ((ticket, self._group_of(ticket)) for ticket in backlog.tickets if parcel.cluster not in self._fixed)
        for _, alike in groupby(pairs, lambda pair: _kind(pair[1])):
            left = list(alike)[::-1]
            group = left[-1][1]
            # A limit on how many run at once holds only within one array.
            if (group.job.wishes.start_at or 0) > time.time() or limit_on(group.sweep):
                return
            waiting = Waiting(
                group.job,
                sum(ticket.jobs for ticket, _ in left),
                f"{parcel.cluster}/{parcel.queue}",
                parcel.token,
                parcel.batch_id,
                parcel.packed,
                backlog.running,
                max(0, time.time() - (parcel.sent_at or 0)),
                max(ticket.moves for ticket, _ in left),
                group.observed_s,
            )
            wanted = 0
            for placement in broker.reconsider(waiting, self._refusals(group), group.uploads, group.packs):
                move, wanted = _Move(parcel, placement, []), wanted + placement.count
                while left and left[-1][0].jobs <= wanted:
                    ticket, own_group = left.pop()
                    move.tickets.append((ticket.number, own_group))
                    wanted -= ticket.jobs
                if move.tickets:
                    yield move
                else:
                    broker.release(placement)
            if left:
                return

    def won(self, moves: list[_Move]) -> Iterator[Member]:
        """A job whose runner came first stays where it is."""
        held = taken_back(self._workspace.journal, self._submission)
        counts: Counter[tuple[str, str]] = Counter()
        for move in moves:
            # Like jobs of one sweep make one member, so that they can be packed together.
            members: dict[int, tuple[Group, list[int]]] = {}
            for ticket, group in move.tickets:
                if numbers := held.get((move.parcel.id, ticket)):
                    members.setdefault(group.held.template, (group, []))[1].extend(numbers)
            if not members:
                self._planner.broker.release(move.placement)
            for group, numbers in reversed(members.values()):
                yield (member := Member(group, sorted(numbers), move.placement))
                counts[f"{move.parcel.cluster}/{move.parcel.queue}", member.candidate.target.label] += len(numbers)
        for (source, target), count in counts.items():
            self._workspace.tell(
                f"Moving {counted(count, 'waiting job')} of submission {self._submission} from {source} to {target}."
            )


def _kind(group: Group) -> Hashable:
    """Jobs of one kind match the same queues, and may share a placement."""
    held = group.held
    swept = group.sweep.axes and (held.template, held.alone)
    return shape_of(group.job), held.refusals, held.pinned, swept, group.job.wishes, *group.uploads.items()
