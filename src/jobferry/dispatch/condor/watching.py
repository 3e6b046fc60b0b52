"""Evidence for jobs that cannot reach their tickets.

HTCondor's event log stands in for them. An attempt ends only when the log says that its job has left the queue, and the
runner's records count only when it says that they all came back.
"""

import signal
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct, field

from jobferry.batch.base import Command, Ending, Observation, Phase, Refusal, Result
from jobferry.batch.condor import control
from jobferry.batch.condor.events import CLEARED, TAKEN_BACK, Story
from jobferry.dispatch.following.evidence import Sighting, Watched
from jobferry.dispatch.following.inquiry import Inquiry, Step
from jobferry.journal.parcels import Parcel
from jobferry.sites.traces import Place, Ticket, Trace


class _Log(Struct):
    submitted: bool = False  # The submit command was begun.
    jobs: dict[int, int] = field(default_factory=dict)  # By ticket, as are the others.
    stories: defaultdict[int, Story] = field(default_factory=lambda: defaultdict(Story))
    told: set[int] = field(default_factory=set)  # HTCondor was asked to remove these.


def _is_number(word: str) -> bool:
    return word.isdecimal() and len(word) < 19


def _parse_log(output: str) -> _Log | None:
    """None for a parcel that runs on a shared file system."""
    if not output.startswith("sandboxed\n"):
        return None
    log = _Log()
    for line in output.partition("\n\n")[0].split("\n"):
        word, ticket, rest = (*line.split(" ", 2), "", "")[:3]
        log.submitted |= word == "submitted"
        if word == "job" and _is_number(ticket) and _is_number(rest):
            log.jobs[int(ticket)] = int(rest)
        elif word == "event" and _is_number(ticket):
            log.stories[int(ticket)].add(rest)
        elif word == "told" and _is_number(ticket):
            log.told.add(int(ticket))
    return log


class CondorInquiry(Inquiry):
    def run(self) -> None:
        self._logs: dict[str, _Log] = {}
        super().run()

    def _look(self, entry: Watched) -> Command:
        return ["jf_look_with_events", *super()._look(entry)[1:]]

    def _read(self, entry: Watched, look: Result) -> None:
        log = _parse_log(look.stdout)
        super()._read(entry, Result(look.status, look.stdout.partition("\n\n")[2], look.stderr) if log else look)
        if not (log and (sighting := entry.sighting)):
            return
        self._logs[entry.parcel.token] = log
        entry.batch_id = entry.batch_id or next((story.batch_id for story in log.stories.values()), None)
        for number in entry.tickets:
            if number in log.jobs:
                _retell(sighting, number, log.jobs[number], log.stories[number], submitted=bool(entry.batch_id))
            else:
                sighting.traces.tickets[number] = Ticket(Place.MISSING)  # The folder was purged in part.

    def _actions(self, entry: Watched, sighting: Sighting) -> Iterator[Step]:
        if not (log := self._logs.get(entry.parcel.token)):
            yield from super()._actions(entry, sighting)
            return
        steps = [*self._removals(entry, log), *self._withholding(entry, sighting, log)]
        if steps:
            yield from steps
            yield self._look(entry), lambda look: self._read(entry, look)

    def _removals(self, entry: Watched, log: _Log) -> Iterator[Step]:
        """One that did not take effect is repeated only as often as the scheduler is asked."""
        parcel, stopping = entry.parcel, {stop.ticket for stop in entry.stops}
        cleared, waiting = [], []
        for number in entry.tickets:
            story = log.stories[number]
            if story.left or (number in log.told and not self.new_answer):
                continue
            if number in stopping or story.spent:
                cleared.append(number)
            elif (parcel.recalled or parcel.moves(number)) and not story.may_have_started:
                waiting.append(number)
        for numbers, reason in ((cleared, CLEARED), (waiting, TAKEN_BACK)):
            if numbers:
                command = control.remove_command(parcel.token, numbers, reason, unstarted_only=reason == TAKEN_BACK)
                yield command, lambda result: None  # It also fails when none is left; the log tells.
                yield ["jf_mark", parcel.folder, *(f"cancel/{number}" for number in numbers)], Result.output

    def _withholding(self, entry: Watched, sighting: Sighting, log: _Log) -> Iterator[Step]:
        """A ticket is one of its job's inputs, so a job that HTCondor gets only after this cannot start."""
        if entry.batch_id:
            return
        unsent = _refused(entry.parcel) or not log.submitted
        stopping = {stop.ticket for stop in entry.stops} if sighting.asked else set()
        numbers = [n for n in entry.tickets if sighting.ticket(n).place is Place.WAITING and (unsent or n in stopping)]
        if numbers:
            yield ["jf_revoke", entry.parcel.folder, *map(str, numbers)], Result.output


def _refused(parcel: Parcel) -> bool:
    return parcel.refusal in (Refusal.NEVER, Refusal.NOT_NOW)


def _retell(sighting: Sighting, number: int, job: int, story: Story, submitted: bool) -> None:
    """Puts the ticket and its batch job as they would be where the runner can claim it."""
    ticket, seen = sighting.ticket(number), sighting.members.get(number)
    trace = Trace(story.host or "unknown") if story.may_have_started else None
    if seen and not story.may_have_started and seen.reason.startswith("held: "):
        # A job that is held as it is submitted has no event for that.
        story.reason, story.spent = seen.reason, story.spent or seen.phase is Phase.STUCK
    if story.left:
        seen = Observation(Phase.ENDED, story.batch_id or "", story.ending, story.reason)
        if not trace:
            ticket = Ticket(Place.REVOKED)
        elif story.ending is not Ending.COMPLETED:
            trace.exit_code, trace.marks = 128 + signal.SIGKILL, frozenset({"signal"})
            ticket = Ticket(Place.CLAIMED, number, jobs={job: trace})
            seen = Observation(Phase.ENDED, seen.batch_id, story.ending or Ending.INTERRUPTED, story.reason)
        elif ticket.place is not Place.CLAIMED:
            ticket = Ticket(Place.MISSING)
    elif ticket.place is Place.REVOKED and not trace:
        seen = Observation(Phase.ENDED)
    elif submitted and sighting.asked and not seen:
        ticket = Ticket(Place.MISSING)  # It has gone, and the log does not say how.
    elif story.host:
        ticket, seen = Ticket(Place.CLAIMED, number, jobs={job: Trace(story.host)}), Observation(Phase.RUNNING)
    else:
        ticket = Ticket(Place.WAITING)
        seen = Observation(Phase.QUEUED, reason=story.reason) if submitted else None
    sighting.traces.tickets[number] = ticket
    if seen:
        sighting.members[number] = seen
