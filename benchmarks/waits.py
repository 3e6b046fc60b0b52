"""Waiting times under each policy, from replays of public traces.

Run it from the checkout: python -m benchmarks.waits [easy] [fairshare] [everything] [others] [speed]
The traces are looked for in the folder that JOBFERRY_TRACES names, or else in ../shared/corpus/traces.
"""

import gc
import os
import time
from pathlib import Path
from statistics import geometric_mean

from benchmarks.timing import JOBFERRY, report, run_parts, seconds
from jobferry.simulate.simulation import ALL_POLICIES, simulate

FOLDER = Path(os.environ.get("JOBFERRY_TRACES") or Path(__file__).parents[2] / "shared/corpus/traces")
KTH, HPC2N = FOLDER / "KTH-SP2-1996.swf.gz", FOLDER / "HPC2N-2002.swf.gz"
CURIE, METACENTRUM = FOLDER / "CEA-Curie-2012.swf.gz", FOLDER / "MetaCentrum-wagap-2013.swf.gz"
FIGURES = ("mean_wait_s", "others_mean_wait_s", "submissions_per_job")


def windows(trace, *first_days):
    return [f"{trace}@{day}" for day in first_days]


MIXES = [
    (windows(KTH, 0, 56, 112, 168, 224, 280), 56),
    ([*windows(KTH, 56, 168, 280), HPC2N], 56),
    (windows(KTH, 40, 140, 240), 90),
    (windows(KTH, *range(10, 291, 40)), 40),
]


def compare(title, mixes, policies, seeds=(1, 2, 3), **options):
    """Prints and returns geometric means, by policy and figure."""
    runs = []
    for traces, days in mixes:
        for seed in seeds:
            runs.append(simulate(traces, policies, days=days, seed=seed, **options))
            gc.collect()
    means = {}
    print(title)
    for policy in policies:
        columns = {figure: [getattr(run[policy], figure) for run in runs] for figure in FIGURES}
        means[policy] = {figure: geometric_mean(values) if all(values) else 0 for figure, values in columns.items()}
        print(
            f"  {policy:15}", *(f"{figure} {mean:.2f}" for figure, mean in means[policy].items()), sep="  ", flush=True
        )
    return means


def gain(means, policy):
    return means[policy]["mean_wait_s"] / means["soonest"]["mean_wait_s"]


def easy():
    means = compare("easy, a tenth brokered", MIXES, ALL_POLICIES)
    for policy, times in (("shortest-queue", 3), ("ngsub", 4), ("random", 10)):
        report(f"Mean wait, {policy} over soonest", gain(means, policy), at_least=times)
    report("Mean wait, soonest over race", 1 / gain(means, "race"), at_most=1.1)
    report("Submissions per job", means["soonest"]["submissions_per_job"], at_most=1.1)
    others = [means[policy]["others_mean_wait_s"] for policy in ("soonest", "random")]
    report("Others' mean wait, soonest over random", others[0] / others[1], at_most=1)


def fairshare():
    means = compare("fairshare, a tenth brokered", MIXES, ("soonest", "shortest-queue", "race"), scheduler="fairshare")
    report("Mean wait, shortest-queue over soonest", gain(means, "shortest-queue"), at_least=2)


def everything():
    means = compare("easy, all brokered", MIXES[:1], ("soonest", "shortest-queue", "race"), seeds=(1,), share=1)
    report("Mean wait, shortest-queue over soonest", gain(means, "shortest-queue"), at_least=1)


def others():
    policies = ("soonest", "shortest-queue", "ngsub", "random", "race")
    compare("Curie", [(windows(CURIE, 0, 7, 14), 7)], policies, seeds=(1,))
    # Its file has no header. The site's own list of machines adds up to this size.
    compare("MetaCentrum", [(windows(METACENTRUM, 0, 29, 58), 29)], policies, seeds=(1,), cpus=[2176])


def speed():
    traces, days = MIXES[0]
    for policy in ALL_POLICIES:
        began = time.process_time()
        simulate(traces, [policy], days=days)
        report(f"Six clusters over 56 days under {policy}, CPU seconds", time.process_time() - began, at_most=10)
    took_s = seconds(JOBFERRY, "simulate", "--days", days, "--policy", "soonest", *traces)
    report("The same under soonest, as the whole command, s", took_s, at_most=10)


if __name__ == "__main__":
    gc.set_threshold(1_000_000)  # As the commands do.
    run_parts(easy, fairshare, everything, others, speed)
