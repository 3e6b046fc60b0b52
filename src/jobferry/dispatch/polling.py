"""Bringing the journal up to date with the clusters. A cluster that cannot be asked changes nothing."""

import time
from collections.abc import Collection, Mapping

from jobferry.batch.base import Handle, Phase, Refusal
from jobferry.dispatch.evidence import Inquiry, Watched
from jobferry.dispatch.judging import give_back, judge
from jobferry.dispatch.workspace import Workspace
from jobferry.journal import answers, jobs, parcels
from jobferry.journal.jobs import JobRecord
from jobferry.journal.parcels import Parcel, Stage
from jobferry.model.errors import ClusterError
from jobferry.sites.site import Site, side_by_side
from jobferry.sites.traces import Ticket

_STATUS = "status"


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
    uncertain = any(parcel.refusal == Refusal.UNCERTAIN for parcel in failed)
    problems = _inquire(workspace, _with_live_jobs(workspace, submission, by_id), uncertain)
    _withdraw(workspace, by_id, skip=problems)


def abandon(workspace: Workspace, unsent: list[Parcel], refused_by: str | None = None) -> None:
    """Give back the jobs of parcels for which no submit command ever left."""
    if not unsent:
        return
    journal = workspace.journal
    with journal.transaction():
        ours = {parcel.id: parcel for parcel in unsent if parcels.advance_parcel(journal, parcel, Stage.ABANDONED)}
        records = [record for record in jobs.load_live_jobs(journal, unsent[0].submission) if record.parcel in ours]
        for record in records:
            give_back(record, ours[record.parcel].complaint or "the hand-over was interrupted", refused_by)
        jobs.save_jobs(journal, records)


def _with_live_jobs(workspace: Workspace, submission: int, wanted: Mapping[int, Parcel]) -> list[Watched]:
    watched: dict[int, Watched] = {}
    for record in jobs.load_live_jobs(workspace.journal, submission):
        if record.parcel in wanted:
            watched.setdefault(record.parcel, Watched(wanted[record.parcel], [])).records.append(record)
    return list(watched.values())


def _inquire(workspace: Workspace, watched: list[Watched], ask_schedulers: bool) -> dict[str, str]:
    by_cluster: dict[str, list[Watched]] = {}
    for entry in watched:
        by_cluster.setdefault(entry.parcel.cluster, []).append(entry)
    problems, inquiries = {}, []
    for name, entries in by_cluster.items():
        try:
            inquiries.append(_inquiry(workspace, workspace.site(name), entries, ask_schedulers))
        except ClusterError as error:
            problems[name] = str(error)
    for inquiry, failure in zip(inquiries, side_by_side(inquiries, Inquiry.run), strict=True):
        if problem := failure or inquiry.problem:
            problems[inquiry.site.name] = str(problem)
        if not failure:
            _apply(workspace, inquiry)
    return problems


def _inquiry(workspace: Workspace, site: Site, entries: list[Watched], ask_scheduler: bool) -> Inquiry:
    if not (interval_s := site.settings.poll_interval):
        return Inquiry(site, entries, ask_scheduler or site.settings.poll_interval == 0, None)
    if answers.take_turn(workspace.journal, site.name, _STATUS, interval_s):
        return Inquiry(site, entries, True, None)
    return Inquiry(site, entries, False, answers.last_answer(workspace.journal, site.name, _STATUS))


def _apply(workspace: Workspace, inquiry: Inquiry) -> None:
    """Judges the records as they are now, since another client may have moved them on meanwhile."""
    journal, now = workspace.journal, time.time()
    watched = {entry.parcel.id: entry for entry in inquiry.watched}
    with journal.transaction():
        if inquiry.answer and inquiry.answered_anew and inquiry.site.settings.poll_interval:
            answers.save_answer(journal, inquiry.site.name, _STATUS, inquiry.answer)
        for entry in inquiry.watched:
            if entry.parcel.stage == Stage.SUBMITTING and entry.batch_id:
                entry.parcel.batch_id, entry.parcel.refusal, entry.parcel.complaint = entry.batch_id, None, ""
                parcels.advance_parcel(journal, entry.parcel, Stage.SUBMITTED)
        changed, needless = [], []
        for submission in {entry.parcel.submission for entry in inquiry.watched}:
            for record in jobs.load_live_jobs(journal, submission):
                if record.parcel in watched and record.number in (entry := watched[record.parcel]).evidence:
                    evidence = entry.evidence[record.number]
                    judged = judge(record, workspace.form_of(record), entry.parcel, evidence, now, inquiry.site.grace_s)
                    judged.told_to_stop |= record.number in entry.told_to_stop
                    if judged != record:
                        changed.append(judged)
                    if _should_withdraw(judged, entry):
                        needless.append((record.parcel, record.ticket))
        jobs.save_jobs(journal, changed)
        parcels.add_withdrawals(journal, needless)


def _should_withdraw(record: JobRecord, entry: Watched) -> bool:
    evidence = entry.evidence[record.number]
    if evidence.trace.exit_code is not None or (evidence.observation and evidence.observation.phase is Phase.ENDED):
        return False
    never_claimed = not record.live and evidence.ticket is Ticket.REVOKED
    return never_claimed or record.number in entry.told_to_stop


def _withdraw(workspace: Workspace, known: Mapping[int, Parcel], skip: Collection[str]) -> None:
    """Cancel batch jobs that have nothing left to run. One that is missed finds no ticket, so it is harmless."""
    by_cluster: dict[str, list[tuple[Parcel, list[int]]]] = {}
    for parcel_id, tickets in parcels.load_withdrawals(workspace.journal).items():
        if (parcel := known.get(parcel_id)) and parcel.cluster not in skip:
            by_cluster.setdefault(parcel.cluster, []).append((parcel, tickets))

    def withdraw_from(name: str) -> list[tuple[Parcel, list[int]]]:
        site = workspace.site(name)
        commands = [
            site.control.cancel_command(
                handle_of(parcel), None if len(tickets) == parcel.tickets else tickets, site.access
            )
            if parcel.batch_id or len(tickets) == parcel.tickets
            else ["true"]
            for parcel, tickets in by_cluster[name]
        ]
        return [
            withdrawal
            for withdrawal, result in zip(by_cluster[name], site.shell.run_all(commands, True), strict=True)
            if result.status == 0
            or (result.status and site.control.classify_refusal(result.complaint) is Refusal.NEVER)
        ]

    for done in side_by_side(by_cluster, withdraw_from):
        if isinstance(done, list):
            with workspace.journal.transaction():
                parcels.remove_withdrawals(workspace.journal, ((p.id, t) for p, tickets in done for t in tickets))


def handle_of(parcel: Parcel) -> Handle:
    return Handle(parcel.token, parcel.label, parcel.batch_id)
