"""Judging a round by its ledger, which the jobs write themselves and the campaign adds its own deeds to. No I/O.

    start JOB PROCESS RUNNER CLUSTER       harmed RUNNER                 retried JOB
    end JOB PROCESS made|barren|failed     full CLUSTER, freed CLUSTER   cancelling JOB, cancelled JOB
                                           purged CLUSTER

A job may start again only if the user retried it, or if a fault kept its last end from being recorded.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass


@dataclass
class Execution:
    job: str
    process: str
    runner: str
    cluster: str
    harmed: bool = False  # Its runner was killed, or could not write.
    outcome: str | None = None


class Ledger:
    def __init__(self, lines: Iterable[str]) -> None:
        self.executions: dict[str, list[Execution]] = defaultdict(list)
        self.violations: list[str] = []
        self._latest: dict[str, Execution] = {}  # By runner.
        self._deeds: dict[str, set[str]] = defaultdict(set)
        self._full: set[str] = set()
        for line in lines:
            word, *facts = line.split()
            if word == "start":
                self._start(Execution(*facts))
            elif word == "end":
                self._end(*facts)
            else:
                self._deed(word, *facts)

    def _start(self, execution: Execution) -> None:
        earlier = self.executions[job := execution.job]
        if earlier and not earlier[-1].harmed and job not in self._deeds["retried"]:
            self.violations.append(f"{job} started again with no cause")
        if job in self._deeds["cancelled"]:
            self.violations.append(f"{job} started after it was reported cancelled")
        self._deeds["retried"].discard(job)
        execution.harmed = execution.cluster in self._full
        earlier.append(execution)
        self._latest[execution.runner] = execution

    def _end(self, job: str, process: str, outcome: str) -> None:
        execution = next(each for each in reversed(self.executions[job]) if each.process == process)
        execution.outcome = outcome
        if execution is not self.executions[job][-1]:
            self.violations.append(f"{job} was live twice at once")
        if job in self._deeds["cancelled"]:
            self.violations.append(f"{job} ran on after it was reported cancelled")

    def _deed(self, word: str, subject: str) -> None:
        self._deeds[word].add(subject)
        if word == "full":
            self._full.add(subject)
        elif word == "freed":
            self._full.discard(subject)
        for execution in self._latest.values():
            execution.harmed |= (word, subject) in (("harmed", execution.runner), ("full", execution.cluster))

    def was_purged(self, cluster: str) -> bool:
        return cluster in self._deeds["purged"]

    def judge(self, reports: Iterable[Mapping], faults_excuse: bool) -> Iterator[str]:
        """What is wrong with the jobs as `status --json` reports them."""
        reported = set()
        for report in reports:
            reported.add(report["id"])
            if not (self._is_true(report) or (faults_excuse and self._is_excused(report))):
                ran = [(each.cluster, each.outcome) for each in self.executions.get(report["id"], ())]
                told = " ".join(filter(None, (report[key] for key in ("state", "cause", "detail"))))
                yield f"{report['id']} is reported as '{told}', and ran as {ran}"
        for job in self.executions.keys() - reported:
            yield f"{job} ran, but the journal does not know it"

    def _is_true(self, report: Mapping) -> bool:
        if report["state"] == "cancelled":
            return report["id"] in self._deeds["cancelling"]
        if not (executions := self.executions.get(report["id"])):
            return False
        last = executions[-1]
        if report["cause"] == "interrupted":
            return last.harmed
        verdicts = {"made": ("succeeded", None), "barren": ("failed", "missing-output"), "failed": ("failed", "exit")}
        return (report["state"], report["cause"]) == verdicts.get(last.outcome) and report["cluster"] == last.cluster

    def _is_excused(self, report: Mapping) -> bool:
        """A failure that only a purged or full work folder explains."""
        if report["cause"] == "refused":
            return bool(self._deeds["purged"] or self._deeds["full"])
        if report["cause"] == "lost" and report["cluster"] in self._deeds["full"]:
            return True
        return report["state"] == "failed" and self.was_purged(report["cluster"])
