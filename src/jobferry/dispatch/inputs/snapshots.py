"""What a submission's local inputs held. Each file is known by its digest."""

import os
from collections.abc import Iterable
from functools import cached_property

import msgspec
from msgspec import Struct

from jobferry.model.job import Input, Job, Source


class File(Struct, frozen=True, array_like=True, gc=False):
    path: bytes  # Inside the input; empty where the input is this file.
    size: int
    executable: bool
    digest: str  # Its own, or that of its bundle.
    offset: int | None = None  # Of its content in that bundle.

    @property
    def key(self) -> str:
        """Its name in a cluster's cache."""
        return self.digest + "x" * self.executable


class Snapshot(Struct, frozen=True, dict=True):
    location: bytes
    excludes: tuple[str, ...]
    program: bool  # It is to be executable, whatever its mode here.
    folders: list[bytes]  # Empty for a single file; else starts with b"", the input itself.
    files: list[File]
    bundles: list[File] = []  # Tar files that hold the smallest files of a large folder.
    forerunners: dict[str, str] = {}  # For a bundle's digest, that of the one that it replaces.

    @cached_property
    def loose(self) -> list[File]:
        return [file for file in self.files if file.offset is None]

    @property
    def cached(self) -> list[File]:
        """What a cluster's cache holds of it."""
        return [*self.bundles, *self.loose]

    def path_of(self, file: File) -> bytes:
        return os.path.join(self.location, file.path) if file.path else self.location  # noqa: PTH118 - bytes


def is_program(job: Job, entry: Input) -> bool:
    return entry.executable or entry.name == job.command[0]


def identity_of(job: Job, entry: Input) -> tuple[bytes, tuple[str, ...], bool]:
    return os.fsencode(entry.location), job.excludes, is_program(job, entry)


class Snapshots:
    """Those of one submission."""

    def __init__(self, snapshots: list[Snapshot]) -> None:
        self.all = snapshots
        self._numbers = {(each.location, each.excludes, each.program): n for n, each in enumerate(snapshots)}

    @classmethod
    def decode(cls, stored: Iterable[bytes]) -> "Snapshots":
        return cls([msgspec.msgpack.decode(body, type=Snapshot) for body in stored])

    def encode(self) -> list[bytes]:
        return [msgspec.msgpack.encode(snapshot) for snapshot in self.all]

    def number_of(self, job: Job, entry: Input) -> int:
        return self._numbers[identity_of(job, entry)]

    def used_by(self, job: Job) -> list[int]:
        return [self.number_of(job, entry) for entry in job.inputs if entry.source is Source.LOCAL]
