"""Comparing policies on workload traces."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from random import Random

from msgspec import Struct

from jobferry.broker.policies import POLICIES, Policy
from jobferry.model.errors import InputError, suggestion
from jobferry.model.units import DAY, counted
from jobferry.simulate.replay import HOME, RACE, Arrival, Replay, Workload
from jobferry.simulate.site import SCHEDULERS
from jobferry.simulate.traces import path_and_day, read_trace

ALL_POLICIES = (*POLICIES, HOME, RACE)


class Outcome(Struct, frozen=True):
    """Of the brokered jobs, but for `others_mean_wait_s`, which is None when there are no others."""

    jobs: int
    mean_wait_s: float
    p95_wait_s: int
    others_mean_wait_s: float | None
    submissions_per_job: float
    waits_s: list[int]  # From the shortest.


def simulate(
    traces: Sequence[str | Path],
    policies: Sequence[str | Policy] = ALL_POLICIES,
    *,
    days: float | None = None,
    share: float = 0.1,
    stale_s: int = 120,
    scheduler: str = "easy",
    seed: int = 1,
    cpus: Sequence[int] = (),
    tell: Callable[[str], None] = lambda message: None,
) -> dict[str, Outcome]:
    """Each trace, written PATH[@FIRST_DAY], is a cluster, and `share` of its jobs go through the broker.

    A policy is a name or a callable (see `jobferry.broker.policies.Policy`), whose outcome goes by its `__name__`.
    `cpus` has one size for all clusters or one for each, in place of the headers'. Raises InputError.
    """
    named = _named(policies)
    if scheduler not in SCHEDULERS:
        raise InputError(f"unknown scheduler '{scheduler}'; choose {', '.join(SCHEDULERS)}")
    if not 0 < share <= 1:
        raise InputError(f"the share must be above 0 and at most 1, not {share:g}")
    if days is not None and not 0 < days < math.inf:
        raise InputError(f"the days must be a number above 0, not {days:g}")
    if stale_s < 0:
        raise InputError("the age of information cannot be negative")
    workload = _workload(traces, days, share, cpus, Random(f"share {seed}"), tell)
    return {name: _outcome(Replay(workload, policy, scheduler, stale_s, seed).run()) for name, policy in named.items()}


def _named(policies: Sequence[str | Policy]) -> dict[str, str | Policy]:
    named: dict[str, str | Policy] = {}
    for policy in dict.fromkeys(policies):
        if isinstance(policy, str) and policy not in ALL_POLICIES:
            advice = suggestion(policy, ALL_POLICIES) or f"; choose {', '.join(ALL_POLICIES)}"
            raise InputError(f"unknown policy '{policy}'{advice}")
        name = policy if isinstance(policy, str) else getattr(policy, "__name__", "policy")
        named[f"{name} {len(named) + 1}" if name in named else name] = policy
    return named


def _workload(
    traces: Sequence[str | Path],
    days: float | None,
    share: float,
    cpus: Sequence[int],
    random: Random,
    tell: Callable[[str], None],
) -> Workload:
    if not traces:
        raise InputError("no trace is given")
    if len(cpus) not in (0, 1, len(traces)):
        raise InputError(f"{len(cpus)} sizes for {counted(len(traces), 'trace')}; give one for all, or one for each")
    read, sizes, arrivals = cache(read_trace), [], []
    for home, written in enumerate(traces):
        path, first_day = path_and_day(written)
        trace = read(path)
        if not (size := cpus[home % len(cpus)] if cpus else trace.cpus):
            raise InputError("its header has no MaxProcs; give the cluster's size with --cpus", str(path))
        if not (window := trace.window(first_day, days)):
            raise InputError(f"has no job then; its last is on day {trace.jobs[-1].submit_s // DAY}", str(written))
        if too_wide := sum(job.cpus > size for job in window):
            tell(f"{written}: left out {counted(too_wide, 'job')} wider than its {counted(size, 'CPU')}.")
        sizes.append(size)
        arrivals += [Arrival(job, home, random.random() < share) for job in window if job.cpus <= size]
    if not any(arrival.brokered for arrival in arrivals):
        raise InputError(f"a share of {share:g} of {counted(len(arrivals), 'job')} leaves none to broker")
    return Workload(sizes, sorted(arrivals, key=lambda arrival: arrival.job.submit_s))


def _outcome(replay: Replay) -> Outcome:
    waits_s, others_s = sorted(replay.waits_s), replay.others_waits_s
    return Outcome(
        len(waits_s),
        sum(waits_s) / len(waits_s),
        waits_s[math.ceil(0.95 * len(waits_s)) - 1],
        sum(others_s) / len(others_s) if others_s else None,
        replay.submissions / len(waits_s),
        waits_s,
    )
