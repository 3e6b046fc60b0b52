"""Private HTCondor pools, from the folder that .ci/install-provider-servers fills."""

import os
import pwd
import shlex
import subprocess
from pathlib import Path

from testbed.daemons import SEARCH_PATH, free_port, until
from testbed.private import PrivateServer

RELEASE = Path(os.environ.get("JOBFERRY_CONDOR_ROOT", "/opt/jobferry-condor")) / "usr"
PROGRAMS = (str(RELEASE / "sbin" / "condor_master"), "setpriv", "ps")
# HTCondor takes no jobs from root.
_OWNER = pwd.getpwuid(os.getuid() or pwd.getpwnam("daemon").pw_uid)
_AS_OWNER = [] if os.getuid() else [f"--reuid={_OWNER.pw_uid}", f"--regid={_OWNER.pw_gid}", "--clear-groups"]
# In a user namespace root passes for that owner, yet keeps its own files.
_IN_DISGUISE = [] if os.getuid() else ["unshare", f"--map-user={_OWNER.pw_uid}", f"--map-group={_OWNER.pw_gid}"]


def can_run_our_jobs() -> bool:
    return subprocess.run([*_IN_DISGUISE, "true"], capture_output=True).returncode == 0


class CondorPool(PrivateServer):
    """One machine with a partitionable slot. `extra` adds configuration.

    With `ours`, the commands in `bin_path` submit jobs that can use the caller's files.
    """

    def __init__(self, name: str, cpus: int = 4, extra: str = "", ours: bool = False) -> None:
        super().__init__()
        self.bin_path, self._ours = self.folder / "bin", ours
        self._as_owner = ["setpriv", *(_IN_DISGUISE if ours else _AS_OWNER)]
        self.name, self.cpus, self._extra = name, cpus, extra
        self.address = f"127.0.0.1:{free_port()}"
        self.environment |= {
            "PATH": f"{self.folder}/bin:{SEARCH_PATH}",
            "CONDOR_CONFIG": str(self.folder / "condor_config"),
        }

    def run(self, *command: object, feed: str = "", check: bool = True) -> str:
        arguments = [*self._as_owner, *map(str, command)]
        done = subprocess.run(
            arguments, input=feed, env=self.environment, cwd=self.folder, capture_output=True, text=True, timeout=60
        )
        if check and done.returncode:
            raise RuntimeError(f"{arguments}: {done.stderr}")
        return done.stdout

    def submit(self, description: str, *options: str) -> None:
        """Queue jobs that sleep; `description` ends with its own `queue` line."""
        common = "executable = /bin/sleep\narguments = 1800\ntransfer_executable = false\nrequest_memory = 128\n"
        self.run("condor_submit", *options, "-", feed=common + description)

    def column(self, *command: str) -> list[str]:
        return self.run(*command, check=False).split()

    def remove_all(self) -> None:
        self.run("condor_rm", "-all", check=False)
        until(lambda: not self.column("condor_q", "-af", "ProcId"), "the queue to empty")
        until(lambda: self.column("condor_status", "-af", "Cpus") == [str(self.cpus)], "the slots to be given back")

    def _start(self) -> None:
        self.folder.chmod(0o755)
        for name in ("bin", "log", "spool", "execute", "lock", "run"):
            (self.folder / name).mkdir()
        # Only HTCondor's own programs: the others in that folder need their own C library.
        for program in (RELEASE / "bin").glob("condor_*"):
            self._install(program)
        self._write_configuration()
        for path in () if self._ours else (self.folder, *self.folder.iterdir()):
            os.chown(path, _OWNER.pw_uid, _OWNER.pw_gid)
        self.daemons.start(*self._as_owner, RELEASE / "sbin" / "condor_master", "-foreground")
        for kind in ("-startd", "-schedd"):
            until(lambda kind=kind: self.column("condor_status", kind, "-af", "Name"), f"HTCondor's {kind[1:]}")

    def _install(self, program: Path) -> None:
        command = self.bin_path / program.name
        if self._ours:
            start = shlex.join([*_IN_DISGUISE, str(program)])
            command.write_text(f'#!/bin/sh\nexport CONDOR_CONFIG={self.folder}/condor_config\nexec {start} "$@"\n')
            command.chmod(0o755)
        else:
            command.symlink_to(program)

    def _write_configuration(self) -> None:
        (self.folder / "condor_config").write_text(f"""\
RELEASE_DIR = {RELEASE}
LIBEXEC = {RELEASE}/libexec/condor
LOCAL_DIR = {self.folder}
LOCK = {self.folder}/lock
RUN = {self.folder}/run
CONDOR_IDS = {_OWNER.pw_uid}.{_OWNER.pw_gid}
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
CONDOR_HOST = 127.0.0.1
COLLECTOR_HOST = {self.address}
COLLECTOR_NAME = {self.name}
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
ENABLE_IPV6 = false
USE_SHARED_PORT = false
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
MAIL = /bin/true
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
SEC_CLIENT_AUTHENTICATION_METHODS = FS
SEC_PASSWORD_DIRECTORY = {self.folder}/run/passwords.d
SEC_TOKEN_SYSTEM_DIRECTORY = {self.folder}/run/tokens.d
COLLECTOR_BOOTSTRAP_SSL_CERTIFICATE = false
ALLOW_READ = 127.0.0.1
ALLOW_WRITE = 127.0.0.1
ALLOW_DAEMON = 127.0.0.1
ALLOW_NEGOTIATOR = 127.0.0.1
ALLOW_ADMINISTRATOR = 127.0.0.1
NUM_CPUS = {self.cpus}
MEMORY = {self.cpus * 1024}
START = true
RUNBENCHMARKS = false
STARTD_DETECT_GPUS =
ENABLE_URL_TRANSFERS = false
use FEATURE : PartitionableSlot
BASE_CGROUP =
MOUNT_UNDER_SCRATCH =
NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
SCHEDD_INTERVAL = 1
SCHEDD_MIN_INTERVAL = 1
UPDATE_INTERVAL = 1
{self._extra}
""")


class PoolApart(CondorPool):
    """Its machine is in another file system domain, and its jobs find the folders given to `hide` empty."""

    def __init__(self, name: str, cpus: int = 4, extra: str = "") -> None:
        apart = "STARTD.FILESYSTEM_DOMAIN = elsewhere\nUSER_JOB_WRAPPER = $(LOCAL_DIR)/apart\n"
        super().__init__(name, cpus, apart + extra, ours=True)
        self.hide()

    def hide(self, *folders: Path) -> None:
        for folder in folders:
            folder.mkdir(exist_ok=True)
        mounts = "".join(f"mount -t tmpfs none {shlex.quote(str(folder))} && " for folder in folders)
        start = shlex.join(
            ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{mounts}cd "$PWD" && exec "$@"', "sh"]
        )
        wrapper = self.folder / "apart"
        wrapper.write_text(f'#!/bin/sh\nPATH={shlex.quote(SEARCH_PATH)} exec {start} "$@"\n')
        wrapper.chmod(0o755)
