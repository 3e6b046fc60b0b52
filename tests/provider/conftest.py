import io
import sys

import pytest
from ldif import LDIFParser

from jobferry.cli.glue_ce import main
from testbed import ldap
from tests.prerequisites import need_programs, unavailable
from tests.recordings.replay import Replay, write_program

SYSTEMS = {"openpbs": "pbs", "torque": "pbs", "openlava": "lsf", "condor": "condor", "condor-25": "condor"}


class Run:
    """What glue-ce printed, read by a parser that is not its own."""

    def __init__(self, status, stdout, stderr):
        self.status, self.stdout, self.stderr = status, stdout, stderr

    @property
    def entries(self):
        assert self.status == 0, self.stderr
        return list(LDIFParser(io.BytesIO(self.stdout.encode())).parse())

    def records(self, object_class, key):
        """By the value of `key`. A lone value is not in a list."""
        return {
            values[key][0]: {name: each[0] if len(each) == 1 else each for name, each in values.items()}
            for _, values in self.entries
            if object_class in values["objectClass"]
        }

    @property
    def ces(self):
        return self.records("GlueCE", "GlueCEName")

    @property
    def subclusters(self):
        return self.records("GlueSubCluster", "GlueSubClusterUniqueID")

    def figures(self, queue, names):
        """Of one CE, by the ends of the attributes' names."""
        ce = self.ces[queue]
        values = [
            next(ce[key] for group in ("State", "Policy", "Info") if (key := f"GlueCE{group}{name}") in ce)
            for name in names.split()
        ]
        return [int(value) if value.isdecimal() else value for value in values]

    @property
    def complaint(self):
        assert self.status != 0
        assert self.stdout == ""
        return self.stderr


@pytest.fixture
def glue_ce(tmp_path, monkeypatch, capsys):
    """Runs in tmp_path, on a host called ce.example.org. `on` is a recording's name or a Replay."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("socket.gethostname", lambda: "ce.example.org")

    def run(*arguments, on="openpbs", program="glue-ce"):
        if isinstance(on, str):
            arguments, on = (*arguments, "-lrms", SYSTEMS[on]), Replay(on)
        if on:
            arguments = ("-cluster-batch-system-bin-path", on.install(tmp_path / "bin"), *arguments)
        monkeypatch.setattr(sys, "argv", [program, *map(str, arguments)])
        try:
            status = main()
        except SystemExit as stop:
            status = stop.code
        return Run(status, *capsys.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    def write_file(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return name

    return write_file


@pytest.fixture
def script(tmp_path):
    return lambda name, text: write_program(tmp_path / name, text)


@pytest.fixture(scope="session")
def slapd():
    need_programs(*ldap.PROGRAMS)
    if not all(schema.exists() for schema in ldap.SCHEMAS):
        unavailable("not installed: glue-schema")
    with ldap.Directory() as server:
        yield server


@pytest.fixture
def load(slapd):
    """Adds a run's output to an empty directory, and checks that every entry arrived."""

    def add(run):
        slapd.clear()
        slapd.add(run.stdout)
        query = "(|(objectClass=GlueSchemaVersion)(objectClass=GLUE2Entity))"
        found = "".join(slapd.search(suffix, query) for suffix in ldap.SUFFIXES)
        assert len(list(LDIFParser(io.BytesIO(found.encode())).parse())) == len(run.entries) > 0
        return found

    return add


@pytest.fixture
def whole_site(write):
    """Arguments that bring out every kind of record, with awkward text in each."""
    static = """\
dn: GlueCEUniqueID=.*
GlueCEAccessControlBaseRule: VO:atlas
GlueCECapability: CPUScalingReferenceSI00=2000

dn: GlueClusterUniqueID=.*
GlueForeignKey: GlueSiteUniqueID=EXAMPLE

dn: GlueSubClusterUniqueID=.*
GlueHostNetworkAdapterOutboundIP: true
GlueHostBenchmarkSI00: 02000
"""
    users = '"/O=Grid/CN=Åsa  Öberg" a\n"/o=grid/cn=Åsa Öberg" b\n"/O=Grid/CN=A, B + \\"C\\"" c\n'
    hosts = 'cpu_model = "X 1"\n[filesystems."/a, b+c=#"]\nsize = "2T"\nread_only = true\n'
    return [
        *("-static", write("static.ldif", static), "-subcluster-file", write("hosts.toml", hosts)),
        *("-auth-users-from-grid-mapfile", "-grid-mapfile", write("grid-mapfile", users)),
        *("-vo", write("tags", 'VO-a-1 vo-A-1 :colon <less a+b=c;"d"\\ x#\n')),
        *("-cesebind", ".*", "se1.example.org", "/data", ".*", "SE1.example.org", ".*", "se2.example.org"),
    ]
