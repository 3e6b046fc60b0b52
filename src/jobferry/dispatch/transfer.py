"""Bringing results from one cluster: one listing, and then one tar stream. It touches no journal."""

import io
import os
import tarfile
from collections.abc import Callable, Sequence
from typing import IO, BinaryIO

from msgspec import Struct

from jobferry.batch.base import Command
from jobferry.dispatch import outputs
from jobferry.dispatch.destination import Destination
from jobferry.dispatch.outputs import Listing, parse_listings
from jobferry.dispatch.snapshots import Snapshots
from jobferry.journal.jobs import JobRecord
from jobferry.journal.parcels import Parcel
from jobferry.model.errors import ClusterError
from jobferry.model.job import Job
from jobferry.model.patterns import covers, within
from jobferry.model.states import State
from jobferry.sites.site import Site

_DIAGNOSIS = ("id", "state", "cause", "exit_code", "cluster", "queue", "host", "runtime_s", "attempt")


class Choice(Struct, frozen=True):
    """What the user asked for."""

    only: Sequence[str] = ()
    everything: bool = False

    def selects(self, name: str) -> bool:
        return not self.only or any(covers(only if "/" in only else f"**/{only}", name) for only in self.only)


class Delivery(Struct, eq=False):
    """One job's results on their way. `problem` is set if they did not all arrive."""

    record: JobRecord
    job: Job
    parcel: Parcel
    snapshots: Snapshots
    destination: Destination
    problem: str | None = None

    @property
    def succeeded(self) -> bool:
        return self.record.state == State.SUCCEEDED

    def results_in(self, work: Listing, choice: Choice) -> list[str]:
        names = outputs.results_in(work, self.job, self.snapshots, self.succeeded, choice.everything)
        if self.succeeded and (lost := outputs.lost_output(names, self.job)):
            self.problem = f"its output {lost} is no longer on {self.record.cluster}"
        return names

    def name_for(self, stream: str, names: list[str]) -> str | None:
        """A file that the job itself called stdout keeps its name."""
        if getattr(self.job.streams, stream) == stream:
            return None
        return f"jobferry.{stream}" if outputs.has(names, stream) else stream

    def begin(self, choice: Choice) -> None:
        self.destination.drop_earlier_attempts()
        if self.job.log_folder and choice.selects(name := f"{self.job.log_folder}/diag"):
            facts = ((fact, getattr(self.record, fact)) for fact in _DIAGNOSIS)
            self.write(
                name, io.BytesIO("".join(f"{fact}={value}\n" for fact, value in facts if value is not None).encode())
            )

    def write(self, name: str, content: IO[bytes] | None, executable: bool = False) -> bytes | None:
        """One file that cannot be written does not stop the others. With no content, it is a folder."""
        try:
            if content:
                return self.destination.write(name, content, executable)
            self.destination.make_folder(name)
        except TimeoutError:
            raise
        except RecursionError:
            self.problem = f"{name[:40]}... is nested too deeply to be written"
        except OSError as error:
            self.problem = f"cannot write {self.destination.folder}/{name}: {error.strerror}"
        return None


class Transfer:
    """Only files that were asked for are written, under names chosen here."""

    def __init__(
        self, site: Site, choice: Choice, tell: Callable[[str], None], on_bytes: Callable[[int], None]
    ) -> None:
        self._site, self._choice, self._tell, self._on_bytes = site, choice, tell, on_bytes
        self._wanted: dict[str, list[tuple[Delivery, str]]] = {}  # By path on the cluster, with no leading "/".
        self._arrived: dict[str, bytes] = {}

    def run(self, deliveries: list[Delivery]) -> None:
        listed = self._list(deliveries)
        self._follow_links(listed)
        for delivery, (home, work) in listed.items():
            delivery.begin(self._choice)
            self._choose(delivery, home, work)
        if self._wanted:
            self._site.shell.download(["jf_pack", *self._wanted], self._unpack).output()

    def _outputs_of(self, commands: Sequence[Command]) -> list[str]:
        return [result.output() for result in self._site.shell.run_all(commands, patient=True)] if commands else []

    def _list(self, deliveries: list[Delivery]) -> dict[Delivery, tuple[Listing, Listing]]:
        """Each job's own folder, and the one it ran in."""
        roots: dict[str, list[str]] = {}
        for delivery in deliveries:
            roots.setdefault(delivery.parcel.folder, []).append(f"jobs/{delivery.record.number}")
        in_place = [delivery for delivery in deliveries if delivery.job.chdir]
        staged = {delivery.parcel.folder for delivery in deliveries if delivery.job.inputs}
        commands = [["jf_list", folder, "complete" * (folder in staged), *names] for folder, names in roots.items()]
        commands += [["jf_list", _work_folder(d), "", *outputs.roots_in_place(d.job)] for d in in_place]
        answers = iter(self._outputs_of(commands))
        homes = {folder: parse_listings(next(answers), depth=2) for folder in roots}
        places = {delivery: parse_listings(next(answers), depth=0).get("", Listing()) for delivery in in_place}
        listed = {}
        for delivery in deliveries:
            if home := homes[delivery.parcel.folder].get(f"jobs/{delivery.record.number}"):
                listed[delivery] = home, places[delivery] if delivery.job.chdir else home.below("work")
            else:
                delivery.problem = f"its folder on {self._site.name} is gone"
        return listed

    def _follow_links(self, listed: dict[Delivery, tuple[Listing, Listing]]) -> None:
        wanted = []
        for delivery, (home, work) in listed.items():
            if not home.linked_folders and not work.linked_folders:
                continue
            if roots := outputs.links_to_follow(work, delivery.job, delivery.succeeded):
                wanted.append((work, _work_folder(delivery), roots))
            if home.below("listed").linked_folders:
                wanted.append((home, _home_folder(delivery), ["listed"]))
            given = {delivery.job.checkpoint, *(entry.name for entry in delivery.job.inputs)}
            for link in work.linked_folders if outputs.takes_everything(delivery.job) else ():
                if link not in given and not any(within(link, root) for root in roots):
                    self._tell(f"{link} is a link to a folder; it is fetched only if it is a declared output.")
        commands = [["jf_list_through_links", folder, *(f"./{root}" for root in roots)] for _, folder, roots in wanted]
        for (listing, _, _), answer in zip(wanted, self._outputs_of(commands), strict=True):
            listing.files = list(
                dict.fromkeys(listing.files + parse_listings(answer, depth=0).get("", Listing()).files)
            )

    def _choose(self, delivery: Delivery, home: Listing, work: Listing) -> None:
        folder, work_folder = _home_folder(delivery), _work_folder(delivery)
        names = delivery.results_in(work, self._choice)
        sources = {name: f"{work_folder}/{name}" for name in names}
        for path in home.files:
            if path.startswith("listed/"):
                sources[path.removeprefix("listed/")] = f"{folder}/{path}"
            elif path in ("stdout", "stderr") and (name := delivery.name_for(path, names)):
                sources[name] = f"{folder}/{path}"
        if delivery.job.log_folder and not delivery.parcel.packed:
            sources[f"{delivery.job.log_folder}/errors"] = f"{delivery.parcel.folder}/logs/{delivery.record.ticket}"
        for name, source in sources.items():
            if not self._choice.selects(name):
                continue
            if source.removeprefix(f"{folder}/") in home.empty:
                delivery.write(name, io.BytesIO())
            else:
                self._wanted.setdefault(os.path.normpath(source).lstrip("/"), []).append((delivery, name))

    def _unpack(self, stream: BinaryIO) -> None:
        try:
            with tarfile.open(fileobj=stream, mode="r|") as archive:
                for member in archive:
                    self._take(archive, member)
                    self._on_bytes(member.size)
        except (tarfile.TarError, ValueError, LookupError, RecursionError, MemoryError) as error:  # Damaged headers.
            raise ClusterError(f"the download broke off: {error}") from None

    def _take(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        executable = bool(member.mode & 0o100)
        # tar sends a file that has several names once.
        copy = self._arrived.get(member.linkname) if member.islnk() else None
        content = archive.extractfile(member) if member.isreg() else None
        for delivery, name in self._wanted.get(member.name, ()):
            if member.isdir():
                delivery.write(name, None)
            elif copy:
                with open(copy, "rb") as file:  # noqa: PTH123 - bytes
                    delivery.write(name, file, executable)
            elif content:
                copy, content = delivery.write(name, content, executable), None
                if copy:
                    self._arrived[member.name] = copy
            else:
                delivery.problem = delivery.problem or f"{name} did not arrive"


def _home_folder(delivery: Delivery) -> str:
    return f"{delivery.parcel.folder}/jobs/{delivery.record.number}"


def _work_folder(delivery: Delivery) -> str:
    return delivery.job.chdir or f"{_home_folder(delivery)}/work"
