"""Choosing among the targets that fit: the specification's steps 3 and 4, and ARC's two usual brokers."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from random import Random

from jobferry.broker.candidate import Candidate
from jobferry.broker.target import Target
from jobferry.model.errors import InputError, suggestion
from jobferry.model.units import counted, format_bytes

Policy = Callable[[Sequence[Candidate], Random], tuple[Candidate, str]]
"""Given at least one candidate, returns the chosen one and the reason."""


def _cpu_count(target: Target) -> int | None:
    return target.queue.cpus or target.queue.max_running or None


def _by_ratio(candidates: Sequence[Candidate], random: Random, greatest: bool) -> tuple[Candidate, str]:
    """A queue of unknown size comes last, whichever way the ratio is ranked."""
    ratios = [(Fraction(c.target.queued, cpus), c) for c in candidates if (cpus := _cpu_count(c.target))]
    if not ratios:
        return random.choice(candidates), "no queue tells its size, so drawn at random"
    best = (max if greatest else min)(ratio for ratio, _ in ratios)
    chosen = random.choice([candidate for ratio, candidate in ratios if ratio == best])
    load = f"{chosen.target.queued} queued on {counted(_cpu_count(chosen.target) or 0, 'CPU')}"
    return chosen, f"{'greatest' if greatest else 'smallest'} queue ratio, {load}"


def _by_free_cpus(free: Sequence[Candidate], random: Random) -> tuple[Candidate, str]:
    weights = [candidate.free_cpus for candidate in free]
    [chosen] = random.choices(free, weights)
    if len(free) == 1:
        return chosen, counted(weights[0], "free CPU")
    return chosen, f"drawn by free CPUs, {chosen.free_cpus} of {sum(weights)}"


def ngsub(candidates: Sequence[Candidate], random: Random, greatest: bool = False) -> tuple[Candidate, str]:
    free = [candidate for candidate in candidates if candidate.free_cpus]
    if not free:
        chosen, reason = _by_ratio(candidates, random, greatest)
        return chosen, f"no free CPUs; {reason}"
    least = min(candidate.download_bytes for candidate in free)
    nearest = [candidate for candidate in free if candidate.download_bytes == least]
    chosen, reason = _by_free_cpus(nearest, random)
    return chosen, reason if len(nearest) == len(free) else f"least to download, {format_bytes(least)}; {reason}"


def shortest_queue(candidates: Sequence[Candidate], random: Random) -> tuple[Candidate, str]:
    """ARC's FastestQueue: the lowest ratio, and among empty queues a draw by free CPUs."""
    if free := [c for c in candidates if c.free_cpus and not c.target.queued]:
        chosen, reason = _by_free_cpus(free, random)
        return chosen, f"nothing queued; {reason}"
    return _by_ratio(candidates, random, greatest=False)


def at_random(candidates: Sequence[Candidate], random: Random) -> tuple[Candidate, str]:
    return random.choice(candidates), f"drawn at random from {counted(len(candidates), 'queue')}"


POLICIES: dict[str, Policy] = {
    "ngsub": ngsub,
    "ngsub-literal": partial(ngsub, greatest=True),
    "shortest-queue": shortest_queue,
    "random": at_random,
}
DEFAULT_POLICY = "ngsub"


def policy_named(name: str | None) -> Policy:
    if name and name not in POLICIES:
        raise InputError(f"unknown policy '{name}'{suggestion(name, POLICIES) or '; choose ' + ', '.join(POLICIES)}")
    return POLICIES[name or DEFAULT_POLICY]
