"""Bringing the journal up to date with the clusters. A cluster that cannot be asked changes nothing."""

import time
from collections.abc import Collection, Mapping

from jobferry.batch.base import EVERY_MEMBER, Handle, Phase, Refusal
from jobferry.dispatch.evidence import STATUS, Sighting, Watched
from jobferry.dispatch.judging import give_back, judge
from jobferry.dispatch.ways import Inquiring, way_to
from jobferry.dispatch.workspace import Workspace
from jobferry.journal import answers, jobs, parcels
from jobferry.journal.files import save_entry
from jobferry.journal.jobs import JobRecord
from jobferry.journal.parcels import Parcel, Stage
from jobferry.journal.submissions import Score, add_to_score
from jobferry.model.errors import ClusterError
from jobferry.model.replicas import Entry, Replica
from jobferry.model.states import Cause, State
from jobferry.sites.site import side_by_side
from jobferry.sites.traces import Kept, Place


def poll(workspace: Workspace, submissions: Collection[int], ask_schedulers: bool = True) -> dict[str, str]:
    """Returns the problem of each cluster whose news is missing or partial."""
    watched = []
    known: dict[int, Parcel] = {}
    for submission in submissions:
        with workspace.journal.handing_over(submission, wait=False) as nobody_else:
            own = parcels.load_parcels(workspace.journal, submission)
            known |= own
            if nobody_else:
                abandon(workspace, [parcel for parcel in own.values() if parcel.stage == Stage.RECORDED])
            stages = (Stage.SUBMITTED, Stage.SUBMITTING) if nobody_else else (Stage.SUBMITTED,)
            watched += _with_live_jobs(workspace, submission, {p.id: p for p in own.values() if p.stage in stages})
    problems = _inquire(workspace, watched, ask_schedulers)
    _withdraw(workspace, known, skip=problems)
    for cluster, problem in problems.items():
        workspace.tell(f"{cluster} cannot be asked, so its jobs keep their last state: {problem}")
    return problems


def settle(workspace: Workspace, submission: int, failed: list[Parcel]) -> None:
    """For the sender, after submit commands that failed: each ticket is revoked, unless its batch job exists."""
    by_id = {parcel.id: parcel for parcel in failed}
    problems = _inquire(workspace, _with_live_jobs(workspace, submission, by_id), ask_schedulers=True)
    _withdraw(workspace, by_id, skip=problems)


def abandon(workspace: Workspace, unsent: list[Parcel], refused_by: str | None = None) -> None:
    """Give back the jobs of parcels for which no submit command ever left."""
    if not unsent:
        return
    journal = workspace.journal
    with journal.transaction():
        tickets = jobs.open_tickets(journal, unsent[0].submission)
        for parcel in unsent:
            if not parcels.advance_parcel(journal, parcel, Stage.ABANDONED):
                continue
            queue = f"{parcel.cluster}/{parcel.queue}" if parcel.refusal == Refusal.NEVER else None
            for ticket in tickets.get(parcel.id, ()):
                records = jobs.load_ticket(journal, parcel.submission, parcel.id, ticket)
                for record in records:
                    give_back(record, parcel.complaint or "the hand-over was interrupted", refused_by or queue)
                jobs.save_jobs(journal, records)


def _with_live_jobs(workspace: Workspace, submission: int, wanted: Mapping[int, Parcel]) -> list[Watched]:
    journal, watched = workspace.journal, []
    stops = jobs.wanted_stops(journal, submission)
    for parcel, tickets in jobs.open_tickets(journal, submission).items():
        if parcel in wanted:
            own = stops.get(parcel, [])
            stopping_all = bool(own) and not jobs.any_wanted(journal, submission, parcel)
            watched.append(Watched(wanted[parcel], tickets, own, stopping_all))
    return watched


def _inquire(workspace: Workspace, watched: list[Watched], ask_schedulers: bool) -> dict[str, str]:
    by_cluster: dict[str, list[Watched]] = {}
    for entry in watched:
        by_cluster.setdefault(entry.parcel.cluster, []).append(entry)
    problems, inquiries = {}, {}
    for name, entries in by_cluster.items():
        try:
            inquiries[name] = _inquiry(workspace, name, entries, ask_schedulers)
        except ClusterError as error:
            problems[name] = str(error)
    for name, failure in zip(inquiries, side_by_side(inquiries.values(), lambda inquiry: inquiry.run()), strict=True):
        inquiry, site = inquiries[name], workspace.reach(name)
        if problem := failure or inquiry.problem:
            problems[name] = str(problem)
        if not failure:
            with workspace.journal.transaction():
                if inquiry.new_answer and site.settings.poll_interval:
                    answers.save_answer(workspace.journal, name, STATUS, inquiry.new_answer)
                for entry in by_cluster[name]:
                    if entry.sighting:
                        _apply(workspace, entry, entry.sighting, site.grace_s)
    return problems


def _inquiry(workspace: Workspace, name: str, entries: list[Watched], ask: bool) -> Inquiring:
    if interval_s := workspace.reach(name).settings.poll_interval:
        ask = answers.take_turn(workspace.journal, name, STATUS, interval_s)
    return way_to(workspace, name).inquiry(entries, ask or interval_s == 0)


def _apply(workspace: Workspace, entry: Watched, sighting: Sighting, grace_s: float) -> None:
    """Judges the records as they are now, since another client may have moved them on meanwhile."""
    journal, parcel, now, score = workspace.journal, entry.parcel, time.time(), Score()
    if parcel.stage == Stage.SUBMITTING and entry.batch_id:
        parcel.batch_id, parcel.refusal, parcel.complaint = entry.batch_id, None, ""
        parcels.advance_parcel(journal, parcel, Stage.SUBMITTED)
        jobs.mark_queued(journal, parcel.submission, parcel.id)
    if sighting.asked:
        waiting = (seen.reason for seen in sighting.members.values() if seen.phase is Phase.QUEUED)
        parcels.note_reason(journal, parcel, next(waiting, ""))
    if not parcel.progressed and sighting.traces.progressed:
        parcels.note_progress(journal, parcel, sighting.traces.first_wait_s)
    needless = []
    for ticket in entry.tickets_with_news():
        changed = []
        for record in jobs.load_ticket(journal, parcel.submission, parcel.id, ticket):
            evidence = sighting.evidence(ticket, record.number)
            judged = judge(record, workspace.template_of(record), parcel, evidence, now, grace_s)
            if judged != record:
                changed.append(judged)
                score.succeeded += judged.outcome == State.SUCCEEDED
                score.failed += judged.failures > record.failures and judged.cause != Cause.LOST
                score.failed += "unable" in evidence.trace.marks
            if judged.state == State.SUCCEEDED and evidence.trace.kept:
                _register(workspace, judged, parcel, evidence.trace.kept)
            ended = evidence.trace.exit_code is not None or (evidence.observation and evidence.over)
            if not parcel.packed and not ended and (evidence.place is Place.REVOKED or evidence.told_to_stop):
                needless.append(ticket)
        jobs.save_jobs(journal, changed)
    over = sighting.asked and sighting.liveliest is not None and sighting.liveliest.phase is Phase.ENDED
    stopping = entry.stopping_all and bool(sighting.told_to_stop)
    if parcel.packed and not over and (stopping or not jobs.any_live(journal, parcel.submission, parcel.id)):
        needless = [EVERY_MEMBER]
    parcels.add_withdrawals(journal, ((parcel.id, member) for member in needless))
    if score != Score():
        add_to_score(journal, parcel.submission, parcel.cluster, score)


def _register(workspace: Workspace, record: JobRecord, parcel: Parcel, kept: tuple[Kept, ...]) -> None:
    """The path is made here, as the runner makes it; only the size comes from the cluster."""
    job = workspace.form_of(record)
    for position, output in enumerate(job.outputs or ()):
        if output.keep and (found := next((each for each in kept if each.position == position), None)):
            moved_to = f"{parcel.workdir}/kept/{parcel.token}-{record.number}-{position}"
            replica = Replica(f"{job.chdir}/{output.name}" if job.chdir else moved_to, parcel.cluster)
            save_entry(workspace.journal, Entry(output.keep, (replica,), found.size_bytes, found.folder))


def _withdraw(workspace: Workspace, known: Mapping[int, Parcel], skip: Collection[str]) -> None:
    """Cancel batch jobs that have nothing left to run. One that is missed finds no ticket, so it is harmless."""
    by_cluster: dict[str, list[tuple[Parcel, list[int]]]] = {}
    for parcel_id, members in parcels.load_withdrawals(workspace.journal).items():
        if (parcel := known.get(parcel_id)) and parcel.cluster not in skip:
            by_cluster.setdefault(parcel.cluster, []).append((parcel, members))

    def withdraw_from(name: str) -> list[tuple[Parcel, list[int]]]:
        site, commands = workspace.site(name), []
        for parcel, members in by_cluster[name]:
            whole = EVERY_MEMBER in members or len(members) == parcel.batch_jobs
            command = site.control.cancel_command(handle_of(parcel), None if whole else members, site.access)
            commands.append(command if whole or parcel.batch_id else ["true"])
        return [
            withdrawal
            for withdrawal, result in zip(by_cluster[name], site.shell.run_all(commands, patient=True), strict=True)
            if result.status == 0
            or (result.status and site.control.classify_refusal(result.complaint) is Refusal.NEVER)
        ]

    for done in side_by_side(by_cluster, withdraw_from):
        if isinstance(done, list):
            with workspace.journal.transaction():
                parcels.remove_withdrawals(workspace.journal, ((p.id, m) for p, members in done for m in members))


def handle_of(parcel: Parcel) -> Handle:
    return Handle(parcel.token, parcel.label, parcel.batch_id)
