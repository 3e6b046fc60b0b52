"""Handing held jobs to clusters: the specification's steps 2 to 7.

Each parcel is recorded, then uploaded, then marked as being submitted, and only then submitted.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator

from msgspec import structs

from jobferry.batch.base import Refusal
from jobferry.broker.packing import lay_out
from jobferry.broker.placing import Placement
from jobferry.broker.target import Allowance, Target
from jobferry.dispatch.following.health import FAILURES_TO_PAUSE, Health, observed_runtime_s
from jobferry.dispatch.following.polling import abandon, settle
from jobferry.dispatch.inputs.cache import UnpackError
from jobferry.dispatch.inputs.freezing import ChangedInputError
from jobferry.dispatch.placing.groups import Member, place_group
from jobferry.dispatch.placing.planning import Planner, save_survey, unhonoured
from jobferry.dispatch.placing.throttling import throttled
from jobferry.dispatch.sending.shipment import Carrier, Load
from jobferry.dispatch.sending.trials import Trials
from jobferry.dispatch.ways import Carrying, way_to
from jobferry.dispatch.workspace import Workspace
from jobferry.journal import jobs, parcels
from jobferry.journal.jobs import Held, Span
from jobferry.journal.parcels import Stage
from jobferry.journal.submissions import Submission
from jobferry.model.errors import ClusterError
from jobferry.model.states import DRY_RUN, Cause, State
from jobferry.model.sweep import Sweep
from jobferry.sites.site import side_by_side

REFUSALS_BEFORE_LAST_RESORT = 3

Shipments = dict[Carrying, list[Load]]


class Handover:
    """The caller holds the submission's lock."""

    def __init__(
        self, workspace: Workspace, submission: Submission, planner: Planner, health: Health, in_order: bool = False
    ) -> None:
        self._workspace, self._journal, self._health = workspace, workspace.journal, health
        self._submission, self._planner, self._broker = submission, planner, planner.broker
        self._in_order = in_order
        self._carriers: dict[str, Carrying] = {}
        self._trials = Trials(in_order)
        self._refusals_in_a_row: Counter[Target] = Counter()
        for target in self._broker.targets:
            target.barred = target.cluster.name in health.barred

    @property
    def sent_bytes(self) -> dict[str, int]:
        return {name: carrier.sent_bytes for name, carrier in self._carriers.items() if carrier.sent_bytes is not None}

    def _carrier(self, name: str) -> Carrying:
        if name not in self._carriers:
            survey = next(survey for survey in self._planner.surveys if survey.cluster.name == name)
            self._carriers[name] = way_to(self._workspace, name).carrier(survey, self._submission, self._planner)
        return self._carriers[name]

    def place(self, held: Iterable[Held]) -> list[Member]:
        members, submission = [], self._submission.id
        for alike in held:
            sweep = self._workspace.sweep(submission, alike.template)
            observed_s = observed_runtime_s(self._workspace, submission, alike.template)
            for group in self._planner.grouping.groups(sweep, alike, observed_s):
                members += place_group(group, self._broker)
        return throttled(members, self._broker, self._is_out)

    def _is_out(self, sweep: Sweep) -> bool:
        return any(record.live for record in jobs.load_jobs(self._journal, Span(self._submission.id, sweep.numbers)))

    def run(self, members: list[Member]) -> None:
        """Afterwards each job is sent, failed as refused, or held with the reason."""
        while returned := self._send_planned(members):
            held = jobs.load_held(self._journal, self._submission.id)
            again = (structs.replace(alike, numbers=[n for n in alike.numbers if n in returned]) for alike in held)
            members = self.place(alike for alike in again if alike.numbers)
        for survey in () if self._planner.discovered else self._planner.surveys:
            save_survey(self._workspace, structs.replace(survey, cluster=self._broker.picture_now(survey.cluster)))

    def _send_planned(self, planned: list[Member]) -> set[int]:
        """Returns the jobs to place again. Those after a refused job are among them, as their plan counted on it."""
        members = [member for member in planned if member.placement.candidate]
        unplaced = [member for member in planned if not member.placement.candidate]
        if self._in_order and unplaced:
            stop = planned.index(unplaced[0])
            for member in planned[stop + 1 :]:
                self._broker.release(member.placement)
                member.placement = Placement(None, "not sent, as an earlier job found no cluster")
            members, unplaced = planned[:stop], planned[stop:]
        start = 0
        while start < len(members):
            end = self._trials.end_of_wave(members, start)
            if failed := self._send(members[start:end]):
                for member in members[end:]:
                    self._broker.release(member.placement)
                self._learn_from(failed)
                returned = (*(ticket for load in failed for ticket in load.tickets), *members[end:], *unplaced)
                return {number for member in returned for number in member.numbers}
            start = end
        with self._journal.transaction():
            for member in unplaced:
                placement = member.placement
                self._set_aside(
                    member.numbers,
                    placement.reason,
                    hopeless=self._in_order or not (placement.held or placement.waiting_helps),
                )
        return set()

    def _send(self, wave: list[Member]) -> list[Load]:
        """Returns the parcels that were not taken."""
        shipments = self._record(wave)
        everything = [load for shipment in shipments.values() for load in shipment]
        shipments = self._upload(shipments)
        self._advance(shipments, lambda load: Stage.SUBMITTING)
        side_by_side(shipments, lambda carrier: carrier.submit(shipments[carrier]))
        self._advance(shipments, lambda load: Stage.SUBMITTING if load.parcel.refusal else Stage.SUBMITTED)
        if doubtful := [load.parcel for load in everything if load.parcel.stage == Stage.SUBMITTING]:
            settle(self._workspace, self._submission.id, doubtful)
        for load in everything:
            if load.parcel.stage == Stage.SUBMITTED:
                self._trials.note_taken(load.tickets[0])
                del self._refusals_in_a_row[load.tickets[0].candidate.target]
                for ticket in {ticket.placement: ticket for ticket in load.tickets}.values():
                    for note in unhonoured(self._workspace, ticket.group.job, ticket.placement):
                        self._workspace.tell(note)
        return [load for load in everything if load.parcel.stage != Stage.SUBMITTED]

    def _record(self, wave: list[Member]) -> Shipments:
        journal, submission = self._journal, self._submission.id
        by_carrier: dict[Carrying, list[Member]] = {}
        with journal.transaction():
            for member in self._still_held(wave):
                if member.form.dry_run:
                    detail = f"{DRY_RUN}: {member.candidate.target.label}"
                    jobs.update_held(journal, Span(submission, member.numbers), State.CANCELLED, detail)
                else:
                    by_carrier.setdefault(self._carrier(member.candidate.target.cluster.name), []).append(member)
            shipments = {carrier: list(self._loads(carrier, members)) for carrier, members in by_carrier.items()}
            for load in (load for shipment in shipments.values() for load in shipment):
                placement = load.tickets[0].placement
                load.parcel.why, load.parcel.forecast_s = placement.reason, placement.forecast_s
                parcels.add_parcel(journal, load.parcel)
                tickets = ((ticket.numbers, ticket.candidate.form) for ticket in load.tickets)
                jobs.begin_attempts(journal, submission, load.parcel.id, tickets)
        return shipments

    def _still_held(self, wave: list[Member]) -> list[Member]:
        """Some may have been cancelled since they were placed."""
        first, last = min(member.numbers[0] for member in wave), max(member.numbers[-1] for member in wave)
        if not (gone := jobs.not_held(self._journal, self._submission.id, first, last)):
            return wave
        kept = (structs.replace(member, numbers=[n for n in member.numbers if n not in gone]) for member in wave)
        return [member for member in kept if member.numbers]

    def _loads(self, carrier: Carrying, members: list[Member]) -> Iterator[Load]:
        yield from carrier.arrays([member for member in members if not member.placement.packed])
        watchful = self._health.watchful and carrier.name not in self._health.proven
        for member in members:
            if (placement := member.placement).packed and isinstance(carrier, Carrier):
                room = max(1, member.candidate.target.room + placement.batch_jobs)
                layout = lay_out(member.candidate, len(member.numbers), member.group.observed_s, room)
                self._broker.set_batch_jobs(placement, layout.batch_jobs)
                yield from carrier.packs(member, layout, FAILURES_TO_PAUSE if watchful else 0)

    def _upload(self, shipments: Shipments) -> Shipments:
        """Returns those that arrived."""

        def upload(carrier: Carrying) -> ChangedInputError | None:
            try:
                carrier.upload(shipments[carrier])
            except ChangedInputError as error:
                return error
            return None

        arrived = {}
        for (carrier, shipment), error in zip(shipments.items(), side_by_side(shipments, upload), strict=True):
            if error is None:
                arrived[carrier] = [load for load in shipment if not load.parcel.refusal]
                abandon(self._workspace, [load.parcel for load in shipment if load.parcel.refusal])
                continue
            for load in shipment:
                load.parcel.complaint = str(error)
                if isinstance(error, ClusterError):
                    load.parcel.refusal = Refusal.NEVER if isinstance(error, UnpackError) else Refusal.UNCERTAIN
            refused_by = carrier.name if isinstance(error, UnpackError) else None
            abandon(self._workspace, [load.parcel for load in shipment], refused_by)
            if isinstance(error, ChangedInputError):
                self._set_aside(self._users_of(error, shipment), str(error), hopeless=True)
        return arrived

    def _users_of(self, error: ChangedInputError, shipment: list[Load]) -> list[int]:
        snapshots = self._planner.snapshots
        changed = snapshots.all.index(error.snapshot)
        forms = (pair for load in shipment for ticket in load.tickets for pair in ticket.forms())
        return [number for numbers, form in forms if changed in snapshots.used_by(form) for number in numbers]

    def _advance(self, shipments: Shipments, stage_of: Callable[[Load], Stage]) -> None:
        """A parcel that another process has abandoned is dropped from its shipment."""
        journal = self._journal
        with journal.transaction():
            for shipment in shipments.values():
                shipment[:] = [
                    load for load in shipment if parcels.advance_parcel(journal, load.parcel, stage_of(load))
                ]
                for load in shipment:
                    if load.parcel.stage == Stage.SUBMITTED:
                        jobs.mark_queued(journal, self._submission.id, load.parcel.id)

    def _learn_from(self, failed: list[Load]) -> None:
        for placement in {ticket.placement for load in failed for ticket in load.tickets}:
            self._broker.release(placement)
        for load in failed:
            parcel, target = load.parcel, load.tickets[0].candidate.target
            if parcel.refusal == Refusal.NEVER:
                self._workspace.tell(f"{target.label} refused: {parcel.complaint}")
                self._refusals_in_a_row[target] += 1
                target.last_resort = self._refusals_in_a_row[target] >= REFUSALS_BEFORE_LAST_RESORT
            elif parcel.refusal == Refusal.NOT_NOW:
                # The cap is not known, and a smaller array may be under it.
                target.allowances.append(Allowance("", parcel.batch_jobs // 2, 0, parcel.complaint))
            elif parcel.refusal == Refusal.UNCERTAIN:
                self._workspace.tell(f"{target.label} did not answer: {parcel.complaint}")
                for other in self._broker.targets:
                    if other.cluster is target.cluster:
                        other.allowances.append(Allowance("", 0, 0, parcel.complaint))

    def _set_aside(self, numbers: Collection[int], reason: str, hopeless: bool) -> None:
        state, cause = (State.FAILED, Cause.REFUSED) if hopeless else (State.HELD, None)
        jobs.update_held(self._journal, Span(self._submission.id, numbers), state, reason, cause)
