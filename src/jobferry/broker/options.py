"""What a policy chooses from, with searches that spare it a look at each of a thousand queues for every job."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Hashable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import accumulate
from random import Random
from typing import Any

from jobferry.broker.candidate import Candidate
from jobferry.broker.matching import Match
from jobferry.broker.target import Target

TargetKey = Callable[[Target], float]

# How many costs `cheapest` may work out: at first, and then for each choice and each new kind of job.
_LOOKS_AT_FIRST, _LOOKS_PER_CHOICE, _LOOKS_PER_KIND = 10_000, 8, 32


class Rankings:
    """Orders of all targets that hold for any job, kept up to date as jobs are placed."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self._targets = targets
        self._positions = {target: position for position, target in enumerate(targets)}
        self._orders: dict[TargetKey, tuple[list[tuple[float, int, Target]], list[float], set[Target]]] = {}
        self.looks_left = _LOOKS_AT_FIRST

    def changed(self, target: Target) -> None:
        for _, _, stale in self._orders.values():
            stale.add(target)

    def by(self, key: TargetKey) -> list[tuple[float, int, Target]]:
        if key not in self._orders:
            values = list(map(key, self._targets))
            self._orders[key] = sorted(zip(values, range(len(values)), self._targets, strict=True)), values, set()
        order, values, stale = self._orders[key]
        while stale:
            position = self._positions[target := stale.pop()]
            del order[bisect_left(order, (values[position], position))]
            values[position] = key(target)
            insort(order, (values[position], position, target))
        return order


class _Urn:
    """Targets with weights that may be too high. A draw that finds one too high is put right and made again."""

    def __init__(self, targets: Sequence[Target], bound: TargetKey, least: float) -> None:
        self.targets = targets
        self.weights = [weight if weight >= least else 0 for weight in map(bound, targets)]
        self.sum_up()

    def sum_up(self) -> None:
        self.sums, self.misses = list(accumulate(self.weights, initial=0)), 0


class Options(Sequence[Candidate]):
    """The candidates that can take a job now. It is made anew when jobs are released, so between two choices a target
    can only get worse; the searches rely on that."""

    def __init__(self, match: Match, admits: Callable[[Target], bool], rankings: Rankings) -> None:
        self._match, self._admits, self._rankings = match, admits, rankings
        self._out: set[Target] = set()
        self._first = 0
        self.differ_in_data = False  # Known after a draw among the nearest.
        self._listed: list[Candidate] | None = None
        self._urns: dict[Hashable, list[_Urn]] = {}
        self._unseen: Iterator[tuple[float, int, Target]] | None = None
        self._costs: list[tuple[float, int, Target]] = []

    def _candidate(self, target: Target) -> Candidate | None:
        if self._admits(target) and (candidate := self._match.candidate(target)):
            return candidate
        self._out.add(target)
        return None

    def refresh(self) -> bool:
        """Before each choice. False if none is left."""
        self._listed, targets = None, self._match.targets
        while self._first < len(targets) and not self._candidate(targets[self._first]):
            self._first += 1
        return self._first < len(targets)

    def __iter__(self) -> Iterator[Candidate]:
        out = self._out
        return filter(None, (self._candidate(target) for target in self._match.targets if target not in out))

    def _all(self) -> list[Candidate]:
        if self._listed is None:
            self._listed = list(iter(self))
        return self._listed

    def __len__(self) -> int:
        return len(self._all())

    def __getitem__(self, index: Any) -> Any:
        return self._all()[index]

    def lowest(self, key: TargetKey, random: Random) -> Candidate:
        """Ties are drawn."""
        order, out = self._rankings.by(key), self._out
        entry = next(entry for entry in order if entry[2] not in out and self._candidate(entry[2]))
        first, end = bisect_left(order, entry[:2]), bisect_left(order, (entry[0], len(order)))
        while True:
            target = order[random.randrange(first, end)][2]
            if target not in out and (candidate := self._candidate(target)):
                return candidate

    def draw(self, bound: TargetKey, random: Random, nearest: bool = False) -> Candidate | None:
        """Weighted by free CPUs, which `bound` never understates; where it gives 0, a target is left out.

        With `nearest`, only among those with the least to download. None if none has free CPUs.
        """
        if (bound, nearest) not in self._urns:
            groups = self._by_download() if nearest and self._match.needs_data else [self._match.targets]
            self.differ_in_data = len(groups) > 1
            self._urns[bound, nearest] = [_Urn(group, bound, self._match.fewest_cpus) for group in reversed(groups)]
        urns = self._urns[bound, nearest]
        while urns:
            if candidate := self._draw_from(urns[-1], bound, random):
                return candidate
            urns.pop()
        return None

    def _by_download(self) -> list[Sequence[Target]]:
        groups: dict[int, list[Target]] = {}
        for target in self._match.targets:
            groups.setdefault(self._match.download_bytes(target), []).append(target)
        return [groups[size] for size in sorted(groups)]

    def _draw_from(self, urn: _Urn, bound: TargetKey, random: Random) -> Candidate | None:
        while urn.sums[-1]:
            point = random.randrange(int(urn.sums[-1]))
            position = bisect_right(urn.sums, point) - 1
            target = urn.targets[position]
            hopeful = urn.weights[position] and bound(target) >= self._match.fewest_cpus
            candidate = self._candidate(target) if hopeful else None
            urn.weights[position] = candidate.free_cpus if candidate else 0
            if point - urn.sums[position] < urn.weights[position]:
                return candidate
            urn.misses += 1
            if urn.misses * 32 > len(urn.targets):
                urn.sum_up()
        return None

    def any(self, random: Random) -> Candidate:
        return self.lowest(_all_alike, random)

    def cheapest(self, cost: Callable[[Candidate], float], promise: TargetKey) -> Candidate:
        """Always with the same `cost`. Exact, until very many unlike jobs on very many queues have used up the looks
        allowed; it is then the cheapest of those that seemed best by `promise` or when last looked at."""
        rankings, costs = self._rankings, self._costs
        rankings.looks_left += _LOOKS_PER_CHOICE
        if self._unseen is None:
            rankings.looks_left += _LOOKS_PER_KIND
            self._unseen = iter(rankings.by(promise)[:])
        looked: list[tuple[float, int, Target]] = []
        least = float("inf")
        while rankings.looks_left > 0 or not looked:
            if not (entry := next(self._unseen, None)):
                if not costs or (looked and costs[0][0] >= least):
                    break
                entry = heappop(costs)
            if candidate := self._candidate(entry[2]):
                rankings.looks_left -= 1
                looked.append((value := cost(candidate), entry[1], entry[2]))
                least = min(least, value)
        for entry in looked:
            heappush(costs, entry)
        chosen = self._match.candidate(min(looked)[2])
        assert chosen is not None
        return chosen


def _all_alike(target: Target) -> float:
    return 0
