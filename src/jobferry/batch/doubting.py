"""An empty list of jobs while CPUs are in use, which would be published as an idle site."""

import re
import time
from collections.abc import Sequence

from jobferry.batch.base import Command, Result, Shell
from jobferry.model.errors import ClusterError

# For each command that lists jobs, what the list of nodes says of CPUs in use. CPUs that are not free prove nothing:
# they may be reserved, or a desktop's. In a pool that runs only others' jobs, condor_q says "All queues are empty".
_IN_USE = {"squeue": re.compile(r" CPUAlloc=[1-9]"), "condor_q": re.compile(r'^State = "Claimed"$', re.MULTILINE)}
_PAUSES_S = (0.5, 2, 5)


class DoubtingShell:
    """Asks again, as the last job may have ended between two commands. Raises ClusterError if the answer stays."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def run_all(self, commands: Sequence[Command]) -> list[Result]:
        pauses_s = iter(_PAUSES_S)
        while silent := _silent(commands, results := self._shell.run_all(commands)):
            if (pause_s := next(pauses_s, None)) is None:
                advice = "; with PrivateData=jobs, make this user a Slurm operator" if silent == "squeue" else ""
                raise ClusterError(f"{silent} lists no job, though CPUs are in use{advice}")
            time.sleep(pause_s)
        return results


def _silent(commands: Sequence[Command], results: list[Result]) -> str | None:
    """A survey lists the nodes just before the jobs."""
    for nodes, command, jobs in zip(results, commands[1:], results[1:], strict=False):
        if jobs.status == 0 and not jobs.stdout.strip():
            for program, in_use in _IN_USE.items():
                if program in command and in_use.search(nodes.stdout):
                    return program
    return None
