"""Bringing the journal up to date with the clusters. A cluster that cannot be asked changes nothing."""

import time
from collections.abc import Collection, Container, Mapping
from concurrent.futures import FIRST_COMPLETED, wait

from msgspec import Struct

from jobferry.batch.base import EVERY_MEMBER, Handle, Refusal
from jobferry.dispatch.following.errands import Errand
from jobferry.dispatch.following.evidence import Watched
from jobferry.dispatch.following.inquiry import STATUS
from jobferry.dispatch.following.judging import give_back
from jobferry.dispatch.following.recording import record_sighting
from jobferry.dispatch.ways import Inquiring, way_to
from jobferry.dispatch.workspace import Workspace
from jobferry.journal import answers, jobs, parcels
from jobferry.journal.parcels import Parcel, Stage
from jobferry.model.errors import ClusterError
from jobferry.sites.site import Site, side_by_side

Withdrawal = tuple[Parcel, list[int]]  # With its batch jobs.
_REST_PER_FAILED_WITHDRAWAL = 10


class _Look(Struct):
    """At one cluster."""

    inquiry: Inquiring
    watched: list[Watched]
    errand: Errand[None]
    late: bool = False


class Poller:
    """Asks the clusters round after round. One that is late is left to answer in a later round.

    `problems` has each cluster whose news is missing or partial. With no `patience_s`, none is late.
    `deadline` is by the monotonic clock, and bounds the wait for a first answer.
    """

    def __init__(self, patience_s: float | None = None, deadline: float | None = None) -> None:
        self.problems: dict[str, str] = {}
        self._patience_s, self._deadline = patience_s, deadline
        self._looks: dict[str, _Look] = {}
        self._scheduler_due: set[str] = set()
        self._tried: set[str] = set()
        self._has_news = False
        self._rests_until: dict[str, float] = {}
        self._withdraw_at: dict[str, float] = {}

    @property
    def late(self) -> Collection[str]:
        return self._looks.keys()

    def poll(
        self,
        workspace: Workspace,
        submissions: Collection[int],
        ask_schedulers: bool,
        only: Container[str] | None = None,
    ) -> None:
        """`only` names the clusters to ask."""
        self._record_answers(workspace)
        known, watched = _watch(workspace, submissions)
        self.look(workspace, [each for each in watched if only is None or each.parcel.cluster in only], ask_schedulers)
        self.withdraw(workspace, known)
        _tell_of(workspace, self.problems)

    def give_up(self, workspace: Workspace) -> None:
        """Names the clusters that have not answered even once."""
        _tell_of(workspace, dict.fromkeys(self._looks.keys() - self._tried, "no answer yet"))

    def look(self, workspace: Workspace, watched: list[Watched], ask_schedulers: bool) -> None:
        by_cluster: dict[str, list[Watched]] = {}
        for entry in watched:
            by_cluster.setdefault(entry.parcel.cluster, []).append(entry)
        self.problems = {name: problem for name, problem in self.problems.items() if name in by_cluster}
        self._scheduler_due.update(by_cluster if ask_schedulers else ())
        for name, entries in by_cluster.items():
            # A cluster in trouble is spared the frequent looks at its files.
            spared = name in self.problems and name not in self._scheduler_due
            if not (spared or name in self._looks or self._rests(name)):
                self._begin(workspace, name, entries)
        self._await_answers(workspace)

    def _rests(self, name: str) -> bool:
        return time.monotonic() < self._rests_until.get(name, 0)

    def _begin(self, workspace: Workspace, name: str, watched: list[Watched]) -> None:
        try:
            inquiry = _inquiry(workspace, name, watched, name in self._scheduler_due)
            self._looks[name] = _Look(inquiry, watched, Errand(inquiry.run))
        except ClusterError as error:
            self.problems[name] = str(error)
        self._scheduler_due.discard(name)

    def _await_answers(self, workspace: Workspace) -> None:
        """Until some cluster has given news, there is nothing to delay, so a first answer is waited for."""
        began = time.monotonic()
        while awaited := {name: look for name, look in self._looks.items() if not look.late}:
            left_s = None
            if self._patience_s is not None and (self._has_news or awaited.keys() <= self._tried):
                left_s = max(0, began + self._patience_s - time.monotonic())
            elif self._deadline is not None:
                left_s = max(0, self._deadline - time.monotonic())
            if not wait([look.errand for look in awaited.values()], left_s, FIRST_COMPLETED).done:
                for look in awaited.values():
                    look.late = True
            self._record_answers(workspace)

    def _record_answers(self, workspace: Workspace) -> None:
        for name in [name for name, look in self._looks.items() if look.errand.done()]:
            look = self._looks.pop(name)
            self._tried.add(name)
            if look.late:
                self._rests_until[name] = time.monotonic() + rest_after(look.errand.took_s)
            try:
                look.errand.result()
            except ClusterError as error:
                self.problems[name] = str(error)
                continue
            self._has_news = True
            self.problems.pop(name, None)
            if look.inquiry.problem:
                self.problems[name] = look.inquiry.problem
            _record(workspace, name, look)

    def withdraw(self, workspace: Workspace, known: Mapping[int, Parcel]) -> None:
        """Cancel batch jobs that have nothing left to run. One that is missed finds no ticket, so it is harmless."""
        by_cluster: dict[str, list[Withdrawal]] = {}
        for parcel_id, members in parcels.load_withdrawals(workspace.journal).items():
            parcel = known.get(parcel_id)
            if (
                parcel
                and parcel.cluster not in self.problems
                and time.monotonic() >= self._withdraw_at.get(parcel.cluster, 0)
            ):
                by_cluster.setdefault(parcel.cluster, []).append((parcel, members))
        began = time.monotonic()
        outcomes = side_by_side(by_cluster, lambda name: _withdraw_from(workspace.site(name), by_cluster[name]))
        for name, done in zip(by_cluster, outcomes, strict=True):
            if done != by_cluster[name]:
                # The command may end before a late answer, so this is waited for. A silent cluster is seldom tried.
                self._withdraw_at[name] = began + _REST_PER_FAILED_WITHDRAWAL * (time.monotonic() - began)
            if isinstance(done, list):
                with workspace.journal.transaction():
                    parcels.remove_withdrawals(workspace.journal, ((p.id, m) for p, members in done for m in members))


def _tell_of(workspace: Workspace, problems: Mapping[str, str]) -> None:
    for cluster, problem in problems.items():
        workspace.tell(f"{cluster} cannot be asked, so its jobs keep their last state: {problem}")


def rest_after(look_s: float) -> float:
    """A look that was slow earns the cluster a longer rest."""
    return min(2 * look_s, 10)


def poll(workspace: Workspace, submissions: Collection[int], patience_s: float | None = None) -> dict[str, str]:
    """One round. Returns the problem of each cluster whose news is missing or partial."""
    poller = Poller(patience_s)
    poller.poll(workspace, submissions, ask_schedulers=True)
    for cluster in poller.late:
        workspace.tell(f"{cluster} has not answered yet, so its jobs show their last state; `--watch` waits for it.")
    return poller.problems | dict.fromkeys(poller.late, "no answer yet")


def settle(workspace: Workspace, submission: int, failed: list[Parcel]) -> None:
    """For the sender, after submit commands that failed: each ticket is revoked, unless its batch job exists."""
    by_id, poller = {parcel.id: parcel for parcel in failed}, Poller()
    poller.look(workspace, _with_live_jobs(workspace, submission, by_id), ask_schedulers=True)
    poller.withdraw(workspace, by_id)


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
                jobs.save_jobs(journal, [(record, [record.number]) for record in records])


def _watch(workspace: Workspace, submissions: Collection[int]) -> tuple[dict[int, Parcel], list[Watched]]:
    """All their parcels, and those to look at. A hand-over that no process is making any more was cut short."""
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
    return known, watched


def _with_live_jobs(workspace: Workspace, submission: int, wanted: Mapping[int, Parcel]) -> list[Watched]:
    journal, watched = workspace.journal, []
    stops = jobs.wanted_stops(journal, submission)
    for parcel, tickets in jobs.open_tickets(journal, submission).items():
        if parcel in wanted:
            own = stops.get(parcel, [])
            stopping_all = bool(own) and not jobs.any_wanted(journal, submission, parcel)
            watched.append(Watched(wanted[parcel], tickets, own, stopping_all))
    return watched


def _inquiry(workspace: Workspace, name: str, entries: list[Watched], ask: bool) -> Inquiring:
    if interval_s := workspace.reach(name).settings.poll_interval:
        ask = answers.take_turn(workspace.journal, name, STATUS, interval_s)
    return way_to(workspace, name).inquiry(entries, ask or interval_s == 0)


def _record(workspace: Workspace, name: str, look: _Look) -> None:
    site = workspace.reach(name)
    with workspace.journal.transaction():
        if look.inquiry.new_answer and site.settings.poll_interval:
            answers.save_answer(workspace.journal, name, STATUS, look.inquiry.new_answer)
        for entry in look.watched:
            if entry.sighting:
                record_sighting(workspace, entry, entry.sighting, look.errand.ended_at, site.grace_s)


def _withdraw_from(site: Site, wanted: list[Withdrawal]) -> list[Withdrawal]:
    """Returns those that need not be tried again."""
    commands = []
    for parcel, members in wanted:
        whole = EVERY_MEMBER in members or len(members) == parcel.batch_jobs
        command = site.control.cancel_command(handle_of(parcel), None if whole else members, site.access)
        commands.append(command if whole or parcel.batch_id else ["true"])
    return [
        withdrawal
        for withdrawal, result in zip(wanted, site.shell.run_all(commands, patient=True), strict=True)
        if result.status == 0 or (result.status and site.control.classify_refusal(result.complaint) is Refusal.NEVER)
    ]


def handle_of(parcel: Parcel) -> Handle:
    return Handle(parcel.token, parcel.label, parcel.batch_id)
