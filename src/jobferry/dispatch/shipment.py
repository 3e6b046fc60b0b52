"""The parcels that go to one cluster together: uploading them, then submitting them."""

import math
import os
import re
import time
from collections.abc import Hashable, Iterator
from typing import BinaryIO

from msgspec import Struct, structs

from jobferry.batch.base import Command, Refusal, Request
from jobferry.broker.candidate import Candidate
from jobferry.broker.placing import Placement
from jobferry.dispatch.archive import Archive
from jobferry.dispatch.freezing import Snapshots
from jobferry.dispatch.polling import handle_of
from jobferry.journal.jobs import JobRecord
from jobferry.journal.parcels import Parcel
from jobferry.journal.submissions import Submission
from jobferry.model.errors import ClusterError
from jobferry.model.job import Input, Job, Source
from jobferry.model.replicas import Catalogue, nearest_replica
from jobferry.sites import spec
from jobferry.sites.site import Site, Survey, script
from jobferry.sites.spec import Staged

LARGEST_ARRAY = 1000


def new_token() -> str:
    return os.urandom(8).hex()


class Member(Struct, eq=False):
    """A job with its place."""

    record: JobRecord
    job: Job
    placement: Placement
    candidate: Candidate

    @property
    def form(self) -> Job:
        return self.job.forms[self.candidate.form]


class Packed(Struct, eq=False):
    parcel: Parcel
    members: list[Member]


class UnpackError(ClusterError):
    """The cluster answered, but could not store the files."""


class Carrier:
    """Carries one submission's parcels to one cluster, and each input only once. It touches no journal."""

    def __init__(
        self, site: Site, survey: Survey, submission: Submission, snapshots: Snapshots, catalogue: Catalogue
    ) -> None:
        self.site = site
        self.sent_bytes = 0
        self._cluster, self._submission = survey.cluster, submission
        self._snapshots, self._catalogue = snapshots, catalogue
        self._folder = f"{survey.workdir}/{submission.token}"
        self._uploaded: dict[int, str] = {}

    def pack(self, members: list[Member]) -> Iterator[Packed]:
        """Jobs that ask one queue for the same things share an array."""
        groups: dict[Hashable, list[Member]] = {}
        for member in members:
            candidate, wishes = member.candidate, member.form.wishes
            alone = member.record.number if wishes.notices else None  # An array gets one mail for all.
            key = (candidate.target, candidate.resources, candidate.environments, wishes, alone)
            groups.setdefault(key, []).append(member)
        most = self._cluster.max_array
        size = LARGEST_ARRAY if most is None else max(1, min(most, LARGEST_ARRAY))
        for group in groups.values():
            for start in range(0, len(group), size):
                yield Packed(self._parcel(group[start : start + size]), group[start : start + size])

    def _parcel(self, members: list[Member]) -> Parcel:
        token = new_token()
        name = os.path.commonprefix([member.record.name for member in members])  # noqa: RUF071 - these are not paths
        label = re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:40].strip("_-") or "job"
        queue = members[0].candidate.target.queue.name
        return Parcel(
            0, self._submission.id, token, label, self.site.name, queue, f"{self._folder}/{token}", len(members)
        )

    def upload(self, shipment: list[Packed]) -> None:
        """Raises ClusterError or ChangedInputError, and then nothing that was sent will be used."""
        used = {number for packed in shipment for m in packed.members for number in self._snapshots.used_by(m.form)}
        new, inputs_folder = sorted(used - self._uploaded.keys()), f"inputs-{new_token()}"
        places = self._uploaded | {number: f"{inputs_folder}/{number}" for number in new}

        def write(stream: BinaryIO) -> None:
            archive = Archive(stream)
            if new:
                archive.add_inputs(inputs_folder, self._snapshots, new)
            for packed in shipment:
                specs = [self._spec(member, places) for member in packed.members]
                archive.add_parcel(packed.parcel.token, self._scripts(packed), specs)
            archive.close()

        folders = [*([inputs_folder] if new else []), *(packed.parcel.token for packed in shipment)]
        result = self.site.shell.upload(["jf_unpack", self._folder, *folders], write)
        if result.status is None:
            raise ClusterError(f"the upload broke off: {result.complaint}")
        if result.status:
            raise UnpackError(f"cannot write to its work folder: {result.complaint[:300]}")
        self._uploaded = places
        self.sent_bytes += sum(self._snapshots.all[number].size for number in new)

    def _scripts(self, packed: Packed) -> dict[str, str]:
        candidate = packed.members[0].candidate
        index_variable = self.site.control.INDEX_VARIABLE if packed.parcel.tickets > 1 else None
        has_inputs = any(member.form.inputs for member in packed.members)
        scripts = {
            "runner.sh": script("runner.sh"),
            "parcel.sh": spec.parcel_script(
                index_variable, self.site.embedded, candidate.resources.walltime_s, has_inputs
            ),
        }
        setup = spec.setup_script(self.site.settings, candidate.environments)
        return scripts | {"setup.sh": setup} if setup else scripts

    def _spec(self, member: Member, places: dict[int, str]) -> str:
        staged = {entry.name: self._staged(member.form, entry, places) for entry in member.form.inputs}
        return spec.job_spec(self._submission.id, member.record.number, member.form, member.candidate.resources, staged)

    def _staged(self, job: Job, entry: Input, places: dict[int, str]) -> Staged:
        if entry.source is Source.LOCAL:
            number = self._snapshots.number_of(job, entry)
            if (snapshot := self._snapshots.all[number]).folders:
                return Staged("jf_copy_folder", places[number], (str(len(snapshot.files)),))
            return Staged("jf_copy_file", places[number])
        if entry.source is Source.CATALOGUE and (
            replica := nearest_replica(self._catalogue, entry.location, self._cluster)
        ):
            return Staged("jf_link" if replica.cluster else "jf_download", replica.location)
        return Staged("jf_download", entry.location)

    def submit(self, shipment: list[Packed]) -> None:
        """Sets each parcel's batch id, or its refusal and complaint."""
        control = self.site.control
        commands = [self._submit_command(packed) for packed in shipment]
        try:
            results = self.site.shell.run_all(commands, patient=True)
        except ClusterError as error:
            for packed in shipment:
                packed.parcel.refusal, packed.parcel.complaint = Refusal.UNCERTAIN, str(error)
            return
        for packed, result in zip(shipment, results, strict=True):
            parcel = packed.parcel
            parcel.batch_id = control.parse_receipt(result.stdout) if result.status == 0 else None
            if not parcel.batch_id:
                parcel.complaint = result.complaint
                parcel.refusal = control.classify_refusal(parcel.complaint) if result.status else Refusal.UNCERTAIN

    def _submit_command(self, packed: Packed) -> Command:
        member, parcel = packed.members[0], packed.parcel
        wishes = member.form.wishes
        # As a delay, since the cluster's clock and time zone may differ from ours.
        delay_s = max(0, math.ceil(wishes.start_at - time.time())) if wishes.start_at else 0
        wishes = structs.replace(wishes, directives=(*self.site.settings.directives, *wishes.directives))
        request = Request(handle_of(parcel), parcel.queue, parcel.tickets, member.candidate.resources, wishes, delay_s)
        return ["jf_submit", parcel.folder, *self.site.control.submit_command(request, parcel.folder, self.site.access)]
