"""The parcels that go to one cluster together: making them up, uploading them, then submitting them."""

import math
import os
import re
import time
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate
from typing import BinaryIO

from msgspec import Struct, structs

from jobferry.batch.base import Command, Refusal, Request
from jobferry.broker.packing import Layout
from jobferry.dispatch.following.polling import handle_of
from jobferry.dispatch.inputs.archive import Archive
from jobferry.dispatch.inputs.cache import Cache, require_stored
from jobferry.dispatch.inputs.snapshots import Snapshots
from jobferry.dispatch.inputs.staging import Staging
from jobferry.dispatch.placing.groups import Member
from jobferry.journal.parcels import Parcel
from jobferry.journal.submissions import Submission
from jobferry.model.cluster import Cluster
from jobferry.model.errors import ClusterError
from jobferry.model.job import Resources
from jobferry.model.replicas import Catalogue
from jobferry.model.sweep import fill
from jobferry.model.tokens import new_token
from jobferry.sites import spec
from jobferry.sites.site import Site, Survey, script

LARGEST_ARRAY = 1000
_SHORT_JOB_S = 120
_PARCEL_FOLDERS = ("tickets", "specs", "claims", "revoked", "cancel", "jobs", "logs", "pulses", "lanes")


class Load(Struct, eq=False):
    """A parcel with what goes into it. Each ticket is some jobs of one member."""

    parcel: Parcel
    tickets: list[Member]
    layout: Layout | None = None
    patience: int = 0


def label_for(members: Sequence[Member]) -> str:
    sweeps = {id(member.group.sweep): member.group.sweep for member in members}.values()
    names = [fill(sweep.job.name, sweep.parameters) for sweep in sweeps]
    shared = os.path.commonprefix(names)  # noqa: RUF071 - these are not paths
    return re.sub(r"[^A-Za-z0-9_-]+", "_", shared)[:40].strip("_-") or "job"


def largest_array(cluster: Cluster) -> int:
    return LARGEST_ARRAY if cluster.max_array is None else max(1, min(cluster.max_array, LARGEST_ARRAY))


def _resources_of(member: Member) -> Resources:
    """A script has only the time limit that it states: none is inferred from its CPU time."""
    return member.form.resources if member.form.script else member.candidate.resources


def one_by_one(member: Member) -> Iterator[Member]:
    return (Member(member.group, [number], member.placement) for number in member.numbers)


class Carrier:
    """Carries one submission's parcels to one cluster. It touches no journal."""

    _STAGING = Staging

    def __init__(
        self,
        site: Site,
        survey: Survey,
        submission: Submission,
        cache: Cache,
        snapshots: Snapshots,
        catalogue: Catalogue,
    ) -> None:
        self.site, self.cache, self.name = site, cache, site.name
        self._submission, self._snapshots = submission, snapshots
        self._staging = self._STAGING(cache, snapshots, catalogue, survey.cluster)
        self._folder = f"{survey.workdir}/{submission.token}"
        self._dialect = survey.cluster.flavour, survey.cluster.version
        self.largest_array = largest_array(survey.cluster)

    @property
    def sent_bytes(self) -> int | None:
        """None if no job with local inputs went this way."""
        return self.cache.sent_bytes if self.cache.used else None

    def arrays(self, members: list[Member]) -> Iterator[Load]:
        """Jobs that ask one queue for the same things share an array."""
        alike: dict[Hashable, list[Member]] = {}
        for member in members:
            candidate, wishes = member.candidate, member.form.wishes
            key = (candidate.target, candidate.resources, candidate.environments, wishes, member.form.requires)
            sweep = member.group.sweep
            for ticket in one_by_one(member):
                # A script names its files after its batch job, so it shares one only with its own array.
                own = (sweep.first, sweep.array_of(ticket.numbers[0])) if member.form.script else None
                alike.setdefault((key, own), []).append(ticket)
        for tickets in alike.values():
            size = 1 if tickets[0].form.wishes.notices else self.largest_array  # An array gets one mail for all.
            for start in range(0, len(tickets), size):
                array = tickets[start : start + size]
                yield Load(self._parcel(array, len(array), packed=False), array)

    def packs(self, member: Member, layout: Layout, patience: int) -> Iterator[Load]:
        """One parcel, unless its batch jobs are more than an array holds. Then the tickets are dealt out."""
        starts = accumulate(layout.chunks, initial=0)
        tickets = [
            Member(member.group, member.numbers[start : start + size], member.placement)
            for start, size in zip(starts, layout.chunks, strict=False)
        ]
        count = min(math.ceil(layout.batch_jobs / self.largest_array), len(tickets))
        for turn in range(count):
            batch_jobs = min(len(range(turn, layout.batch_jobs, count)), self.largest_array)
            yield Load(self._parcel([member], batch_jobs, packed=True), tickets[turn::count], layout, patience)

    def _parcel(self, members: list[Member], batch_jobs: int, packed: bool) -> Parcel:
        token, queue = new_token(), members[0].candidate.target.queue.name
        checkpoints = any(member.form.checkpoint for member in members)
        place = (self.site.name, queue, f"{self._folder}/{token}")
        return Parcel(0, self._submission.id, token, label_for(members), *place, batch_jobs, packed, checkpoints)

    def upload(self, shipment: list[Load]) -> None:
        """Raises ClusterError or ChangedInputError, and then none of the parcels will be used."""
        forms = {id(form): form for load in shipment for ticket in load.tickets for _, form in ticket.forms()}
        trees = self._staging.supply(forms.values())

        def write(stream: BinaryIO) -> None:
            archive = Archive(stream)
            self._staging.add_trees(archive, trees)
            for load in shipment:
                with archive.top_folder(load.parcel.token, _PARCEL_FOLDERS):
                    self._add_parcel(archive, load)
            archive.close()

        folders = [*([trees.folder] if trees.numbers else []), *(load.parcel.token for load in shipment)]
        require_stored(self.site.shell.upload(["jf_unpack", self._folder, *folders], write))
        self._staging.arrived(trees)

    def _add_parcel(self, archive: Archive, load: Load) -> None:
        first, layout = load.tickets[0], load.layout
        settings = spec.RunnerSettings(
            self.site.control.INDEX_VARIABLE if load.parcel.batch_jobs > 1 else None,
            prelude=self.site.control.RUNNER_PRELUDE,
            quick=self.site.embedded or (first.candidate.resources.walltime_s or _SHORT_JOB_S) < _SHORT_JOB_S,
            cache=self.cache.folder
            if any(ticket.form.inputs or ticket.form.checkpoint for ticket in load.tickets)
            else None,
        )
        if first.candidate.resources.task_count > 1:
            settings.allocation = self.site.control.ALLOCATION
        if layout:
            settings.shared_tickets, settings.lanes = len(load.tickets), layout.lanes
            settings.budget_s, settings.patience = layout.budget_s or 0, load.patience
        archive.file("runner.sh", script("runner.sh"))
        calls = script("script_calls.sh") if any(ticket.form.script for ticket in load.tickets) else ""
        archive.file("parcel.sh", spec.parcel_script(settings) + calls)
        if (own := first.form.script) and own.text is not None:
            archive.file(spec.SCRIPT_FILE, own.text)
        if setup := spec.setup_script(self.site.settings, first.candidate.environments, bool(own and own.login)):
            archive.file("setup.sh", setup)
        shared: dict[Hashable, str] = {}
        for number, ticket in enumerate(load.tickets):
            archive.file(f"specs/{number}", spec.folders_line(ticket.numbers) + "".join(self._spec(ticket, shared)))
            archive.file(f"tickets/{number}", b"")

    def _spec(self, ticket: Member, shared: dict[Hashable, str]) -> Iterator[str]:
        sweep, resources = ticket.group.sweep, _resources_of(ticket)
        if not sweep.uniform:
            for (number,), form in ticket.forms():
                yield spec.definitions(self._submission.id, form, resources, self._staging.steps(form))
                yield spec.job_line(number)
            return
        if (key := (ticket.group, ticket.candidate)) not in shared:
            template = sweep.job.forms[ticket.candidate.form]
            shared[key] = spec.definitions(self._submission.id, template, resources, self._staging.steps(ticket.form))
        yield shared[key]
        yield from map(spec.job_line, ticket.numbers, sweep.rows(ticket.numbers))

    def submit(self, shipment: list[Load]) -> None:
        """Sets each parcel's batch id, or its refusal and complaint."""
        control = self.site.control
        try:
            results = self.site.shell.run_all([self._submit_command(load) for load in shipment], patient=True)
        except ClusterError as error:
            for load in shipment:
                load.parcel.refusal, load.parcel.complaint = Refusal.UNCERTAIN, str(error)
            return
        for load, result in zip(shipment, results, strict=True):
            parcel = load.parcel
            parcel.batch_id = control.parse_receipt(result.stdout) if result.status == 0 else None
            if not parcel.batch_id:
                parcel.complaint = result.complaint if result.status != 0 else f"it gave no job id: {result.complaint}"
                unfinished = result.status is None
                parcel.refusal = Refusal.UNCERTAIN if unfinished else control.classify_refusal(parcel.complaint)

    def _submit_command(self, load: Load) -> Command:
        member, parcel = load.tickets[0], load.parcel
        wishes = member.form.wishes
        # As a delay, since the cluster's clock and time zone may differ from ours.
        delay_s = max(0, math.ceil(wishes.start_at - time.time())) if wishes.start_at else 0
        wishes = structs.replace(wishes, directives=(*self.site.settings.directives, *wishes.directives))
        resources = load.layout.resources if load.layout else _resources_of(member)
        request = Request(
            handle_of(parcel), parcel.queue, parcel.batch_jobs, resources, wishes, delay_s, *self._dialect
        )
        return ["jf_submit", parcel.folder, *self.site.control.submit_command(request, parcel.folder, self.site.access)]
