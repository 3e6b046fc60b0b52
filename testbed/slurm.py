"""Private Slurm clusters, each behind its own sshd. They need no root, and many can run side by side."""

import contextlib
import getpass
import os
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from testbed.daemons import SEARCH_PATH, Daemons, free_port, listening, until

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "sshd", "ssh", "ps")
ACCOUNTING_PROGRAMS = ("slurmdbd", "mariadbd", "mariadb-install-db")
USER = getpass.getuser()


class SlurmCluster:
    """One node, with the partition `main`. `extra` adds lines to slurm.conf."""

    def __init__(
        self,
        top: Path,
        name: str,
        cpus: int = 4,
        gpus: int = 0,
        extra: str = "",
        accounting: bool = False,
        login_shell: str = "sh",
    ) -> None:
        self.name, self.cpus, self.gpus = name, cpus, gpus
        self.folder = top / name
        self._login_shell = login_shell
        self.home = self.folder / "home"
        self.ssh_port = free_port()
        self.environment = {"PATH": SEARCH_PATH, "SLURM_CONF": str(self.folder / "slurm.conf")}
        self.daemons = Daemons(self.folder, self.environment)
        self._top, self._extra, self._accounting = top, extra, accounting

    def run(self, *command: object, check: bool = True) -> str:
        arguments = list(map(str, command))
        done = subprocess.run(
            arguments, env=self.environment, cwd=self.folder, capture_output=True, text=True, timeout=60
        )
        if check and done.returncode:
            raise RuntimeError(f"{arguments}: {done.stderr}")
        return done.stdout

    def start(self) -> None:
        for name in ("state", "spool", "home"):
            (self.folder / name).mkdir(parents=True)
        self._start_munge()
        self._write_slurm_conf(self._start_accounting() if self._accounting else "")
        self.daemons.start("slurmctld", "-D")
        self._start_sshd()
        self.daemons.start("slurmd", "-D", "-N", "n1")
        self.await_idle()

    def await_idle(self) -> None:
        state = ("sinfo", "-h", "-p", "main", "-o", "%T")
        until(lambda: self.run(*state, check=False).strip() == "idle", f"an idle node; see {self.folder}")

    def resume(self, daemon: str) -> None:
        """Start sshd or slurmctld again, and wait until it answers."""
        self.daemons.resume(daemon)
        until(lambda: listening(self.ssh_port) if daemon == "sshd" else self.run("sinfo", "-h", check=False), daemon)

    def cancel_all(self) -> None:
        self.run("scancel", "--user", USER)
        until(lambda: not self.run("squeue", "-h"), "the queue to empty")

    def occupy(self, waiting: int = 0) -> None:
        """Fill every CPU, with more jobs behind."""
        for _ in range(1 + waiting):
            self.run("sbatch", "-c", self.cpus, "-t", 30, "-o", "/dev/null", "--wrap", "sleep 1800")
        until(lambda: self.run("squeue", "-h", "-t", "R"), "the filler to start")

    def stop(self) -> None:
        with contextlib.suppress(RuntimeError, TimeoutError, subprocess.TimeoutExpired):
            self.cancel_all()
        self.daemons.stop_all()
        # A slurmstepd leaves its parent, and tries for ever to report to a controller that has gone.
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "comm").read_text() == "slurmstepd\n" and (process / "cwd").readlink() == self.folder:
                    os.kill(int(process.name), signal.SIGKILL)

    def _start_munge(self) -> None:
        self.run("mungekey", "--create", "--keyfile", "munge.key")
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={self.folder}/munge.{suffix}" for option, suffix in files.items()]
        self.daemons.start("munged", "--foreground", "--force", *options)
        until((self.folder / "munge.sock").exists, "munged")

    def _start_accounting(self) -> str:
        database_port, port = free_port(), free_port()
        options = (
            "--no-defaults",
            f"--datadir={self.folder}/db",
            f"--user={USER}",
            "--innodb-log-file-size=8M",
        )
        self.run("mariadb-install-db", *options, "--skip-test-db")
        where = (f"--socket={self.folder}/db.sock", "--bind-address=127.0.0.1", f"--port={database_port}")
        self.daemons.start("mariadbd", *options, *where, "--skip-grant-tables")
        until(lambda: listening(database_port), "mariadbd")
        configuration = self.folder / "slurmdbd.conf"
        configuration.touch(mode=0o600)
        configuration.write_text(f"""\
AuthInfo=socket={self.folder}/munge.sock
DbdHost=localhost
DbdAddr=127.0.0.1
DbdPort={port}
CommunicationParameters=NoInAddrAny
SlurmUser={USER}
PidFile={self.folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort={database_port}
""")
        self.daemons.start("slurmdbd", "-D")
        until(lambda: listening(port), "slurmdbd")
        return f"""\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort={port}
AccountingStoragePass={self.folder}/munge.sock
AccountingStorageEnforce=limits,qos
"""

    def _write_slurm_conf(self, accounting: str) -> None:
        gres = f"Gres=gpu:a100:{self.gpus}" if self.gpus else ""
        if self.gpus:
            # Slurm ignores a GPU that has no device file, but any file will do.
            for number in range(self.gpus):
                (self.folder / f"gpu{number}").touch()
            (self.folder / "gres.conf").write_text(f"Name=gpu Type=a100 File={self.folder}/gpu[0-{self.gpus - 1}]\n")
        (self.folder / "slurm.conf").write_text(f"""\
ClusterName={self.name}
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={free_port()}
SlurmdPort={free_port()}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={USER}
SlurmdUser={USER}
AuthInfo=socket={self.folder}/munge.sock
StateSaveLocation={self.folder}/state
SlurmdSpoolDir={self.folder}/spool
SlurmctldPidFile={self.folder}/slurmctld.pid
SlurmdPidFile={self.folder}/slurmd.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
KillWait=2
{accounting}
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs={self.cpus} RealMemory=8000 {gres}
PartitionName=main Nodes=n1 Default=YES MaxTime=60 State=UP
{self._extra}
""")

    def sshd_settings(self) -> str:
        """All but the address. sshd takes the first value that it is given, so others can be put in front."""
        return f"""\
HostKey {self.folder}/hostkey
AuthorizedKeysFile {self._top}/id.pub
PasswordAuthentication no
KbdInteractiveAuthentication no
StrictModes no
UsePAM no
PidFile none
SetEnv SLURM_CONF={self.folder}/slurm.conf HOME={self.home}
ForceCommand exec {self._login_shell} -c "$SSH_ORIGINAL_COMMAND"
"""

    def options_by_way_of(self, port: int) -> list[str]:
        """For ssh, to reach the cluster through a relay or another login node."""
        return ["-F", f"{self._top}/ssh_config", "-p", str(port), "-o", f"HostKeyAlias=[127.0.0.1]:{self.ssh_port}"]

    def _start_sshd(self) -> None:
        self.run("ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", "hostkey")
        key = (self.folder / "hostkey.pub").read_text()
        (self.folder / "known_hosts").write_text(f"[127.0.0.1]:{self.ssh_port} {key}")
        (self.folder / "sshd_config").write_text(f"ListenAddress 127.0.0.1:{self.ssh_port}\n{self.sshd_settings()}")
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self.daemons.start("sshd", "-D", "-e", "-f", self.folder / "sshd_config")
        until(lambda: listening(self.ssh_port), "sshd")


class SlurmBed:
    """Use it in a `with` block. `ssh -F bed.ssh_config NAME` reaches each cluster."""

    def __init__(self) -> None:
        # Under /tmp, as the path of a socket must be short.
        self.top = Path(tempfile.mkdtemp(prefix="jfbed", dir="/tmp"))
        self.ssh_config = self.top / "ssh_config"
        self.clusters: dict[str, SlurmCluster] = {}
        subprocess.run(["ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", self.top / "id"], check=True)

    def start(self, **options_by_name: dict) -> None:
        added = [SlurmCluster(self.top, name, **options) for name, options in options_by_name.items()]
        self.clusters |= {cluster.name: cluster for cluster in added}
        with ThreadPoolExecutor() as pool:
            list(pool.map(SlurmCluster.start, added))
        self.ssh_config.write_text("".join(map(self._host_entry, self.clusters.values())))

    def _host_entry(self, cluster: SlurmCluster) -> str:
        return f"""\
Host {cluster.name}
    HostName 127.0.0.1
    Port {cluster.ssh_port}
    IdentityFile {self.top}/id
    UserKnownHostsFile {cluster.folder}/known_hosts
"""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(SlurmCluster.stop, self.clusters.values()))
        shutil.rmtree(self.top, ignore_errors=True)
