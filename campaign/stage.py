"""Two Slurm clusters behind sshd, with a small disk for each and one for the user."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from campaign.relay import Relay
from testbed.slurm import SlurmBed

CLUSTERS = ("north", "south")
HERE = "here"
CPUS = 8
_DISK_SIZE = "192m"
# A controller that is down is then given up on in seconds.
_SLURM_SETTINGS = "MessageTimeout=4"


class Disk:
    """A tmpfs. The campaign has a mount namespace of its own, so nobody else sees it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={_DISK_SIZE}", "campaign", path], check=True)

    @contextlib.contextmanager
    def full(self, spare_bytes: int = 0) -> Iterator[None]:
        ballast = self.path / "ballast"
        with ballast.open("wb", buffering=0) as file:
            with contextlib.suppress(OSError):
                while file.write(bytes(2**20)):
                    pass
            file.truncate(max(0, file.tell() - spare_bytes))
        try:
            yield
        finally:
            ballast.unlink()

    def wipe(self) -> None:
        for name in os.listdir(self.path):  # noqa: PTH208
            shutil.rmtree(self.path / name, ignore_errors=True)

    def unmount(self) -> None:
        subprocess.run(["umount", "--lazy", self.path], check=True)


class Stage:
    def __init__(self, resources: contextlib.ExitStack) -> None:
        self.bed = resources.enter_context(SlurmBed())
        self.bed.start(**{name: {"cpus": CPUS, "extra": _SLURM_SETTINGS} for name in CLUSTERS})
        self.clusters = self.bed.clusters
        self.relays = {name: Relay(cluster.ssh_port) for name, cluster in self.clusters.items()}
        self.disks = {name: Disk(self.bed.top / f"disk-{name}") for name in (*CLUSTERS, HERE)}
        for relay in self.relays.values():
            resources.callback(relay.close)
        for disk in self.disks.values():
            resources.callback(disk.unmount)

    def workdir(self, cluster: str) -> Path:
        return self.disks[cluster].path / "work"

    def settings(self, cluster: str) -> dict:
        """For clusters.toml."""
        return {
            "system": "slurm",
            "ssh": cluster,
            "ssh_options": self.clusters[cluster].options_by_way_of(self.relays[cluster].port),
            "workdir": str(self.workdir(cluster)),
            "grace": 4,
        }

    def batch_jobs(self) -> list[str]:
        """Those of jobferry that Slurm has queued or running."""
        listings = (cluster.run("squeue", "-h", "-o", f"{name}:%i:%T:%j") for name, cluster in self.clusters.items())
        return [line for listing in listings for line in listing.split() if ".jf-" in line]

    def reset(self) -> None:
        for cluster in self.clusters.values():
            cluster.cancel_all()
        for disk in self.disks.values():
            disk.wipe()
