"""ngsub, and the way from glue-ce through an index to a job."""

import contextlib
import subprocess
from pathlib import Path

import pytest

from testbed import grid
from tests.prerequisites import unavailable
from tests.user import COMMANDS

ECHO = "&(executable=/bin/echo)"


@pytest.fixture
def ngsub(user):
    return lambda *arguments, status=0: user(*arguments, program="ngsub", status=status)


@pytest.fixture
def publish(user, bed):
    """Starts an index of the given clusters, each published by glue-ce as NAME.example into a slapd of its own."""
    if absent := grid.not_installed():
        unavailable(f"not installed: {', '.join(absent)}")
    with contextlib.ExitStack() as servers:

        def start(**flags_by_name):
            registrants = []
            for name, flags in flags_by_name.items():
                host = user.stand_in(f"host-{name}", f"echo {name}.example") + f"/host-{name}"
                command = [COMMANDS / "glue-ce", "-lrms", "slurm", "-globus-hostname-script", host, *flags]
                ldif = subprocess.check_output(command, env=bed.clusters[name].environment, text=True)
                registrants.append(servers.enter_context(grid.Gris(ldif)).url)
            return servers.enter_context(grid.Giis(registrants)).url

        yield start


def test_from_glue_ce_through_an_index_to_results(user, bed, ngsub, publish):
    for name in ("north", "south"):
        user.add(bed, name, grid_name=f"{name}.example")
    user.write("giislist", f"# the first is dead\n{grid.dead_index()}\n{publish(north=[], south=[], picky=[])}\n")
    user.write("run.sh", f"echo $JOBFERRY_JOB >> {user.tally}; cat in > out; echo $SLURM_CLUSTER_NAME >> out")
    user.write("in", "from ")
    user.write("request", "+" + '(&(executable=run.sh)(inputfiles=(in ""))(outputfiles=(out "")))' * 6)
    assert ngsub("-G", "giislist", "-o", "ids", "request").stdout.count("Job submitted") == 6
    user("wait", *(ids := (user.folder / "ids").read_text().split()))
    user("fetch", 1)
    assert user.starts() == ids
    assert (
        sorted(user.results(1, number)["out"] for number in range(1, 7)) == ["from north\n"] * 4 + ["from south\n"] * 2
    )

    told = ngsub("-G", "giislist", "-c", "picky", "-e", ECHO, status=1).stderr
    assert "picky.example/main offers nothing that jobferry speaks" in told


def test_the_directory_decides_who_is_authorised(user, bed, ngsub, publish):
    user.add(bed, "north", grid_name="north.example")
    user.write("static", "dn: GlueCEUniqueID=.*\nGlueCEAccessControlBaseRule: VO:atlas\n")
    index = publish(north=["-static", user.folder / "static"])
    assert "not authorised" in ngsub("-g", index, "-vo", "cms", "-e", ECHO, status=1).stderr
    assert user.json("plan", "--giis", index, "--vo", "atlas", "--", "x")[0]["cluster"] == "north"


def test_where_the_data_lies_changes_the_choice(user, bed, publish):
    for name in ("picky", "south"):
        user.add(bed, name, grid_name=f"{name}.example")
    index = publish(picky=[], south=["-cesebind", ".*", "se.south.example", "/data"])
    user("replicas", "add", "far", "https://elsewhere.example/data/x", "--size", "1G")
    user("replicas", "add", "close", "https://se.south.example/data/x", "--size", "1G")
    user("replicas", "add", "held", f"south:{user.write('set', 'content')}")

    def chosen(name):
        return user.json("plan", "--giis", index, "--seed", 1, "--input", f"rc:{name}", "--", "x")[0]["cluster"]

    assert [chosen("far"), chosen("close"), chosen("held")] == ["picky", "south", "south"]
    assert user("run", "--giis", index, "--input", "rc:held", "--", "cat", "held").stdout == "content"


def test_a_cluster_that_is_ruled_out_is_not_asked(user, bed, ngsub, publish):
    user.add(bed, "north", grid_name="north.example")
    with grid.Silent() as silent, grid.Giis([publish(north=[]), silent.registration("elsewhere")]) as index:
        for choice in ("north", "-elsewhere"):
            done = ngsub("-g", index.url, "-c", choice, "-D", "-e", ECHO)
            assert ("north/main" in done.stdout, done.stderr) == (True, "")


def test_with_no_index_that_answers(ngsub):
    told = ngsub("-g", grid.dead_index(), "-e", ECHO, status=1).stderr
    assert "could not retrieve cluster list from giis" in told


def test_descriptions_keep_their_order_and_requests_are_split(user, ngsub):
    user.write("b.xrsl", f"+({ECHO}(jobname=b))({ECHO}(jobname=c))")
    ngsub("-e", f"{ECHO}(jobname=a)", "b.xrsl", f"{ECHO}(jobname=d)")
    assert [job["name"] for job in user.json("wait", 1)] == ["a", "b", "c", "d"]


def test_cluster_options_select_and_reject(user, ngsub):
    for name in ("alpha", "beta", "gamma"):
        user.configure(name, system="local")
    user.write("some", "alph\n# not gamma\nbeta\n")
    assert "beta/main" in ngsub("-C", "some", "-c", "-alpha", "-dumpxrsl", "-e", ECHO).stderr
    assert "gamma/main" in ngsub("-C", "-some", "-e", ECHO).stdout


@pytest.mark.parametrize(("settings", "second"), [({}, "(memory=99999999)"), ({"max_jobs": 1}, "")])
def test_it_stops_at_the_first_job_with_no_target(user, ngsub, settings, second):
    user.configure("local", **settings)
    done = ngsub("-e", f"+({ECHO}(jobname=a))({ECHO}(jobname=b){second})({ECHO}(jobname=c))", status=1)
    assert "jobid 1.1: a" in done.stdout
    assert "b: no cluster found" in done.stderr
    assert "Sent 1 of 3 jobs. Not sent: 2 (b), 3 (c)." in done.stderr


def test_it_stops_too_where_the_last_target_refuses(user, bed, ngsub):
    user.add(bed, "picky")
    done = ngsub("-e", f"+({ECHO}(walltime=1))({ECHO}(jobname=b))({ECHO}(walltime=2))", status=1)
    assert "Sent 1 of 3 jobs" in done.stderr
    assert "b: no cluster found" in done.stderr
    assert "Time limit specification required" in done.stderr


def test_dumpxrsl_and_dryrun_run_nothing(user, ngsub):
    job = f"&(executable=/bin/touch)(arguments={user.tally})(cputime=2)"
    assert '(queue="main")' in ngsub("-dumpxrsl", "-e", job).stdout
    assert user.json("status") == []
    assert "dry run" in ngsub("-D", "-e", job).stdout
    assert not user.tally.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-X", "-e", ECHO], "GSI bind is not supported"),
        (["-e", f"{ECHO}(colour=red)"], "unknown attribute 'colour'"),
        (["-t", "soon", "-e", ECHO], "-t: 'soon'"),
        (["-g", "http://index", "-e", ECHO], "ldap://"),
        (["-o", "no/folder", "-e", ECHO], "cannot be written"),
        (["-z"], "unknown option -z"),
        ([], "no job description"),
    ],
)
def test_bad_input(ngsub, arguments, message):
    assert message in ngsub(*arguments, status=2).stderr


@pytest.mark.parametrize("flag", ["-dumpxrsl", "-dryrun"])
def test_output_that_cannot_be_written_is_an_error_and_loses_no_id(user, flag):
    with Path("/dev/full").open("w") as full:
        command = [COMMANDS / "ngsub", flag, "-o", "ids", "-e", ECHO]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, cwd=user.folder, env=user.environment)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, b"ngsub: [Errno 28] No space left on device")
    assert flag == "-dumpxrsl" or (user.folder / "ids").read_text() == "1.1\n"


def test_unknown_attributes_can_be_let_through(ngsub):
    assert "cannot honour colour" in ngsub("-U", "-e", f"{ECHO}(colour=red)").stderr


def test_plan_from_saved_ldif(user, bed):
    command = [COMMANDS / "glue-ce", "-lrms", "slurm"]
    user.write("saved.ldif", subprocess.check_output(command, env=bed.clusters["north"].environment, text=True))
    assert user.json("plan", "--from", "saved.ldif", "--", "x")[0]["queue"] == "main"
    assert (
        "allows 1h"
        in user("plan", "--from", "saved.ldif", "--time", "2h", "--queue", "main", "--", "x", status=1).stderr
    )
