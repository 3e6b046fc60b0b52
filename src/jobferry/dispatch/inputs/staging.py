"""How each input reaches a job's folder on one cluster."""

import os
from collections.abc import Iterable

from msgspec import Struct, structs

from jobferry.dispatch.inputs.archive import Archive
from jobferry.dispatch.inputs.cache import SMALLEST_LINKED_BYTES, Cache
from jobferry.dispatch.inputs.snapshots import File, Snapshots, is_program
from jobferry.model.cluster import Cluster
from jobferry.model.job import Input, Job, Source
from jobferry.model.replicas import Catalogue, Replica, replicas_for
from jobferry.model.tokens import new_token
from jobferry.sites.spec import Staged


class Trees(Struct):
    """Folder inputs, by snapshot, that are to be laid out on the cluster as links into its cache."""

    folder: str
    numbers: list[int]


class Staging:
    def __init__(self, cache: Cache, snapshots: Snapshots, catalogue: Catalogue, cluster: Cluster) -> None:
        self._cache, self._snapshots, self._catalogue, self._cluster = cache, snapshots, catalogue, cluster
        self._trees: dict[int, str] = {}
        self._arrived: set[int] = set()

    def supply(self, jobs: Iterable[Job]) -> Trees:
        """Fills the cache, and returns the trees that the cluster does not have yet."""
        used = sorted({number for job in jobs for number in self._snapshots.used_by(job)})
        self._cache.supply([self._snapshots.all[number] for number in used])
        new = [number for number in used if self._snapshots.all[number].folders and number not in self._arrived]
        trees = Trees(f"trees-{new_token()}", new)
        self._trees |= {number: f"{trees.folder}/{number}" for number in new}
        return trees

    def arrived(self, trees: Trees) -> None:
        self._arrived.update(trees.numbers)

    def add_trees(self, archive: Archive, trees: Trees) -> None:
        if not trees.numbers:
            return
        with archive.top_folder(trees.folder):
            for number in trees.numbers:
                snapshot = self._snapshots.all[number]
                for path in snapshot.folders:
                    archive.folder(f"{number}/copy/{os.fsdecode(path)}")
                for position, bundle in enumerate(snapshot.bundles):
                    archive.link(f"{number}/unpack/{position}", self._path_of(bundle))
                for file in snapshot.loose:
                    side = "link" if file.size >= SMALLEST_LINKED_BYTES else "copy"
                    archive.link(f"{number}/{side}/{os.fsdecode(file.path)}", self._path_of(file))

    def _path_of(self, file: File) -> str:
        return f"{self._cache.folder}/{self._cache.entries[file.key]}"

    def steps(self, job: Job) -> dict[str, Staged]:
        return {entry.name: self._step(job, entry) for entry in job.inputs}

    def _step(self, job: Job, entry: Input) -> Staged:
        if entry.source is Source.LOCAL:
            return self._local_step(job, entry)
        replicas = [Replica(entry.location)]
        if entry.source is Source.CATALOGUE:
            replicas = replicas_for(self._catalogue, entry.location, self._cluster)
        chmod = "u+x" if is_program(job, entry) else None
        first, *others = (
            Staged("jf_link", replica.location)
            if replica.cluster
            else Staged("jf_download", replica.location, chmod=chmod)
            for replica in replicas
        )
        return structs.replace(first, fallbacks=tuple(others))

    def _local_step(self, job: Job, entry: Input) -> Staged:
        snapshot = self._snapshots.all[number := self._snapshots.number_of(job, entry)]
        if snapshot.folders:
            return Staged("jf_copy_tree", self._trees[number], (str(len(snapshot.cached)),), is_folder=True)
        [file] = snapshot.files
        source = self._cache.entries[file.key]
        if file.size < SMALLEST_LINKED_BYTES:
            return Staged("jf_copy_file", source)
        # An input that is also an output is meant to be changed.
        if any(output.name == entry.name for output in job.outputs or ()):
            return Staged("jf_copy_file", source, chmod="u+w")
        return Staged("jf_link_file", source)
