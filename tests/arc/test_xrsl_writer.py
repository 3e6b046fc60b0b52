import pytest
from msgspec import structs

from jobferry.describe.read import describe
from jobferry.model.job import Attribute, Condition, Input, Job, Output, Resources, Source, Wishes
from jobferry.sites.arc.xrsl import Upload, impossible, needs_delegation, server_xrsl, unhonoured, user_xrsl

EVERYTHING = """&(executable="run.sh")(arguments="a b" 'say "hi"' "" "(* x" "$(id)" "é")(jobname="all of it")
(inputfiles=("data" "sets/one")("far" "https://localhost/far")("known" "rc:entry/part")("tool" ""))(executables="tool")
(outputfiles=("out" "")("sent" "gsiftp://localhost/sent")("@list" "")("./@odd" "")("/" ""))
(stdin="in")(stdout="log")(join=yes)(gmlog="diagnosis")(environment=("A" "1")("B" "it's"))
(walltime="90 seconds")(cputime=5)(memory=100)(count=5)(countpernode=3)(exclusiveexecution=yes)(priority=70)
(starttime="2030-01-31 17:30")(notify="be a@localhost b@localhost")(rerun=1)(dryrun=yes)
(disk>=10)(|(architecture=x86_64)(&(opsys>=linux-5)(nodeaccess=outbound)))(cluster!=slow)
(lifetime=2 hours)(cache=yes)(ftpthreads=2)(acl='<gacl version="0.0.1"/>')(project=p)
"""
PLAIN = Job("plain", ("/bin/true",))


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "job.xrsl").write_text(text)
        (job,) = describe([tmp_path / "job.xrsl"], {}, tmp_path).jobs
        return structs.replace(job, origin="", inputs=tuple(structs.replace(entry, origin="") for entry in job.inputs))

    return read


def for_server(job, **more):
    return server_xrsl(job, job.resources, "main", (), "name", **more)


@pytest.mark.parametrize("text", [EVERYTHING, "&(executable=/bin/true)", "&(executable=./a)(count=1)(stderr=e)"])
def test_dump_reads_back_as_the_job_on_its_target(read, text):
    job = read(text + '(queue!=short)(runtimeenvironment>=APP "x y")')
    chosen = (Condition(Attribute.QUEUE, "=", "main"), Condition(Attribute.ENVIRONMENT, "=", "APP-2", ("x y",)))
    dumped = user_xrsl(job, job.resources, "main", [("APP-2", "x y")])
    assert read(dumped) == structs.replace(job, requires=(*chosen, *job.requires[:-2]))


def test_dump_of_a_command_finds_it_on_path_and_keeps_its_cpus_together(read):
    job = Job("train", ("python", "a.py"), Resources(cpus=4, memory_mb=1000))
    again = read(user_xrsl(job, job.resources, "main", ()))
    assert (again.command, again.inputs, again.outputs) == (("/usr/bin/env", "python", "a.py"), (), (Output("."),))
    assert (again.resources.cpus, again.resources.fixed_nodes, again.resources.memory_mb) == (4, 1, 1000)


def test_server_gets_sizes_seconds_and_grid_attributes(read):
    text = for_server(
        read(EVERYTHING), uploads=[Upload("run.sh", 12, True)], downloads=[("far", "URL")], delegation="d"
    )
    wanted = """("run.sh" "12") ("far" "URL") (executables="run.sh") (walltime="90") (cputime="300")
        (lifetime="7200") (memory="100") (cache="yes") (ftpthreads="2") <Content><gacl version=""0.0.1""/></Content>
        (delegationid="d") (disk="10")"""
    assert [part for part in wanted.split() if part not in text] == []
    assert "countpernode" not in text  # A-REX refuses 3 to a node of 5.


def test_what_arc_cannot_do_is_named(read):
    assert impossible(PLAIN) == unhonoured(PLAIN) == []
    assert [note.partition(":")[0] for note in unhonoured(read(EVERYTHING))] == ["lifetime", "nodes", "project"]
    assert "directives" in unhonoured(structs.replace(PLAIN, wishes=Wishes(directives=("--qos=x",))))[0]
    assert "line break" in impossible(structs.replace(PLAIN, inputs=(Input("a\nb", "/a"),)))[0]
    gpus, chdir = impossible(structs.replace(PLAIN, resources=Resources(gpus=1), chdir="/data"))
    assert ("GPUs" in gpus, "chdir" in chdir) == (True, True)


@pytest.mark.parametrize(
    ("changes", "needed"),
    [
        ({"inputs": (Input("a", "/a"),), "outputs": (Output("b"),)}, False),
        ({"inputs": (Input("a", "http://localhost/a", Source.URL),)}, False),
        ({"inputs": (Input("a", "https://localhost/a", Source.URL),)}, True),
        ({"outputs": (Output("b", "gsiftp://localhost/b"),)}, True),
        ({"outputs": (Output("b", listing=True),)}, True),
        ({"outputs": (Output("b", listing=True),), "grid_attributes": (("delegationid", '"mine"'),)}, False),
    ],
)
def test_delegation_only_where_the_site_acts_for_the_user(changes, needed):
    assert needs_delegation(structs.replace(PLAIN, **changes)) is needed
