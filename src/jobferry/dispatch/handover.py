"""Handing held jobs to clusters: the specification's steps 2 to 7.

Each parcel is recorded, then uploaded, then marked as being submitted, and only then submitted.
"""

import json
from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import structs

from jobferry.batch.base import Refusal
from jobferry.broker.placing import Placement, Refusals
from jobferry.broker.rejection import Reason, Rejection
from jobferry.broker.target import Allowance, Target
from jobferry.dispatch.freezing import ChangedInputError, Snapshots
from jobferry.dispatch.planning import Planner, save_survey, unhonoured
from jobferry.dispatch.polling import abandon, settle
from jobferry.dispatch.shipment import Carrier, Member, Packed, UnpackError
from jobferry.dispatch.workspace import Workspace
from jobferry.journal import jobs, parcels
from jobferry.journal.jobs import JobRecord
from jobferry.journal.parcels import Stage
from jobferry.journal.submissions import Submission, load_snapshots
from jobferry.model.errors import ClusterError
from jobferry.model.states import DRY_RUN, Cause, State
from jobferry.sites.site import side_by_side

REFUSALS_BEFORE_LAST_RESORT = 3

Shipments = dict[Carrier, list[Packed]]


class Handover:
    """The caller holds the submission's lock."""

    def __init__(self, workspace: Workspace, submission: Submission, planner: Planner) -> None:
        self._workspace, self._journal = workspace, workspace.journal
        self._submission, self._planner, self._broker = submission, planner, planner.broker
        self._snapshots = Snapshots(submission.token, load_snapshots(self._journal, submission.id))
        self.carriers = {
            survey.cluster.name: Carrier(
                workspace.site(survey.cluster.name), survey, submission, self._snapshots, planner.catalogue
            )
            for survey in planner.surveys
        }
        self._proven: set[Target] = set()
        self._refusals_in_a_row: Counter[Target] = Counter()

    def run(self, records: Sequence[JobRecord], placements: Sequence[Placement] | None = None) -> None:
        """Afterwards each job is sent, failed as refused, or held with the reason."""
        placements = placements or self._place(records)
        while returned := self._send_planned(records, placements):
            records = [record for record in self._held().values() if record.number in returned]
            placements = self._place(records)
        for survey in self._planner.surveys:
            save_survey(self._workspace, structs.replace(survey, cluster=self._broker.picture_now(survey.cluster)))

    def _held(self) -> dict[int, JobRecord]:
        return {
            record.number: record for record in jobs.load_jobs(self._journal, self._submission.id, state=State.HELD)
        }

    def _place(self, records: Sequence[JobRecord]) -> list[Placement]:
        return [self._broker.place(self._workspace.job_of(record), self._refusals(record)) for record in records]

    def _refusals(self, record: JobRecord) -> Refusals:
        complaints = json.loads(record.refusals)
        return {
            target.label: Rejection(Reason.REFUSED, f"refused it: {complaint}")
            for target in (self._broker.targets if complaints else ())
            if (complaint := complaints.get(target.label) or complaints.get(target.cluster.name))
        }

    def _send_planned(self, records: Sequence[JobRecord], placements: Sequence[Placement]) -> set[int]:
        """Returns the jobs to place again. Those after a refused job are among them, as their plan counted on it."""
        planned = list(zip(records, placements, strict=True))
        members = [
            Member(record, self._workspace.job_of(record), placement, placement.candidate)
            for record, placement in planned
            if placement.candidate
        ]
        start = 0
        while start < len(members):
            end = self._end_of_wave(members, start)
            if failed := self._send(members[start:end]):
                returned = [*(member for packed in failed for member in packed.members), *members[end:]]
                for member in returned:
                    self._broker.release(member.placement)
                self._learn_from(failed)
                unplaced = [record for record, placement in planned if not placement.candidate]
                return {record.number for record in (*unplaced, *(member.record for member in returned))}
            start = end
        self._record_unplaced({record.number: placement for record, placement in planned if not placement.candidate})
        return set()

    def _end_of_wave(self, members: list[Member], start: int) -> int:
        """A wave ends with its first run of jobs for a queue that has not taken any yet."""
        on_trial = None
        for index in range(start, len(members)):
            target = members[index].candidate.target
            if on_trial and target is not on_trial:
                return index
            if target not in self._proven:
                on_trial = target
        return len(members)

    def _send(self, wave: list[Member]) -> list[Packed]:
        """Returns the parcels that were not taken."""
        shipments = self._record(wave)
        everything = [packed for shipment in shipments.values() for packed in shipment]
        shipments = self._upload(shipments)
        self._advance(shipments, lambda packed: Stage.SUBMITTING)
        side_by_side(shipments, lambda carrier: carrier.submit(shipments[carrier]))
        self._advance(shipments, lambda packed: Stage.SUBMITTED if packed.parcel.batch_id else Stage.SUBMITTING)
        if doubtful := [packed.parcel for packed in everything if packed.parcel.stage == Stage.SUBMITTING]:
            settle(self._workspace, self._submission.id, doubtful)
        for packed in everything:
            if packed.parcel.stage == Stage.SUBMITTED:
                self._proven.add(target := packed.members[0].candidate.target)
                del self._refusals_in_a_row[target]
                for member in packed.members:
                    for note in unhonoured(self._workspace, member.job, member.placement):
                        self._workspace.tell(note)
        return [packed for packed in everything if packed.parcel.stage != Stage.SUBMITTED]

    def _record(self, wave: list[Member]) -> Shipments:
        by_carrier: dict[Carrier, list[Member]] = {}
        with self._journal.transaction():
            held, dry_runs = self._held(), []  # Some may have been cancelled since they were placed.
            for member in wave:
                if record := held.get(member.record.number):
                    member.record = record
                    if member.form.dry_run:
                        record.state, record.detail = State.CANCELLED, f"{DRY_RUN}: {member.candidate.target.label}"
                        dry_runs.append(record)
                    else:
                        by_carrier.setdefault(self.carriers[member.candidate.target.cluster.name], []).append(member)
            jobs.save_jobs(self._journal, dry_runs)
            shipments = {carrier: list(carrier.pack(members)) for carrier, members in by_carrier.items()}
            for packed in (packed for shipment in shipments.values() for packed in shipment):
                parcels.add_parcel(self._journal, packed.parcel)
                jobs.add_attempts(
                    self._journal, packed.parcel.id, [(m.record, m.candidate.form) for m in packed.members]
                )
        return shipments

    def _upload(self, shipments: Shipments) -> Shipments:
        """Returns those that arrived."""

        def upload(carrier: Carrier) -> ChangedInputError | None:
            try:
                carrier.upload(shipments[carrier])
            except ChangedInputError as error:
                return error
            return None

        arrived = {}
        for (carrier, shipment), error in zip(shipments.items(), side_by_side(shipments, upload), strict=True):
            if error is None:
                arrived[carrier] = shipment
                continue
            for packed in shipment:
                packed.parcel.complaint = str(error)
                if isinstance(error, ClusterError):
                    packed.parcel.refusal = Refusal.NEVER if isinstance(error, UnpackError) else Refusal.UNCERTAIN
            refused_by = carrier.site.name if isinstance(error, UnpackError) else None
            abandon(self._workspace, [packed.parcel for packed in shipment], refused_by)
            if isinstance(error, ChangedInputError):
                self._fail_users_of(error, shipment)
        return arrived

    def _fail_users_of(self, error: ChangedInputError, shipment: list[Packed]) -> None:
        number = self._snapshots.all.index(error.snapshot)
        users = [m for packed in shipment for m in packed.members if number in self._snapshots.used_by(m.form)]
        self._record_unplaced({member.record.number: Placement(None, str(error)) for member in users})

    def _advance(self, shipments: Shipments, stage_of: Callable[[Packed], Stage]) -> None:
        """A parcel that another process has abandoned is dropped from its shipment."""
        with self._journal.transaction():
            for shipment in shipments.values():
                shipment[:] = [p for p in shipment if parcels.advance_parcel(self._journal, p.parcel, stage_of(p))]
            taken = {p.parcel.id for shipment in shipments.values() for p in shipment if p.parcel.batch_id}
            if taken:
                queued = [r for r in jobs.load_live_jobs(self._journal, self._submission.id) if r.parcel in taken]
                for record in queued:
                    record.state = State.QUEUED
                jobs.save_jobs(self._journal, queued)

    def _learn_from(self, failed: list[Packed]) -> None:
        for packed in failed:
            parcel, target = packed.parcel, packed.members[0].candidate.target
            if parcel.refusal == Refusal.NEVER:
                self._workspace.tell(f"{target.label} refused: {parcel.complaint}")
                self._refusals_in_a_row[target] += 1
                target.last_resort = self._refusals_in_a_row[target] >= REFUSALS_BEFORE_LAST_RESORT
            elif parcel.refusal == Refusal.NOT_NOW:
                # The cap is not known, and a smaller array may be under it.
                target.allowances.append(Allowance("", parcel.tickets // 2, 0, parcel.complaint))
            elif parcel.refusal == Refusal.UNCERTAIN:
                self._workspace.tell(f"{target.label} did not answer: {parcel.complaint}")
                for other in self._broker.targets:
                    if other.cluster is target.cluster:
                        other.allowances.append(Allowance("", 0, 0, parcel.complaint))

    def _record_unplaced(self, placements: dict[int, Placement]) -> None:
        if not placements:
            return
        with self._journal.transaction():
            records = [record for number, record in self._held().items() if number in placements]
            for record in records:
                placement = placements[record.number]
                record.detail = placement.reason
                if not (placement.held or placement.waiting_helps):
                    record.state, record.cause = State.FAILED, Cause.REFUSED
            jobs.save_jobs(self._journal, records)
