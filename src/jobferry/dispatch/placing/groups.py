"""Held jobs in groups that the broker can place at one go."""

import json
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct, field, structs

from jobferry.broker.candidate import Candidate
from jobferry.broker.packing import packs
from jobferry.broker.placing import Broker, Placement, Refusals, shape_of
from jobferry.broker.rejection import Reason, Rejection
from jobferry.describe.sweeps import job_at
from jobferry.dispatch.inputs.cache import Cache
from jobferry.dispatch.inputs.snapshots import Snapshots
from jobferry.journal.jobs import Held
from jobferry.model.job import Job
from jobferry.model.sweep import Sweep


class Group(Struct, eq=False):
    """Jobs of one sweep that match the same queues. `job` is the first of them."""

    sweep: Sweep
    job: Job
    held: Held
    observed_s: float | None = None
    uploads: dict[str, int] = field(default_factory=dict)
    own_jobs: dict[int, Job] = field(default_factory=dict)  # By number, if the sweep is not uniform.

    def packs(self, candidate: Candidate) -> bool:
        swept = bool(self.sweep.axes) and not self.held.alone
        return swept and packs(self.job, candidate, self.sweep.count, self.observed_s)


class Member(Struct, eq=False):
    """Some of a group's jobs, with their place."""

    group: Group
    numbers: Sequence[int]
    placement: Placement

    @property
    def candidate(self) -> Candidate:
        assert self.placement.candidate is not None
        return self.placement.candidate

    @property
    def form(self) -> Job:
        """Of the group's first job."""
        return self.group.job.forms[self.candidate.form]

    def forms(self) -> Iterable[tuple[Sequence[int], Job]]:
        """Its jobs, each with the form that has its own inputs."""
        if self.group.sweep.uniform:
            return [(self.numbers, self.form)]
        return (([number], self.group.own_jobs[number].forms[self.candidate.form]) for number in self.numbers)


def as_new(sweeps: Sequence[Sweep]) -> list[Held]:
    return [Held(template, "", None, False, sweep.numbers) for template, sweep in enumerate(sweeps)]


class Grouping:
    def __init__(self, snapshots: Snapshots, caches: Mapping[str, Cache | None]) -> None:
        """A cluster with no cache lacks everything."""
        self._snapshots, self._caches = snapshots, caches
        self._missing: dict[int, list[int]] = {}

    def groups(self, sweep: Sweep, held: Held, observed_s: float | None = None) -> Iterator[Group]:
        """Jobs with inputs of their own are divided by which clusters lack least of them."""
        if sweep.uniform:
            yield Group(sweep, job := job_at(sweep, held.numbers[0]), held, observed_s, self._uploads(job))
            return
        groups: dict[Hashable, Group] = {}
        for number in held.numbers:
            uploads = self._uploads(job := job_at(sweep, number))
            order = sorted(set(uploads.values()))
            key = (shape_of(job), *map(order.index, uploads.values()))
            groups.setdefault(key, Group(sweep, job, held, observed_s, uploads)).own_jobs[number] = job
        for group in groups.values():
            yield structs.replace(group, held=structs.replace(held, numbers=list(group.own_jobs)))

    def _uploads(self, job: Job) -> dict[str, int]:
        """Empty where it makes no difference, so that jobs with unlike inputs are still matched once."""
        if len(self._caches) < 2:
            return {}
        used = self._snapshots.used_by(job)
        for number in used:
            if number not in self._missing:
                snapshot = self._snapshots.all[number]
                size = sum(file.size for file in snapshot.files)
                self._missing[number] = [
                    cache.missing_bytes(snapshot) if cache else size for cache in self._caches.values()
                ]
        totals = [sum(sizes) for sizes in zip(*(self._missing[number] for number in used), strict=True)]
        return dict(zip(self._caches, totals, strict=True)) if len(set(totals)) > 1 else {}


def refusals_of(held: Held, broker: Broker) -> Refusals:
    if not held.refusals and not held.pinned:
        return {}
    complaints, refusals = json.loads(held.refusals or "{}"), {}
    for target in broker.targets:
        if complaint := complaints.get(target.label) or complaints.get(target.cluster.name):
            refusals[target.label] = Rejection(Reason.REFUSED, f"refused it: {complaint}")
        elif held.pinned not in (None, target.cluster.name):
            refusals[target.label] = Rejection(
                Reason.CLUSTER, f"does not have its checkpoint, which is on {held.pinned}"
            )
    return refusals


def place_group(group: Group, broker: Broker) -> list[Member]:
    numbers = group.held.numbers

    members, start = [], 0
    for placement in broker.place_many(
        group.job, len(numbers), refusals_of(group.held, broker), group.uploads, group.packs, group.observed_s
    ):
        members.append(Member(group, numbers[start : start + placement.count], placement))
        start += placement.count
    return members
