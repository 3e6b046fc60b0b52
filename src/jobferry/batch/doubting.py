"""An empty list of jobs while CPUs are in use, which would be published as an idle site."""

import re
import time
from collections.abc import Sequence

from jobferry.batch.base import Command, Result, Shell
from jobferry.model.errors import ClusterError

_PAUSES_S = (0.5, 2, 5)


class DoubtingShell:
    """Asks again, as the last job may have ended between two commands. Raises ClusterError if the answer stays.

    `program` lists the jobs, and the command before it the nodes, where `in_use` finds CPUs that a job has. CPUs that
    are only not free prove nothing: they may be reserved, or a desktop's.
    """

    def __init__(self, shell: Shell, program: str, in_use: re.Pattern[str], advice: str = "") -> None:
        self._shell, self._program, self._in_use, self._advice = shell, program, in_use, advice

    def run_all(self, commands: Sequence[Command]) -> list[Result]:
        pauses_s = iter(_PAUSES_S)
        while self._doubts(commands, results := self._shell.run_all(commands)):
            if (pause_s := next(pauses_s, None)) is None:
                raise ClusterError(f"{self._program} lists no job, though CPUs are in use{self._advice}")
            time.sleep(pause_s)
        return results

    def _doubts(self, commands: Sequence[Command], results: list[Result]) -> bool:
        return any(
            self._program in command
            and jobs.status == 0
            and not jobs.stdout.strip()
            and self._in_use.search(nodes.stdout)
            for nodes, command, jobs in zip(results, commands[1:], results[1:], strict=False)
        )
