"""Arrays of which only so many members may run at once.

A batch system keeps that limit within one of its own arrays, so such a sweep has one parcel out at a time.
"""

from collections.abc import Callable, Iterable

from jobferry.broker.placing import Broker, Placement
from jobferry.dispatch.placing.groups import Member
from jobferry.dispatch.sending.shipment import largest_array
from jobferry.model.sweep import Sweep


def limit_on(sweep: Sweep) -> int | None:
    return (sweep.job.wishes.throttle or sweep.job.script.at_once) if sweep.job.script else None


def throttled(members: Iterable[Member], broker: Broker, is_out: Callable[[Sweep], bool]) -> list[Member]:
    """The same jobs. Those of a throttled sweep share the place of its first, or are held."""
    kept: list[Member] = []
    limited: dict[int, list[Member]] = {}
    for member in members:
        if limit_on(member.group.sweep) and member.placement.candidate:
            limited.setdefault(member.group.sweep.first, []).append(member)
        else:
            kept.append(member)
    for first, *others in limited.values():
        sweep, script = first.group.sweep, first.form.script
        most = 0 if is_out(sweep) else largest_array(first.candidate.target.cluster)
        most = min(most, (script and script.at_once) or most, first.candidate.target.room + first.placement.batch_jobs)
        numbers = sorted(number for member in (first, *others) for number in member.numbers)
        alike = [number for number in numbers if sweep.array_of(number) == sweep.array_of(numbers[0])]
        going = alike[: max(most, 0)]
        for member in others if going else (first, *others):
            broker.release(member.placement)
        kept += [Member(first.group, going, first.placement)] if going else []
        if waiting := sorted(set(numbers) - set(going)):
            reason = f"only {limit_on(sweep)} may run at once, so it follows the earlier members of its array"
            kept.append(Member(first.group, waiting, Placement(None, reason, len(waiting), held=True)))
    return kept
