"""Playing rounds on several stages side by side, until the campaign has its size."""

import contextlib
import itertools
import shutil
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from campaign.episodes import EPISODES
from campaign.rounds import Round
from campaign.stage import HERE, Stage

JOBS_PER_FAULT = 100
_SMALLEST_BULK, _LARGEST_BULK = 60, 1000


class Campaign:
    """Each episode is played at least once. The seed fixes every choice, but not how the processes interleave."""

    def __init__(self, size: int, seed: int, episodes: Sequence[str], records: Path) -> None:
        self._size, self._seed, self._episodes, self._records = size, seed, episodes, records
        self.faults: Counter[str] = Counter()
        self.figures: Counter[str] = Counter()
        self.steps: set[tuple[str, str]] = set()
        self.violations: list[str] = []
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._stopping = False
        self._playing: set[Round] = set()

    def run(self, stages: int) -> None:
        with ThreadPoolExecutor(stages) as pool:
            try:
                for future in [pool.submit(self._work) for _ in range(stages)]:
                    future.result()
            finally:
                self._stopping = True
                for play in list(self._playing):
                    play.close()

    def _next_round(self) -> int | None:
        with self._lock:
            number = next(self._numbers)
            short = self.faults.total() < self._size or self.figures["jobs"] < JOBS_PER_FAULT * self._size
            wanted = number < len(self._episodes) or (short and not self.violations)
            return number if wanted and not self._stopping else None

    def _work(self) -> None:
        with contextlib.ExitStack() as resources:
            stage = Stage(resources)
            while (number := self._next_round()) is not None:
                self._play(stage, number)
                stage.reset()

    def _play(self, stage: Stage, number: int) -> None:
        episode, began = self._episodes[number % len(self._episodes)], time.monotonic()
        name, bulk = f"{number}-{episode}", min(max(2 * self._size, _SMALLEST_BULK), _LARGEST_BULK)
        play = Round(stage, self._records / name, Random(f"{self._seed} {name}"), bulk)
        self._playing.add(play)
        try:
            with contextlib.closing(play):
                EPISODES[episode](play)
                play.settle()
        except Exception:
            play.violations.append(f"the round broke off: {traceback.format_exc()}")
        self._playing.remove(play)
        if play.violations:
            _keep_evidence(stage, play.records)
        else:
            shutil.rmtree(play.records)
        with self._lock:
            self.faults += play.faults
            self.figures += play.figures + Counter(rounds=1)
            self.steps |= play.steps
            self.violations += [f"{name}: {violation}" for violation in play.violations]
        counts = f"{play.figures['jobs']} jobs, {play.faults.total()} faults, {len(play.violations)} violations"
        print(f"{name}: {counts}, {time.monotonic() - began:.0f} s", *play.violations[:3], sep="\n  ", file=sys.stderr)


def _keep_evidence(stage: Stage, folder: Path) -> None:
    for name, disk in stage.disks.items():
        with contextlib.suppress(shutil.Error):
            shutil.copytree(disk.path, folder / name, symlinks=True)
        if name != HERE:
            shutil.copy(stage.clusters[name].folder / "slurmctld.log", folder / name)
