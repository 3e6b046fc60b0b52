"""Writing into the journal what a look at a parcel has shown."""

from collections.abc import Container, Hashable, Iterable

from msgspec import structs

from jobferry.batch.base import EVERY_MEMBER, Phase
from jobferry.dispatch.following.evidence import Sighting, Watched
from jobferry.dispatch.following.judging import judge
from jobferry.dispatch.workspace import Workspace
from jobferry.journal import jobs, parcels
from jobferry.journal.database import Journal
from jobferry.journal.files import save_entry
from jobferry.journal.jobs import JobRecord
from jobferry.journal.parcels import Parcel, Stage
from jobferry.journal.submissions import Score, add_to_score
from jobferry.model.replicas import Entry, Replica
from jobferry.model.states import Cause, State
from jobferry.sites.traces import Kept, Place


def record_sighting(workspace: Workspace, entry: Watched, sighting: Sighting, seen_at: float, grace_s: float) -> None:
    """Call it in a transaction. It judges the records as they are now, since another client may have moved them on."""
    journal, parcel, score, needless = workspace.journal, entry.parcel, Score(), []
    _update_parcel(journal, entry, sighting)
    for ticket in entry.tickets_with_news():
        changed = []
        records = jobs.load_ticket(journal, parcel.submission, parcel.id, ticket)
        for record, numbers in _alike(records, sighting.ticket(ticket).jobs, sighting.told_to_stop):
            evidence = sighting.evidence(ticket, record.number)
            judged = judge(record, workspace.template_of(record), parcel, evidence, seen_at, grace_s)
            if judged != record:
                changed.append((judged, numbers))
                score.succeeded += judged.outcome == State.SUCCEEDED
                score.failed += len(numbers) * (judged.failures > record.failures and judged.cause != Cause.LOST)
                score.failed += "unable" in evidence.trace.marks
            if judged.state == State.SUCCEEDED and evidence.trace.kept:
                _register(workspace, judged, parcel, evidence.trace.kept)
            ended = evidence.trace.exit_code is not None or (evidence.observation and evidence.over)
            if not parcel.packed and not ended and (evidence.place is Place.REVOKED or evidence.told_to_stop):
                needless.append(ticket)
        jobs.save_jobs(journal, changed)
    if parcel.packed and _has_nothing_to_run(journal, entry, sighting):
        needless = [EVERY_MEMBER]
    parcels.add_withdrawals(journal, ((parcel.id, member) for member in needless))
    if score != Score():
        add_to_score(journal, parcel.submission, parcel.cluster, score)


def _alike(
    records: list[JobRecord], traced: Container[int], told: Container[int]
) -> Iterable[tuple[JobRecord, list[int]]]:
    """One record, and the jobs that it stands for. Those of which the runner says nothing share a verdict."""
    kinds: dict[Hashable, tuple[JobRecord, list[int]]] = {}
    for record in records:
        number = record.number
        kind = number if number in traced else (number in told, structs.astuple(record)[2:])
        kinds.setdefault(kind, (record, []))[1].append(number)
    return kinds.values()


def _update_parcel(journal: Journal, entry: Watched, sighting: Sighting) -> None:
    parcel = entry.parcel
    if parcel.stage == Stage.SUBMITTING and entry.batch_id:
        parcel.batch_id, parcel.refusal, parcel.complaint = entry.batch_id, None, ""
        parcels.advance_parcel(journal, parcel, Stage.SUBMITTED)
        jobs.mark_queued(journal, parcel.submission, parcel.id)
    if sighting.asked:
        waiting = (seen.reason for seen in sighting.members.values() if seen.phase is Phase.QUEUED)
        parcels.note_reason(journal, parcel, next(waiting, ""))
    if not parcel.progressed and sighting.traces.progressed:
        parcels.note_progress(journal, parcel, sighting.traces.first_wait_s)


def _has_nothing_to_run(journal: Journal, entry: Watched, sighting: Sighting) -> bool:
    """Of a packed parcel whose batch jobs may still be queued or running."""
    if sighting.asked and sighting.liveliest is not None and sighting.liveliest.phase is Phase.ENDED:
        return False
    stopping = entry.stopping_all and bool(sighting.told_to_stop)
    return stopping or not jobs.any_live(journal, entry.parcel.submission, entry.parcel.id)


def _register(workspace: Workspace, record: JobRecord, parcel: Parcel, kept: tuple[Kept, ...]) -> None:
    """The path is made here, as the runner makes it; only the size comes from the cluster."""
    job = workspace.form_of(record)
    for position, output in enumerate(job.outputs or ()):
        if output.keep and (found := next((each for each in kept if each.position == position), None)):
            moved_to = f"{parcel.workdir}/kept/{parcel.token}-{record.number}-{position}"
            replica = Replica(f"{job.chdir}/{output.name}" if job.chdir else moved_to, parcel.cluster)
            save_entry(workspace.journal, Entry(output.keep, (replica,), found.size_bytes, found.folder))
