"""From changes in the numbers of waiting and running jobs to the columns of a chart."""

import time
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise

from msgspec import Struct

from jobferry.journal.timeline import Change, Changes
from jobferry.model.units import DAY, HOUR

COLUMNS = 120
PERIODS = {"hour": HOUR, "day": DAY, "all": None}
_TICKS = 4
_SHORTEST_S = 10


class Level:
    """A count of jobs through time."""

    def __init__(self, changes: Iterable[Change]) -> None:
        ordered = sorted(changes)
        self.times = [at for at, _ in ordered]
        self._counts = list(accumulate(rise for _, rise in ordered))
        areas = (count * (end - start) for count, (start, end) in zip(self._counts, pairwise(self.times), strict=False))
        self._areas = list(accumulate(areas, initial=0.0))
        self.now = self._counts[-1] if ordered else 0

    def _area_until(self, at: float) -> float:
        last = bisect_right(self.times, at) - 1
        return 0 if last < 0 else self._areas[last] + self._counts[last] * (at - self.times[last])

    def means(self, edges: Sequence[float]) -> list[float]:
        return [max(0, (self._area_until(b) - self._area_until(a)) / (b - a)) for a, b in pairwise(edges)]


class Band(Struct):
    """The mean number of jobs in each column."""

    means: list[float]
    now: int

    @property
    def peak(self) -> float:
        return max(self.means)

    @property
    def outline(self) -> str:
        """An SVG path, 100 high at the peak."""
        scale = 100 / max(self.peak, 1)
        return "M0 0" + "".join(f"V{mean * scale:.1f}h1" for mean in self.means) + "V0z"


class Lane(Struct):
    cluster: str
    waiting: Band
    running: Band


class Chart(Struct):
    lanes: list[Lane]
    labels: list[str]  # The time of each column's left edge, and then of the end.

    @property
    def ticks(self) -> list[str]:
        return self.labels[:: COLUMNS // _TICKS]


class Timeline:
    def __init__(self, submissions: Sequence[Mapping[str, Changes]]) -> None:
        merged: dict[str, Changes] = {}
        for submission in submissions:
            for cluster, changes in submission.items():
                known = merged.setdefault(cluster, Changes())
                known.waiting += changes.waiting
                known.running += changes.running
        self._levels = {name: (Level(each.waiting), Level(each.running)) for name, each in sorted(merged.items())}

    def chart(self, now: float, period_s: float | None = None) -> Chart | None:
        """Of the part of the period in which something happened; None if nothing did."""
        if not (levels := [level for pair in self._levels.values() for level in pair if level.times]):
            return None
        start = max(min(level.times[0] for level in levels), now - period_s if period_s else 0)
        end = max(now if level.now else level.times[-1] for level in levels)
        if end < start:
            return None
        start = min(start, end - _SHORTEST_S)
        edges = [start + (end - start) * column / COLUMNS for column in range(COLUMNS + 1)]
        lanes = [
            Lane(cluster, *(Band(level.means(edges), level.now) for level in pair))
            for cluster, pair in self._levels.items()
            if any(level.now or (level.times and level.times[-1] >= start) for level in pair)
        ]
        form = ("%b %d " if now - start > DAY else "") + ("%H:%M:%S" if end - start < HOUR / 2 else "%H:%M")
        return Chart(lanes, [time.strftime(form, time.localtime(edge)) for edge in edges])
