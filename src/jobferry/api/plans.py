"""Where jobs would go, and why."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import repeat

from msgspec import Struct, structs

from jobferry.broker.placing import Placement
from jobferry.dispatch.sending.submitting import Planned, require_places
from jobferry.model.units import counted


class QueueVerdict(Struct, frozen=True):
    cluster: str
    queue: str
    fits: bool
    reasons: list[str]
    detail: str
    expected_wait_s: int | None
    basis: str | None


class Choice(Struct, frozen=True, gc=False):
    """For one job. With no cluster it fits nowhere or, if `held`, only queues that are full."""

    name: str
    cluster: str | None
    queue: str | None
    expected_wait_s: int | None
    basis: str | None
    reason: str
    held: bool
    verdicts: list[QueueVerdict] | None  # With `explain`.


class Plan:
    """Iterating gives a Choice for each job, in order."""

    def __init__(self, planned: Sequence[Planned]) -> None:
        self.planned = planned

    def __len__(self) -> int:
        return sum(len(entry.member.numbers) for entry in self.planned)

    def __iter__(self) -> Iterator[Choice]:
        shared = [_choice(entry) for entry in self.planned]
        numbered = (zip(entry.member.numbers, repeat(index)) for index, entry in enumerate(self.planned))
        for number, index in heapq.merge(*numbered):
            yield structs.replace(shared[index], name=self.planned[index].member.group.sweep.name_of(number))

    def __repr__(self) -> str:
        return f"<Plan for {counted(len(self), 'job')}: {self.counts()}>"

    def counts(self) -> dict[str | None, int]:
        """By CLUSTER/QUEUE, and under None those with no place."""
        counts: dict[str | None, int] = {}
        for member in (entry.member for entry in self.planned):
            label = member.placement.candidate.target.label if member.placement.candidate else None
            counts[label] = counts.get(label, 0) + len(member.numbers)
        return counts

    def require_places(self) -> None:
        """Raises NoPlaceError where `submit` would."""
        require_places(self.planned)


def reason_for(placement: Placement) -> str:
    if placement.candidate:
        # A policy that goes by the forecast has named its basis already.
        basis = f"; wait from {placement.basis}" if placement.basis and placement.basis not in placement.reason else ""
        return placement.reason + basis + ("; packed" if placement.packed else "")
    return ("held until there is room. " if placement.held else "no cluster found. ") + placement.reason


def _choice(entry: Planned) -> Choice:
    """With no name, as it stands for all the entry's jobs."""
    placement = entry.member.placement
    target = placement.candidate.target if placement.candidate else None
    verdicts = [
        QueueVerdict(
            each.cluster,
            each.queue,
            not each.rejections,
            [r.reason for r in each.rejections],
            each.text,
            each.expected_wait_s,
            each.basis or None,
        )
        for each in entry.verdicts or ()
    ]
    return Choice(
        "",
        target.cluster.name if target else None,
        target.queue.name if target else None,
        placement.expected_wait_s,
        placement.basis or None,
        reason_for(placement),
        placement.held,
        None if entry.verdicts is None else verdicts,
    )
