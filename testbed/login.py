"""A further login node for a Slurm cluster, with an sshd that is set up as some site has it."""

import shutil

from testbed.daemons import SEARCH_PATH, free_port, until
from testbed.private import PRIVATE_MOUNTS, PrivateServer
from testbed.slurm import SlurmCluster


class LoginNode(PrivateServer):
    """`settings` are lines for sshd_config. `mounts` is sh text that changes what this node alone sees."""

    def __init__(self, cluster: SlurmCluster, settings: str = "", mounts: str = "") -> None:
        super().__init__()
        self._port = free_port()
        self._settings = f"ListenAddress 127.0.0.1:{self._port}\n{settings}\n{cluster.sshd_settings()}"
        self._mounts = mounts
        self.ssh_options = cluster.options_by_way_of(self._port)

    def _start(self) -> None:
        (self.folder / "sshd_config").write_text(self._settings)
        command = [shutil.which("sshd", path=SEARCH_PATH), "-D", "-e", "-f", self.folder / "sshd_config"]
        if self._mounts:
            command = [*PRIVATE_MOUNTS, "sh", "-ec", f'{self._mounts}\nexec "$@"', "sh", *command]
        self.daemons.start("env", *command)
        until(lambda: "Server listening" in self.log, f"sshd; see {self.folder}")

    @property
    def log(self) -> str:
        return (self.folder / "env.log").read_text()

    @property
    def logins(self) -> int:
        return self.log.count("Accepted ")
