"""Gathering what one cluster shows of its live attempts, in at most two round trips."""

import time
from collections.abc import Callable, Sequence

from msgspec import Struct, field

from jobferry.batch.base import EVERY_MEMBER, Command, Observation, Observations, Result
from jobferry.dispatch.judging import Evidence, needs_inquest, should_revoke
from jobferry.journal.answers import Answer
from jobferry.journal.jobs import JobRecord
from jobferry.journal.parcels import Parcel
from jobferry.sites.site import Site
from jobferry.sites.traces import Ticket, Trace, parse_traces

_Step = tuple[Command, Callable[[Result], object]]


class Watched(Struct):
    parcel: Parcel
    records: list[JobRecord]
    evidence: dict[int, Evidence] = field(default_factory=dict)  # By job; empty if the folder could not be read.
    batch_id: str | None = None
    told_to_stop: set[int] = field(default_factory=set)


class Inquiry:
    """It touches no journal, so each cluster's can run in a thread of its own."""

    def __init__(self, site: Site, watched: list[Watched], ask_scheduler: bool, earlier: Answer | None) -> None:
        self.site = site
        self.watched = watched
        self.answer = earlier
        self.answered_anew = False
        self.problem: str | None = None
        self._ask_scheduler = ask_scheduler
        self._follow_ups: list[_Step] = []

    def run(self) -> None:
        """Raises ClusterError if the cluster cannot be reached."""
        commands: list[Command] = [["jf_look", entry.parcel.folder] for entry in self.watched]
        asked_at = time.time()
        if self._ask_scheduler:
            status, *looks = self.site.shell.run_all(
                [self.site.control.status_command(self.site.access), *commands], True
            )
            if status.status == 0:
                self.answer, self.answered_anew = Answer(asked_at, status.stdout.encode(errors="replace")), True
            else:
                self.answer, self.problem = None, status.complaint
            if status.status is None:
                # A batch system that hangs must not hide the results.
                looks = self.site.shell.run_all(commands, True)
        else:
            looks = self.site.shell.run_all(commands, True)
        observations = self.site.control.parse_status(self.answer.body.decode()) if self.answer else {}
        for entry, look in zip(self.watched, looks, strict=True):
            if look.status == 0:
                self._read(entry, look.stdout, observations)
                self._plan_follow_ups(entry)
            else:
                self.problem = look.complaint
        self._follow_up(self._history_step())

    def _read(self, entry: Watched, look: str, observations: Observations) -> None:
        parcel, traces = entry.parcel, parse_traces(look)
        # An answer from before the submission says nothing of it.
        asked = self.answer is not None and self.answer.answered_at > parcel.changed_at
        entry.batch_id = parcel.batch_id or self.site.control.parse_receipt(traces.receipt)
        members = (observations.get(parcel.token) or observations.get(entry.batch_id or "") or {}) if asked else {}
        entry.batch_id = entry.batch_id or next((seen.batch_id for seen in members.values()), None)
        for record in entry.records:
            entry.evidence[record.number] = Evidence(
                traces.tickets.get(record.ticket, Ticket.MISSING),
                traces.jobs.get(record.number) or Trace(),
                record.ticket in traces.finished,
                asked,
                _member(members, record.ticket),
            )

    def _plan_follow_ups(self, entry: Watched) -> None:
        folder = entry.parcel.folder
        if stopping := [record.number for record in entry.records if record.cancelling and not record.told_to_stop]:
            self._then(
                ["jf_mark_cancelled", folder, *map(str, stopping)], lambda _: entry.told_to_stop.update(stopping)
            )
        if revoking := [r for r in entry.records if should_revoke(r, entry.parcel, entry.evidence[r.number])]:
            tickets = [str(record.ticket) for record in revoking]
            self._then(["jf_revoke", folder, *tickets], lambda result: _note_revoked(entry, revoking, result))
        for record in entry.records:
            if needs_inquest(entry.parcel, evidence := entry.evidence[record.number]):
                self._plan_inquest(folder, record, evidence)

    def _plan_inquest(self, folder: str, record: JobRecord, evidence: Evidence) -> None:
        def note(result: Result) -> None:
            text = result.stdout.encode(errors="replace").decode()
            evidence.log, evidence.notes, evidence.pulse, _ = text.split("\0")
            evidence.logged_ending = self.site.control.ending_in_log(evidence.log)

        files = (f"logs/{record.ticket}", f"jobs/{record.number}/notes", f"pulses/{record.ticket}")
        self._then(["jf_tails", *(f"{folder}/{name}" for name in files)], note)

    def _history_step(self) -> _Step | None:
        """Accounting is asked once about each batch job that left the queue unexplained. It may be off."""
        unexplained = [
            (entry, record, evidence)
            for entry in self.watched
            for record in entry.records
            if (evidence := entry.evidence.get(record.number)) and entry.batch_id and record.gone_since is None
            if evidence.over and evidence.observation is None and needs_inquest(entry.parcel, evidence)
        ]

        def note(result: Result) -> None:
            history = self.site.control.parse_status(result.stdout)
            for entry, record, evidence in unexplained:
                seen = _member(history.get(entry.parcel.token, {}), record.ticket)
                if seen and seen.ending:
                    evidence.observation = seen

        batch_ids = sorted({entry.batch_id or "" for entry, _, _ in unexplained})
        command = self.site.control.history_command(batch_ids) if batch_ids else None
        return (command, note) if command else None

    def _then(self, command: Command, note: Callable[[Result], object]) -> None:
        self._follow_ups.append((command, note))

    def _follow_up(self, optional: _Step | None) -> None:
        steps = [*self._follow_ups, *([optional] if optional else [])]
        results: Sequence[Result] = self.site.shell.run_all([command for command, _ in steps], True) if steps else []
        for result in results[: len(self._follow_ups)]:
            result.output()  # A verdict on half the evidence could be wrong.
        for (_, note), result in zip(steps, results, strict=True):
            note(result)


def _member(members: dict[int, Observation], ticket: int) -> Observation | None:
    return members.get(ticket) or members.get(EVERY_MEMBER)


def _note_revoked(entry: Watched, revoking: list[JobRecord], result: Result) -> None:
    won = set(result.stdout.split())
    for record in revoking:
        if str(record.ticket) in won:
            entry.evidence[record.number].ticket = Ticket.REVOKED
