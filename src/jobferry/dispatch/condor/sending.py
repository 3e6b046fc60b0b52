"""Parcels whose jobs run in HTCondor's sandbox. Each gets there the part of the work folder that it needs."""

from collections.abc import Iterator
from shlex import join, quote

from msgspec import structs

from jobferry.batch.base import Command
from jobferry.batch.condor.submit import MEMBERS, SANDBOX_SCRIPT
from jobferry.describe.sweeps import job_at
from jobferry.dispatch.inputs.archive import Archive
from jobferry.dispatch.inputs.cache import Cache
from jobferry.dispatch.inputs.snapshots import Snapshots
from jobferry.dispatch.inputs.staging import Staging
from jobferry.dispatch.sending.shipment import Carrier, Load
from jobferry.model.cluster import Cluster
from jobferry.model.job import Input, Job
from jobferry.model.replicas import Catalogue
from jobferry.sites.site import script
from jobferry.sites.spec import Staged


class _SandboxStaging(Staging):
    """Notes which files the runner gives a job, so that those that it leaves unchanged need not travel back."""

    def __init__(self, cache: Cache, snapshots: Snapshots, catalogue: Catalogue, cluster: Cluster) -> None:
        super().__init__(cache, snapshots, catalogue, cluster)
        self.entries: dict[str, str] = {}  # Names in the parcel's entries/, by path on the access point.
        self.needed: dict[str, set[str]] = {}  # Those that each parcel needs, by its token.

    def _step(self, job: Job, entry: Input) -> Staged:
        return self._noted(super()._step(job, entry))

    def _noted(self, how: Staged) -> Staged:
        function, source = how.function, how.source
        if function == "jf_link":
            function, source = "jf_link_entry", self.entries.setdefault(source, str(len(self.entries)))
        fallbacks = tuple(map(self._noted, how.fallbacks))
        return structs.replace(
            how, function="jf_give", source=source, extra=(function, *how.extra), fallbacks=fallbacks
        )


class SandboxCarrier(Carrier):
    """Jobs are not packed: their records come back only at the end, and no marker could stop one of them."""

    _STAGING = _SandboxStaging
    _staging: _SandboxStaging

    def _add_parcel(self, archive: Archive, load: Load) -> None:
        super()._add_parcel(archive, load)
        archive.file(SANDBOX_SCRIPT, script("sandbox.sh"))
        self._staging.needed[load.parcel.token] = set()
        lines = []
        for index, ticket in enumerate(load.tickets):
            [number] = ticket.numbers
            job = job_at(ticket.group.sweep, number).forms[ticket.candidate.form]
            archive.folder(f"jobs/{number}")
            archive.file(f"outputs/{index}", "".join(_outputs(job)))
            parcel = f"{self._submission.token}/{load.parcel.token}"
            paths = [f"{parcel}/{folder}/{index}" for folder in ("tickets", "specs", "outputs")]
            lines.append(f"{number} {','.join(dict.fromkeys([*paths, *self._inputs(job, load.parcel.token)]))}\n")
        archive.file(MEMBERS, "".join(lines))

    def _inputs(self, job: Job, token: str) -> Iterator[str]:
        """Paths from the work folder. They hold none of the user's text, which HTCondor could misread."""
        for how in (way for step in self._staging.steps(job).values() for way in (step, *step.fallbacks)):
            function = how.extra[0]
            if function in ("jf_copy_file", "jf_link_file"):
                yield f"{self.cache.folder.rpartition('/')[2]}/{how.source}"
            elif function == "jf_copy_tree":
                yield f"{self._submission.token}/{how.source}"
            elif function == "jf_link_entry":
                self._staging.needed[token].add(how.source)
                yield f"{self._submission.token}/{token}/entries/{how.source}"

    def _submit_command(self, load: Load) -> Command:
        needed = self._staging.needed[load.parcel.token]
        pairs = (word for path, name in self._staging.entries.items() if name in needed for word in (name, path))
        return ["jf_with_entries", load.parcel.folder, *pairs, "--", *super()._submit_command(load)]


def _outputs(job: Job) -> Iterator[str]:
    """sh text that sets aside the job's declared outputs."""
    for output in job.outputs or ():
        if output.pattern:
            yield join(["jf_secure_matches", output.name, output.name.replace("**/", "*")]) + "\n"
        elif output.name != ".":
            yield f"jf_secure {quote('./' + output.name)}\n"
