"""Gathering what one cluster shows of its live attempts: one round trip, and two more if something needs doing.

It works by ticket, so that jobs which merely wait cost next to nothing.
"""

import time
from collections.abc import Callable, Iterator

from jobferry.batch.base import Command, Observations, Result
from jobferry.dispatch.following.evidence import Sighting, Watched
from jobferry.dispatch.following.judging import Inquest, needs_inquest, should_revoke
from jobferry.journal.answers import Answer
from jobferry.journal.parcels import Parcel
from jobferry.sites.site import Site
from jobferry.sites.traces import Place, Trace, parse_traces

STATUS = "status"  # The name under which the journal keeps the batch system's last answer.

_SAMPLES_PER_EXIT_CODE = 1
_MOST_ALIKE_INQUESTS = 20

Step = tuple[Command, Callable[[Result], object]]


def _as_text(output: str) -> str:
    """Bytes that are not UTF-8 could not be stored in the journal."""
    return output if output.isascii() else output.encode(errors="replace").decode()


class Inquiry:
    """It touches no journal, so each cluster's can run in a thread of its own."""

    def __init__(self, site: Site, watched: list[Watched], ask_scheduler: bool, earlier: Answer | None) -> None:
        self.site, self.watched, self.answer = site, watched, earlier
        self.new_answer: Answer | None = None
        self.problem: str | None = None
        self._ask_scheduler = ask_scheduler
        self._observations: Observations = {}

    def run(self) -> None:
        """Raises ClusterError if the cluster cannot be reached."""
        for entry, look in zip(self.watched, self._ask_and_look(), strict=True):
            self._read(entry, look)
        self._run([step for entry in self.watched if entry.sighting for step in self._actions(entry, entry.sighting)])
        sightings = [(entry, entry.sighting) for entry in self.watched if entry.sighting]
        inquests = [step for entry, sighting in sightings for step in self._inquests(entry, sighting)]
        self._run(inquests, self._history([entry for entry, sighting in sightings if sighting.inquests]))

    def _look(self, entry: Watched) -> Command:
        return ["jf_look", entry.parcel.folder, *map(str, entry.tickets)]

    def _ask_and_look(self) -> list[Result]:
        shell, looks = self.site.shell, [self._look(entry) for entry in self.watched]
        results = []
        if self._ask_scheduler:
            asked_at = time.time()
            status, *results = shell.run_all([self.site.control.status_command(self.site.access), *looks], patient=True)
            if status.status == 0:
                self.answer = self.new_answer = Answer(asked_at, status.stdout.encode(errors="replace"))
            else:
                self.answer, self.problem = None, status.complaint
            if status.status is None:
                results = []  # A batch system that hangs must not hide the results.
        if self.answer:
            self._observations = self.site.control.parse_status(self.answer.body.decode())
        return results or shell.run_all(looks, patient=True)

    def _read(self, entry: Watched, look: Result) -> None:
        if look.status != 0:
            entry.sighting, self.problem = None, look.complaint
            return
        parcel, traces = entry.parcel, parse_traces(_as_text(look.stdout))
        # An answer from before the submission says nothing of it.
        asked = self.answer is not None and self.answer.answered_at > parcel.changed_at
        entry.batch_id = entry.batch_id or self.site.control.parse_receipt(traces.receipt)
        members = self._observations.get(parcel.token) or self._observations.get(entry.batch_id or "") or {}
        entry.batch_id = entry.batch_id or next((seen.batch_id for seen in members.values()), None)
        entry.sighting = Sighting(parcel, traces, asked, members if asked else {})

    def _actions(self, entry: Watched, sighting: Sighting) -> Iterator[Step]:
        """Markers and revocations, and then a second look, on which alone the verdicts rest."""
        parcel, untold = entry.parcel, [stop.number for stop in entry.stops if not stop.told]
        markers = ["cancel/all"] if untold and entry.stopping_all else [f"cancel/{number}" for number in untold]
        if parcel.recalled and parcel.packed:
            markers.append("halt")
        stopping = {stop.ticket for stop in entry.stops} if entry.stopping_all or not parcel.packed else set()
        revoking = [n for n in entry.tickets if should_revoke(parcel, n, sighting.evidence(n), n in stopping)]

        def read_again(look: Result) -> None:
            self._read(entry, look)
            if entry.sighting:
                entry.sighting.told_to_stop = set(untold)

        if markers:
            yield ["jf_mark", parcel.folder, *markers], Result.output
        if revoking:
            yield ["jf_revoke", parcel.folder, *map(str, revoking)], Result.output
        if markers or revoking:
            yield self._look(entry), read_again

    def _inquests(self, entry: Watched, sighting: Sighting) -> Iterator[Step]:
        """Where thousands of jobs fail alike, a few speak for all."""
        alike: dict[object, list[Inquest]] = {}
        for number in entry.tickets_with_news():
            ticket = sighting.ticket(number)
            for job in (
                *ticket.jobs,
                *([] if ticket.finished or (ticket.jobs and not entry.parcel.packed) else [None]),
            ):
                trace = ticket.jobs.get(job or 0) or Trace()
                if trace.exit_code == 0 and not (trace.marks - {"first"} or trace.stopped):
                    continue
                needed = needs_inquest(entry.parcel, sighting.evidence(number, job))
                peers = alike.setdefault((trace.exit_code, trace.marks - {"first"}, bool(job)), [])
                shares = trace.marks & {"unable", "stale", "missing"} or (not job and ticket.place is Place.REVOKED)
                if needed and shares and len(peers) >= _MOST_ALIKE_INQUESTS:
                    sighting.inquests[number, job] = Inquest(notes="as for the jobs before it" if job else "")
                elif needed or (trace.exit_code and len(peers) < _SAMPLES_PER_EXIT_CODE):
                    peers.append(inquest := sighting.inquests.setdefault((number, job), Inquest()))
                    yield from self._inquest(entry.parcel, sighting.member_of(number) or 0, job or 0, inquest)

    def _inquest(self, parcel: Parcel, member: int, job: int, inquest: Inquest) -> Iterator[Step]:
        def note(result: Result) -> None:
            inquest.log, inquest.pulse, inquest.notes, inquest.errors, _ = _as_text(result.output()).split("\0")
            inquest.logged_ending = self.site.control.ending_in_log(inquest.log)

        files = (f"logs/{member}", f"pulses/{member}", f"jobs/{job}/notes", f"jobs/{job}/stderr")
        yield ["jf_tails", *(f"{parcel.folder}/{name}" for name in files)], note
        if parcel.checkpoints and job:
            command = ["jf_checkpoint", f"{parcel.folder}/../checkpoints/{job}", f"{parcel.folder}/complete"]
            yield command, lambda result: setattr(inquest, "checkpoint", result.output().strip())

    def _history(self, entries: list[Watched]) -> Step | None:
        """Accounting is asked about batch jobs that left the queue unexplained. It may be off."""
        unexplained = [
            (entry, entry.sighting)
            for entry in entries
            if entry.sighting and entry.batch_id and self.new_answer
            if any(
                (seen := entry.sighting.evidence(*key)).over and not seen.observation for key in entry.sighting.inquests
            )
        ]

        def note(result: Result) -> None:
            history = self.site.control.parse_status(_as_text(result.stdout))
            for entry, sighting in unexplained:
                sighting.learn(history.get(entry.parcel.token, {}))

        batch_ids = sorted({entry.batch_id or "" for entry, _ in unexplained})
        command = self.site.control.history_command(batch_ids) if batch_ids else None
        return (command, note) if command else None

    def _run(self, steps: list[Step], last: Step | None = None) -> None:
        """A step that fails raises ClusterError: a verdict on half the evidence could be wrong."""
        if steps := [*steps, *([last] if last else [])]:
            results = self.site.shell.run_all([command for command, _ in steps], patient=True)
            for (_, note), result in zip(steps, results, strict=True):
                note(result)
