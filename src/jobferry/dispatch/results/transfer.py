"""Bringing results from one cluster: one listing, and then one tar stream. It touches no journal."""

import os
import tarfile
from collections.abc import Callable
from typing import BinaryIO

from jobferry.batch.base import Command, Result
from jobferry.dispatch.results import outputs
from jobferry.dispatch.results.delivery import Choice, Delivery
from jobferry.dispatch.results.outputs import Listing, parse_listings
from jobferry.dispatch.results.unpacking import Packed, members
from jobferry.model.patterns import within
from jobferry.sites.site import Site


class Transfer:
    """Only files that were asked for are written, under names chosen here."""

    def __init__(
        self, site: Site, choice: Choice, tell: Callable[[str], None], on_bytes: Callable[[int], None]
    ) -> None:
        self._site, self._choice, self._tell, self._on_bytes = site, choice, tell, on_bytes
        self._wanted: dict[bytes, list[tuple[Delivery, str]]] = {}  # By name in the archive.
        self._empty: dict[Delivery, list[str]] = {}  # Those need not be sent.
        self._arrived: dict[bytes, tuple[Delivery, bytes | None]] = {}  # Where each is here.

    def run(self, deliveries: list[Delivery]) -> None:
        listed = self._list(deliveries)
        self._follow_links(listed)
        # Short names need no second header.
        places = {os.path.normpath(path) for d in listed for path in (d.parcel.folder, d.job.chdir) if path}
        top = os.path.commonpath(list(places or ["/"]))
        for delivery, (home, work) in listed.items():
            delivery.begin(self._choice)
            self._choose(delivery, home, work, top.rstrip("/"))
        try:
            if self._wanted:
                self._download(top)
        finally:
            for delivery in listed:
                self._settle(delivery)

    def _download(self, top: str) -> None:
        names = b"".join(name.replace(b"\\", b"\\\\") + b"\\0000" for name in self._wanted)
        self._site.shell.download(["jf_pack", top, os.fsdecode(names)], self._unpack).output()
        for delivery, name in (pair for pairs in self._wanted.values() for pair in pairs):
            delivery.did_not_get(name)

    def _list(self, deliveries: list[Delivery], singly: bool = False) -> dict[Delivery, tuple[Listing, Listing]]:
        """Each job's own folder, and the one it ran in. If a parcel's cannot all be read, its jobs are asked singly."""
        groups: dict[Delivery | str, list[Delivery]] = {}
        for delivery in deliveries:
            groups.setdefault(delivery if singly else delivery.parcel.folder, []).append(delivery)
        in_place = [delivery for delivery in deliveries if delivery.job.chdir]
        commands = [*map(_listing_of_homes, groups.values())]
        commands += [["jf_list", _work_folder(d), "", *outputs.roots_in_place(d.job)] for d in in_place]
        answers = self._site.shell.run_all(commands, patient=True)
        places = dict(zip(in_place, answers[len(groups) :], strict=True))
        listed, doubtful = {}, []
        for group, answer in zip(groups.values(), answers, strict=False):
            if answer.status and len(group) > 1:
                doubtful += group
                continue
            homes = _listings_in(answer, group[0], depth=2)
            for delivery in group:
                if not (home := homes.get(f"jobs/{delivery.record.number}")):
                    delivery.problem = delivery.problem or f"its folder on {self._site.name} is gone"
                elif delivery.job.chdir:
                    listed[delivery] = home, _listings_in(places[delivery], delivery, depth=0).get("", Listing())
                else:
                    listed[delivery] = home, home.below("work")
        return listed | self._list(doubtful, singly=True) if doubtful else listed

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
        if not wanted:
            return
        commands = [["jf_list_through_links", folder, *(f"./{root}" for root in roots)] for _, folder, roots in wanted]
        for (listing, _, _), answer in zip(wanted, self._site.shell.run_all(commands, patient=True), strict=True):
            behind_links = parse_listings(answer.output(), depth=0).get("", Listing())
            listing.files = list(dict.fromkeys(listing.files + behind_links.files))

    def _choose(self, delivery: Delivery, home: Listing, work: Listing, top: str) -> None:
        parcel, folder, work_folder = (
            f".{os.path.normpath(path).rstrip('/').removeprefix(top)}"
            for path in (delivery.parcel.folder, _home_folder(delivery), _work_folder(delivery))
        )
        names = delivery.results_in(work, self._choice)
        sources = {name: f"{work_folder}/{name}" for name in names}
        for path in home.files:
            if path.startswith("listed/"):
                sources[path.removeprefix("listed/")] = f"{folder}/{path}"
            elif path in ("stdout", "stderr") and (name := delivery.name_for(path, names)):
                sources[name] = f"{folder}/{path}"
        if delivery.job.log_folder and not delivery.parcel.packed:
            sources[f"{delivery.job.log_folder}/errors"] = f"{parcel}/logs/{delivery.record.ticket}"
        for name, source in sources.items():
            if not self._choice.selects(name):
                continue
            if source.removeprefix(f"{folder}/") in home.empty:
                self._empty.setdefault(delivery, []).append(name)
            else:
                self._wanted.setdefault(os.fsencode(source), []).append((delivery, name))

    def _unpack(self, stream: BinaryIO) -> None:
        current = None
        for member in members(stream):
            for delivery, name in self._wanted.pop(member.name, ()):
                if current and current is not delivery:
                    self._settle(current)
                current = delivery
                self._take(member, delivery, name)
            self._on_bytes(member.size)

    def _settle(self, delivery: Delivery) -> None:
        for name in self._empty.pop(delivery, ()):
            delivery.write(name, b"")
        delivery.settle()

    def _take(self, member: Packed, delivery: Delivery, name: str) -> None:
        # tar sends a file that has several names once.
        is_link = member.kind == tarfile.LNKTYPE
        if member.kind == tarfile.DIRTYPE:
            delivery.write(name, None)
        elif copy := self._arrived.get(member.target if is_link else member.name):
            self._copy(*copy, delivery, name, member.executable)
        elif member.kind == tarfile.REGTYPE:
            self._arrived[member.name] = delivery, delivery.write(name, member.content, member.executable)
        else:
            delivery.did_not_get(name)

    def _copy(self, first: Delivery, source: bytes | None, delivery: Delivery, name: str, executable: bool) -> None:
        first.settle()
        if source and source in first.destination.known:
            with open(source, "rb") as file:  # noqa: PTH123 - bytes
                delivery.write(name, file, executable)
        else:
            delivery.did_not_get(name)


def _listing_of_homes(deliveries: list[Delivery]) -> Command:
    """They are of one parcel."""
    stamp = "complete" if any(delivery.job.inputs for delivery in deliveries) else ""
    return ["jf_list", deliveries[0].parcel.folder, stamp, *(f"jobs/{each.record.number}" for each in deliveries)]


def _listings_in(answer: Result, delivery: Delivery, depth: int) -> dict[str, Listing]:
    """What could be read comes all the same."""
    if answer.status:
        delivery.problem = f"some of its files cannot be listed: {answer.complaint[:300]}"
    return parse_listings(answer.stdout if answer.status else answer.output(), depth)


def _home_folder(delivery: Delivery) -> str:
    return f"{delivery.parcel.folder}/jobs/{delivery.record.number}"


def _work_folder(delivery: Delivery) -> str:
    return delivery.job.chdir or f"{_home_folder(delivery)}/work"
