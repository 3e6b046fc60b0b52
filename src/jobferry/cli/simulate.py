"""simulate."""

from pathlib import Path
from typing import Any

import click

from jobferry.cli.formats import format_options, writer
from jobferry.cli.output import SECONDS, Checked, print_table, tell

_FIGURES = ("jobs", "mean_wait_s", "p95_wait_s", "others_mean_wait_s", "submissions_per_job")


@click.command()
@click.argument("traces", metavar="TRACE[@FIRST_DAY]...", nargs=-1, required=True)
@click.option("--days", type=float, metavar="N", help="How many days of each trace to replay; by default all.")
@click.option("--share", default=0.1, metavar="F", help="The share of jobs that are brokered (0.1).")
@click.option(
    "--policy",
    "policies",
    multiple=True,
    metavar="NAME",
    help="Repeats; by default all: soonest, ngsub, ngsub-literal, shortest-queue, random, home and race.",
)
@click.option("--stale", "stale_s", type=SECONDS, default=120, help="Time between pictures of the clusters (120s).")
@click.option("--scheduler", default="easy", metavar="NAME", help="easy (default), fcfs or fairshare.")
@click.option(
    "--cpus",
    type=Checked("positive", "n"),
    multiple=True,
    help="The size of all clusters or, repeated, of each; by default what the headers say.",
)
@click.option("--seed", type=Checked("natural", "n"), default=1, help="Picks the brokered jobs and the draws (1).")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Draw the waits, as PNG, SVG or PDF.")
@format_options
def simulate(
    traces: tuple[str, ...], policies: tuple[str, ...], plot: Path | None, data_format: str | None, **options: Any
) -> None:
    """Compare policies on workload traces.

    Each trace, in the Standard Workload Format, plain or gzip, is a cluster. A share of the jobs goes through the
    broker, and the rest stay at home.
    """
    from jobferry.simulate import simulation
    from jobferry.simulate.plot import check_plot, draw

    if plot:
        check_plot(plot)
    outcomes = simulation.simulate(traces, policies or simulation.ALL_POLICIES, tell=tell, **options)
    if data_format:
        writer(data_format).print_value(
            {name: {key: getattr(outcome, key) for key in _FIGURES} for name, outcome in outcomes.items()}
        )
    else:
        print_table(
            ("POLICY", "JOBS", "MEAN WAIT", "95% WITHIN", "OTHERS' MEAN WAIT", "SUBMISSIONS PER JOB"),
            (
                (
                    name,
                    outcome.jobs,
                    *map(_seconds, (outcome.mean_wait_s, outcome.p95_wait_s, outcome.others_mean_wait_s)),
                    f"{outcome.submissions_per_job:.2f}",
                )
                for name, outcome in outcomes.items()
            ),
        )
    if plot:
        draw(outcomes, plot)


def _seconds(wait_s: float | None) -> str | None:
    return None if wait_s is None else f"{wait_s:,.0f} s"
