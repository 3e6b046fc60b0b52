"""A real ARC computing element on loopback, which runs its jobs as `nobody` through the fork back end. Needs root."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from testbed.certificates import Authority
from testbed.daemons import free_port, listening, until
from testbed.private import PrivateServer

PARSER = "/usr/lib/arc/arcconfig-parser"
PROGRAMS = ("arched", PARSER, "/usr/share/arc/submit-fork-job", "openssl", "ps")
_SHARED = Path("/usr/share/arc")


class ArcBed(PrivateServer):
    """It has the queue `main`. ARC's own clients reach `url` when run with `client_environment`.

    `environments` maps names to scripts, and `extra` adds lines to the [arex] block.
    """

    def __init__(self, environments: dict[str, str] | None = None, extra: str = "", info_period_s: int = 5) -> None:
        super().__init__()
        self.folder.chmod(0o755)
        self.port = free_port()
        self.url = f"https://localhost:{self.port}/arex"
        self.authority = Authority(self.folder)
        self.trusted = self.authority.trusted
        self.proxy = self.authority.proxy(self.folder / "proxy.pem")
        self.client_environment = {
            "PATH": self.environment["PATH"],
            "HOME": str(self.folder / "home"),
            "X509_USER_PROXY": str(self.proxy),
            "X509_CERT_DIR": str(self.trusted),
        }
        self._host = self.authority.host(self.folder / "host.pem")
        self._environments, self._extra, self._info_period_s = environments or {}, extra, info_period_s
        self.environment |= {
            "PATH": "/usr/bin:/bin:/usr/sbin",  # Jobs inherit it, and cannot read root's folders.
            "ARC_LOCATION": str(self.folder / "usr"),
            "X509_CERT_DIR": str(self.trusted),
        }

    def _start(self) -> None:
        for name in ("home", "tmp", "session", "control/rte/enabled"):
            (self.folder / name).mkdir(parents=True)
        (self.folder / "tmp").chmod(0o1777)
        for name, script in self._environments.items():
            path = self.folder / "control/rte/enabled" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(script)
        self._mirror_installation()
        (self.folder / "arc.conf").write_text(self._site_configuration())
        (self.folder / "arched.xml").write_text(self._daemon_configuration())
        where = ("--config", self.folder / "arc.conf", "--runconfig", self.folder / "arc.cfg")
        subprocess.run([PARSER, *where, "--save"], check=True)
        # ARC's start scripts are not used: they listen on every address and may ask a public time server.
        self.daemons.start("arched", "--foreground", "--xml-config", self.folder / "arched.xml")
        information = self.folder / "control/info.xml"
        until(lambda: listening(self.port) and information.exists(), "the computing element")

    def _mirror_installation(self) -> None:
        """The fork back end has fixed pauses of up to 10 s. Its scripts run unchanged, with a shorter `sleep`."""
        shared = self.folder / "usr/share/arc"
        shared.mkdir(parents=True)
        for name in ("bin", "sbin", "lib"):
            (self.folder / "usr" / name).symlink_to(f"/usr/{name}")
        for path in _SHARED.iterdir():
            mirrored = shared / path.name
            if path.name.endswith("-fork-job"):
                run = f'while (. {path}) && kill -0 "$PPID"; do :; done' if "scan" in path.name else f". {path}"
                mirrored.write_text(f"#!/bin/bash\nsleep() {{ command sleep 0.3; }}\n{run}\n")
                mirrored.chmod(0o755)
            elif path.name == "FORKmod.pm":
                # ARC 6.17 never passes it `maxjobs`, so it would always publish a limit of one waiting job.
                mirrored.write_text(path.read_text().replace("$job_limit = 1;", "$job_limit = 1000;"))
            else:
                mirrored.symlink_to(path)

    def _site_configuration(self) -> str:
        return f"""\
[common]
hostname = localhost
x509_host_key = {self._host}
x509_host_cert = {self._host}
x509_cert_dir = {self.trusted}
[authgroup:users]
subject = /DC=test/O=Bed/CN=tester
[mapping]
map_to_user = users nobody:nogroup
[lrms]
lrms = fork main
[arex]
controldir = {self.folder}/control
sessiondir = {self.folder}/session
tmpdir = {self.folder}/tmp
logfile = {self.folder}/arched.log
joblog = {self.folder}/jobs.log
helperlog = {self.folder}/helper.log
pidfile = {self.folder}/arched.pid
wakeupperiod = 1
{self._extra}
[arex/data-staging]
maxtransfertries = 1
[arex/ws]
wsurl = {self.url}
[arex/ws/jobs]
allowaccess = users
[infosys]
logfile = {self.folder}/infoprovider.log
[infosys/glue2]
admindomain_name = BED
[infosys/cluster]
nodememory = 8000
[queue:main]
"""

    def _daemon_configuration(self) -> str:
        plugins = ("mcctcp", "mcctls", "mcchttp", "mccsoap", "arex", "identitymap", "arcshc", "arcshclegacy")
        site = f"<ConfigFile>{self.folder}/arc.cfg</ConfigFile>"
        return f"""\
<ArcConfig xmlns="http://www.nordugrid.org/schemas/ArcConfig/2007">
<Server><Logger><Level>WARNING</Level></Logger></Server>
<ModuleManager><Path>/usr/lib/arc/</Path></ModuleManager>
{"".join(f"<Plugins><Name>{name}</Name></Plugins>" for name in plugins)}
<Chain>
  <Component name="tcp.service" id="tcp"><next id="tls"/>
    <Listen><Interface>127.0.0.1</Interface><Version>4</Version><Port>{self.port}</Port></Listen>
  </Component>
  <Component name="tls.service" id="tls"><next id="http"/>
    <KeyPath>{self._host}</KeyPath><CertificatePath>{self._host}</CertificatePath>
    <CACertificatesDir>{self.trusted}</CACertificatesDir><ClientAuthn>false</ClientAuthn>
  </Component>
  <Component name="http.service" id="http"><next id="soap">POST</next><next id="plexer"/>
    <SecHandler name="arclegacy.handler" event="incoming">{site}</SecHandler>
  </Component>
  <Component name="soap.service" id="soap"><next id="plexer"/><ContinueNonSOAP>true</ContinueNonSOAP></Component>
  <Plexer name="plexer.service" id="plexer"><next id="a-rex">^/arex</next></Plexer>
  <Service name="a-rex" id="a-rex">
    <SecHandler name="arclegacy.map" event="incoming">
      <ConfigBlock>{site}<BlockName>mapping</BlockName></ConfigBlock>
    </SecHandler>
    <endpoint>{self.url}</endpoint>
    <gmconfig>{self.folder}/arc.cfg</gmconfig>
    <InfoproviderWakeupPeriod>{self._info_period_s * 10}</InfoproviderWakeupPeriod>
  </Service>
</Chain>
</ArcConfig>
"""

    def __exit__(self, *exception: object) -> None:
        self.daemons.stop_all()
        until(lambda: not self._kill_jobs(), "the jobs to end")
        super().__exit__()

    def _kill_jobs(self) -> int:
        """The back end detaches its jobs, so they are known by the private folder in their environment."""
        mark, killed = f"ARC_LOCATION={self.environment['ARC_LOCATION']}".encode(), 0
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if mark in path.read_bytes().split(b"\0"):
                    os.kill(int(path.parent.name), signal.SIGKILL)
                    killed += 1
        return killed
