"""Choosing among the targets that fit: by forecast, by the specification's steps 3 and 4, or as ARC's brokers do."""

import math
from collections.abc import Callable
from functools import partial
from random import Random
from typing import cast

from jobferry.broker.backlog import NO_LIMIT_S, given_time_s
from jobferry.broker.candidate import Candidate
from jobferry.broker.explanations import wait_in_words
from jobferry.broker.options import Options
from jobferry.broker.target import Target
from jobferry.model.errors import InputError, suggestion
from jobferry.model.units import DAY, HOUR, counted, format_bytes

Policy = Callable[[Options, Random], tuple[Candidate, str]]
"""Given a sequence of at least one candidate and the generator to draw with, returns the chosen one and the reason.

    def fewest_queued(candidates, random):
        return min(candidates, key=lambda candidate: candidate.target.queued), "fewest queued"
"""

# A queue that tells nothing of its size is tried only when the others are this bad, for each job that it holds.
_UNKNOWN_WAIT_S = HOUR
# These two settle near ties. The last free CPUs may be gone when the job arrives, and an empty queue is better kept
# for a wide job.
_LAST_CPUS_S, _EMPTY_QUEUE_S = 1, 5
# A job of unknown length that asks for no time may be killed at the queue's limit. Each halving of that limit counts
# as this much waiting: below a day, and above.
_SHORT_LIMIT_S, _LONG_LIMIT_S = HOUR / 2, 10


def _ratio(target: Target) -> float:
    """A queue of unknown size comes last, whichever way the ratio is ranked."""
    return target.queued / target.size if target.size else math.inf


def _inverse_ratio(target: Target) -> float:
    return -target.queued / target.size if target.size else math.inf


def _free_cpus(target: Target) -> int:
    return target.idle_cpus - target.taken_cpus


def _free_cpus_with_no_queue(target: Target) -> int:
    return 0 if target.queued else _free_cpus(target)


def _load(target: Target) -> float:
    return (target.queued - _free_cpus(target)) / (target.size or 1)


def _by_ratio(options: Options, random: Random, greatest: bool) -> tuple[Candidate, str]:
    chosen = options.lowest(_inverse_ratio if greatest else _ratio, random)
    if not chosen.target.size:
        return chosen, "no queue tells its size, so drawn at random"
    load = f"{chosen.target.queued} queued on {counted(chosen.target.size, 'CPU')}"
    return chosen, f"{'greatest' if greatest else 'smallest'} queue ratio, {load}"


def ngsub(options: Options, random: Random, greatest: bool = False) -> tuple[Candidate, str]:
    if chosen := options.draw(_free_cpus, random, nearest=True):
        reason = counted(chosen.free_cpus, "free CPU")
        nearness = f"least to download, {format_bytes(chosen.download_bytes)}; " if options.differ_in_data else ""
        return chosen, nearness + reason
    chosen, reason = _by_ratio(options, random, greatest)
    return chosen, f"no free CPUs; {reason}"


def shortest_queue(options: Options, random: Random) -> tuple[Candidate, str]:
    """ARC's FastestQueue: the lowest ratio, and among empty queues a draw by free CPUs."""
    if chosen := options.draw(_free_cpus_with_no_queue, random):
        return chosen, f"nothing queued; {counted(chosen.free_cpus, 'free CPU')}"
    return _by_ratio(options, random, greatest=False)


def at_random(options: Options, random: Random) -> tuple[Candidate, str]:
    return options.any(random), "drawn at random"


def finish_s(candidate: Candidate) -> float:
    """When one more such job is expected to end there."""
    forecast = candidate.forecast
    if (wait_s := forecast.expected_wait_s()) is None:
        wait_s = _UNKNOWN_WAIT_S * (1 + candidate.target.queued)
    return candidate.transfer_s + wait_s + forecast.run_s


def _risk_s(candidate: Candidate) -> float:
    if candidate.resources.walltime_s or candidate.runtime_s is not None:
        return 0
    limit_s = min(NO_LIMIT_S, given_time_s(candidate.target.queue) or NO_LIMIT_S)
    return _LONG_LIMIT_S * math.log2(NO_LIMIT_S / max(DAY, limit_s)) + _SHORT_LIMIT_S * math.log2(max(1, DAY / limit_s))


def _cost_s(candidate: Candidate) -> float:
    cost_s = finish_s(candidate) + _risk_s(candidate)
    if not (free := candidate.free_cpus):
        return cost_s + _LAST_CPUS_S + _EMPTY_QUEUE_S
    emptiness = min(1, candidate.idle_cpus / (candidate.target.size or free))
    return cost_s + _LAST_CPUS_S * candidate.resources.cpus / free + _EMPTY_QUEUE_S * emptiness


def soonest(options: Options, random: Random) -> tuple[Candidate, str]:
    chosen = options.cheapest(_cost_s, _load)
    if (wait_s := chosen.expected_wait_s) is None:
        return chosen, "its wait is unknown, and no other queue is known to be quick"
    return chosen, wait_in_words(wait_s, chosen.forecast.basis)


POLICIES: dict[str, Policy] = {
    "soonest": soonest,
    "ngsub": ngsub,
    "ngsub-literal": partial(ngsub, greatest=True),
    "shortest-queue": shortest_queue,
    "random": at_random,
}
DEFAULT_POLICY = "soonest"


def _checked(policy: Policy, candidates: Options, random: Random) -> tuple[Candidate, str]:
    """A candidate holds its job's resources, so one that was kept from another job would run this one wrongly."""
    match answer := cast(object, policy(candidates, random)):
        case (Candidate() as chosen, str() as reason) if any(chosen is each for each in candidates):
            return chosen, reason
    raise InputError(f"must return one of the candidates it was just given, and a reason; not {answer!r:.80}", "policy")


def policy_named(name: str | Policy | None) -> Policy:
    """A callable stands for itself. Its answers are checked, unless it is one of ours."""
    if callable(name):
        return name if name in POLICIES.values() else partial(_checked, name)
    if name and name not in POLICIES:
        raise InputError(f"unknown policy '{name}'{suggestion(name, POLICIES) or '; choose ' + ', '.join(POLICIES)}")
    return POLICIES[name or DEFAULT_POLICY]
