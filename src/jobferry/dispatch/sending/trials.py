"""Which jobs may go at one time. All do, unless their order matters, since each wave costs round trips."""

from collections.abc import Hashable, Sequence
from operator import le

from msgspec import structs

from jobferry.dispatch.placing.groups import Member

_AMOUNTS = ("memory_mb", "walltime_s", "cputime_s")

Amounts = tuple[int, ...]
Request = tuple[Hashable, Amounts]


class Trials:
    """With `in_order`, nothing may follow a job that is refused, so each new request is tried before later jobs go.

    Limits are minima and maxima, so a request is not new if it lies between two that the queue has taken.
    """

    def __init__(self, in_order: bool) -> None:
        self._in_order = in_order
        self._taken: dict[Hashable, list[Amounts]] = {}
        self._passed: set[Request] = set()

    def end_of_wave(self, members: Sequence[Member], start: int) -> int:
        """A wave ends with its first run of jobs that are on trial. A sweep goes at once; a dry run tries nothing."""
        if not self._in_order:
            return len(members)
        on_trial = None
        for index in range(start, len(members)):
            request = self._request(member := members[index])
            if on_trial and request != on_trial and not member.group.sweep.axes:
                return index
            if not member.form.dry_run and not self._has_passed(request):
                on_trial = request
        return len(members)

    def note_taken(self, member: Member) -> None:
        if self._in_order and not self._has_passed(request := self._request(member)):
            kind, amounts = request
            self._taken.setdefault(kind, []).append(amounts)

    def _has_passed(self, request: Request) -> bool:
        if request not in self._passed:
            kind, amounts = request
            taken = self._taken.get(kind, ())
            if any(_within(amounts, other) for other in taken) and any(_within(other, amounts) for other in taken):
                self._passed.add(request)
        return request in self._passed

    def _request(self, member: Member) -> Request:
        """What must be the same, and the amounts that it states."""
        target, resources = member.candidate.target, member.candidate.resources
        stated = {name: amount for name in _AMOUNTS if (amount := getattr(resources, name)) is not None}
        rest = structs.replace(resources, **dict.fromkeys(stated, 0))
        return (target, rest, member.form.wishes), tuple(stated.values())


def _within(amounts: Amounts, bounds: Amounts) -> bool:
    return all(map(le, amounts, bounds))
