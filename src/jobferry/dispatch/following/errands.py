"""Asking a cluster without having to wait for it, so that a silent one delays no other."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from jobferry.model.errors import ClusterError

R = TypeVar("R")
_PATIENCE_S = 3


class Errand(Future[R]):
    """It runs at once, in a daemon thread, so that neither Ctrl-C nor the command's end waits for it."""

    def __init__(self, ask: Callable[[], R]) -> None:
        super().__init__()
        self.began_at = self.ended_at = time.time()
        threading.Thread(target=self._run, args=(ask,), daemon=True).start()

    def _run(self, ask: Callable[[], R]) -> None:
        try:
            try:
                answer = ask()
            finally:
                self.ended_at = time.time()
        except BaseException as error:
            self.set_exception(error)
        else:
            self.set_result(answer)

    @property
    def took_s(self) -> float:
        return max(0, self.ended_at - self.began_at)


class Hurry:
    """For a question that is asked again and again. Each cluster gets the time that its last answer suggests."""

    def __init__(self) -> None:
        self._latest: dict[str, Errand[Any]] = {}

    def __call__(self, cluster: str, ask: Callable[[], R]) -> R:
        """Raises ClusterError if the answer is late. It is then dropped, but earns the cluster more time."""
        last = self._latest.get(cluster)
        if last and not last.done():
            raise ClusterError("no answer yet")
        errand = Errand(ask)
        self._latest[cluster] = errand
        if not wait([errand], _PATIENCE_S + (2 * last.took_s if last and not last.exception() else 0)).done:
            raise ClusterError("no answer yet")
        return errand.result()
