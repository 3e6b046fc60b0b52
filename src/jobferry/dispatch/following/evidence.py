"""Parcels that are watched, and what one look shows of them, whichever way their cluster is reached."""

from collections.abc import Iterator
from functools import cached_property

from msgspec import structs

from jobferry.batch.base import EVERY_MEMBER, Ending, Observation, Phase
from jobferry.dispatch.following.judging import Evidence, Inquest
from jobferry.journal.jobs import Stop
from jobferry.journal.parcels import Parcel, Stage
from jobferry.sites.traces import ParcelTraces, Place, Ticket, Trace

_LIVELIEST_FIRST = (Phase.RUNNING, Phase.QUEUED, Phase.STUCK, Phase.ENDED)


class Sighting:
    """One look at a parcel's folder, with what the batch system had said before it."""

    def __init__(self, parcel: Parcel, traces: ParcelTraces, asked: bool, members: dict[int, Observation]) -> None:
        self.parcel, self.traces, self.asked, self.members = parcel, traces, asked, members
        self.told_to_stop: set[int] = set()
        self.inquests: dict[tuple[int, int | None], Inquest] = {}  # By ticket, and job or None for its others.

    def learn(self, history: dict[int, Observation]) -> None:
        """Adds what accounting knows of batch jobs that have left the queue."""
        self.members = {member: seen for member, seen in history.items() if seen.ending} | self.members
        vars(self).pop("liveliest", None)

    @cached_property
    def liveliest(self) -> Observation | None:
        """Any batch job of a packed parcel may yet take a waiting ticket."""
        seen = min(self.members.values(), key=lambda each: _LIVELIEST_FIRST.index(each.phase), default=None)
        if seen and seen.phase is Phase.ENDED and any(each.ending is not seen.ending for each in self.members.values()):
            cancelled = self.members.get(EVERY_MEMBER, seen).ending is Ending.CANCELLED
            return structs.replace(seen, ending=Ending.CANCELLED if cancelled else None)
        return seen

    def member_of(self, number: int) -> int | None:
        return self.ticket(number).member if self.parcel.packed else number

    def ticket(self, number: int) -> Ticket:
        return self.traces.tickets.get(number) or Ticket()

    def evidence(self, number: int, job: int | None = None) -> Evidence:
        """Of one job on the ticket or, with None, of those that it has no record of."""
        ticket, member = self.ticket(number), self.member_of(number)
        seen = self.liveliest if member is None else self.members.get(member) or self.members.get(EVERY_MEMBER)
        trace = ticket.jobs.get(job or 0)
        inquest = self.inquests.get((number, job if trace else None)) or Inquest()
        return Evidence(
            ticket.place,
            trace or Trace(),
            ticket.finished,
            self.asked,
            seen,
            job in self.told_to_stop,
            inquest,
        )


class Watched:
    """A parcel with live jobs. `sighting` stays None if its folder could not be read."""

    def __init__(self, parcel: Parcel, tickets: list[int], stops: list[Stop], stopping_all: bool) -> None:
        self.parcel, self.tickets, self.stops, self.stopping_all = parcel, tickets, stops, stopping_all
        self.batch_id = parcel.batch_id
        self.sighting: Sighting | None = None

    def tickets_with_news(self) -> Iterator[int]:
        stopping = {stop.ticket for stop in self.stops}
        for number in self.tickets if self.sighting else ():
            ticket = self.sighting.ticket(number) if self.sighting else Ticket()
            quiet = ticket.place is Place.WAITING and not ticket.jobs and self.parcel.stage == Stage.SUBMITTED
            if not ticket.unreadable and (not quiet or number in stopping):
                yield number
