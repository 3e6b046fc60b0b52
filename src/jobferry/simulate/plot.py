"""Drawing the waits under each policy."""

from collections.abc import Mapping
from pathlib import Path

from jobferry.model.errors import InputError, JobferryError
from jobferry.model.units import DAY, HOUR, MINUTE, WEEK, format_duration
from jobferry.simulate.replay import HOME, RACE
from jobferry.simulate.simulation import Outcome

_FORMATS = (".png", ".svg", ".pdf")
_TICKS_S = (10, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, WEEK)


def check_plot(path: Path) -> None:
    """Raises what `draw` would, before the replay takes its time."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"a plot's name must end in one of {', '.join(_FORMATS)}", str(path))
    if not path.parent.is_dir():
        raise InputError("cannot be written: there is no such folder", str(path))
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise JobferryError(
            "a plot needs matplotlib. Install jobferry with its extra `plot`; in a checkout: pip install '.[plot]'"
        ) from None


def draw(outcomes: Mapping[str, Outcome], path: Path) -> None:
    check_plot(path)
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    means, tails = figure.subplots(1, 2, width_ratios=(2, 3))
    ranked = sorted(outcomes.items(), key=lambda pair: pair[1].mean_wait_s)
    for place, (name, outcome) in enumerate(ranked):
        colour, reference = f"C{list(outcomes).index(name)}", name in (HOME, RACE)
        bar = means.barh(place, outcome.mean_wait_s / MINUTE, color=colour, alpha=0.5 if reference else 1)
        means.bar_label(bar, fmt="%.1f", padding=3)
        longer = [100 * (outcome.jobs - index - 1) / outcome.jobs for index in range(outcome.jobs)]
        waits_s = [max(1, wait_s) for wait_s in outcome.waits_s]
        tails.step(waits_s, longer, "--" if reference else "-", where="post", color=colour, label=name)
    means.set_yticks(range(len(ranked)), [name for name, _ in ranked])
    means.invert_yaxis()
    means.margins(x=0.15)
    means.set(title="Mean wait of brokered jobs", xlabel="minutes")
    longest_s = max(HOUR, *(outcome.waits_s[-1] for outcome in outcomes.values()))
    highest = max(100 * sum(wait_s > _TICKS_S[0] for wait_s in each.waits_s) / each.jobs for each in outcomes.values())
    tails.set(xscale="log", title="Jobs that waited longer than a given time", xlabel="wait", ylabel="% of jobs")
    tails.set_xticks(_TICKS_S, list(map(format_duration, _TICKS_S)))
    tails.set(xlim=(_TICKS_S[0], longest_s), ylim=(0, 1.1 * highest + 1))
    tails.minorticks_off()
    tails.grid(alpha=0.3)
    tails.legend(frameon=False)
    for axes in (means, tails):
        axes.spines[["top", "right"]].set_visible(False)
    try:
        figure.savefig(path, dpi=100)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", str(path)) from None
