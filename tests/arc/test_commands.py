"""The commands, with a real ARC computing element."""

import json

import pytest

from jobferry.describe.read import describe
from jobferry.dispatch.arc.sending import ArcCarrier
from jobferry.dispatch.sending.submitting import submit
from jobferry.dispatch.workspace import Workspace
from jobferry.sites.arc.client import Client
from jobferry.sites.arc.connection import UnansweredError
from jobferry.sites.arc.credentials import read_proxy
from testbed import grid
from testbed.daemons import until
from tests.prerequisites import unavailable

pytestmark = pytest.mark.xdist_group("arc")


@pytest.fixture
def member(user, arc_ce):
    """A user with a proxy, who trusts the element's authority."""
    user.environment |= {name: arc_ce.client_environment[name] for name in ("X509_USER_PROXY", "X509_CERT_DIR")}
    return user


@pytest.fixture
def configured(member, arc_ce):
    member("clusters", "add", "ce", "--url", arc_ce.url)
    return member


def test_files_go_in_and_come_out(configured, arc_ce):
    configured.write("data/in put", "hello")
    script = configured.write(
        "run.sh", '#!/bin/sh\nmkdir out; tr a-z A-Z < "data/in put" > "out/$1"; echo oops >&2; ln -s run.sh link'
    )
    flags = ("--each", "name=é 1,$(two)", "--input", "data", "--needs", "APPS/DEMO")
    configured("run", *flags, "--", "./run.sh", "{name}")
    for number, name in enumerate(("é 1", "$(two)"), 1):
        assert configured.results(1, number) == {
            f"out/{name}": "HELLO",
            "stdout": "",
            "stderr": "oops\n",
            "link": script.read_text(),
        }
    modes = [(configured.folder / "jobferry-out/1/1" / name).stat().st_mode & 0o100 for name in ("link", "out/é 1")]
    assert modes == [0o100, 0]
    client = Client(arc_ce.url, read_proxy(arc_ce.proxy), arc_ce.trusted)
    before = len(client.job_ids())
    configured("clean", 1)
    until(lambda: len(client.job_ids()) <= before - 2, "the jobs to be removed")


def test_failures_have_their_causes(configured):
    configured.write(
        "jobs.xrsl",
        """+(&(executable=/bin/sh)(arguments=-c "echo said; exit 3"))
            (&(executable=/bin/true)(outputfiles=(result "")))""",
    )
    configured("submit", "jobs.xrsl")
    jobs = configured.json("wait", 1, status=1)
    assert [(job["cause"], job["exit_code"]) for job in jobs] == [("exit", 3), ("missing-output", 0)]
    assert configured("logs", "1.1").stdout == "said\n"


def test_cancel(configured):
    configured("submit", "--", "sh", "-c", "echo begun; sleep 100")
    until(lambda: configured("logs", 1).stdout == "begun\n", "the job")
    configured("cancel", 1, status=None)
    configured.await_states("cancelled")


def test_what_arc_cannot_do_is_a_reason(configured):
    assert "keeps no checkpoint" in configured("submit", "--checkpoint", "state", "--", "true", status=1).stderr


def test_a_bad_proxy_or_an_unverifiable_host_is_named(configured, arc_ce, tmp_path):
    good = dict(configured.environment)
    expired = arc_ce.authority.proxy(tmp_path / "old.pem", hours=-1)
    for change, cause in [
        ({"X509_USER_PROXY": str(tmp_path / "none")}, "none"),
        ({"X509_USER_PROXY": str(expired)}, "expired"),
        ({"X509_CERT_DIR": str(configured.folder)}, "certificate"),
    ]:
        configured.environment = good | change
        assert cause in configured("submit", "--", "true", status=1).stderr


@pytest.mark.parametrize("fault", ["the reply is lost", "the client dies"])
def test_a_broken_hand_over_runs_the_job_once(configured, arc_ce, monkeypatch, fault):
    tally = arc_ce.folder / fault.replace(" ", "-")
    tally.touch()
    tally.chmod(0o666)
    real = Client._submit

    def unanswered(client, batch):
        real(client, batch)
        raise UnansweredError("no reply")

    def die(*_):
        raise SystemExit

    for name, value in configured.environment.items():
        monkeypatch.setenv(name, value)
    description = describe([], {"command": ("sh", "-c", f"echo ran >> {tally}")})
    if fault == "the reply is lost":
        monkeypatch.setattr(Client, "_submit", unanswered)
        submit(Workspace(), description)
    else:
        monkeypatch.setattr(
            "jobferry.dispatch.sending.handover.side_by_side", lambda items, ask: [ask(item) for item in items]
        )
        monkeypatch.setattr(ArcCarrier, "submit", die)
        with pytest.raises(SystemExit):
            submit(Workspace(), description)
    configured("wait", 1)
    assert tally.read_text() == "ran\n"


def test_jobs_are_launched_before_later_uploads_use_up_their_time(configured, monkeypatch):
    steps = []

    def logged(name):
        real = getattr(ArcCarrier, name)
        monkeypatch.setattr(ArcCarrier, name, lambda self, jobs: (steps.append((name, len(jobs))), real(self, jobs)))

    for name, value in configured.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("jobferry.dispatch.arc.sending._SENDING_TIME_S", 0)
    monkeypatch.setattr("jobferry.dispatch.arc.sending._BATCH_JOBS", 2)
    logged("_make")
    logged("submit")
    submit(Workspace(), describe([], {"command": ("true",), "each": ("n=1..3",)}))
    assert steps == [("_make", 2), ("submit", 2), ("_make", 1), ("submit", 1)]
    assert [job["state"] for job in configured.json("wait", 1)] == ["succeeded"] * 3


def listing(url):
    return f"""\
dn: nordugrid-cluster-name=localhost,Mds-Vo-name=local,o=grid
objectClass: Mds
objectClass: nordugrid-cluster
nordugrid-cluster-name: localhost
nordugrid-cluster-contactstring: {url}

dn: nordugrid-queue-name=main,nordugrid-cluster-name=localhost,Mds-Vo-name=local,o=grid
objectClass: Mds
objectClass: nordugrid-queue
nordugrid-queue-name: main
nordugrid-queue-status: active
"""


def test_a_discovered_element_needs_no_configuration_but_gets_no_token(member, arc_ce):
    if absent := grid.not_installed():
        unavailable(f"not installed: {', '.join(absent)}")
    with grid.Gris(listing(arc_ce.url)) as gris:
        member("-g", gris.url, "-e", "&(executable=/bin/echo)(arguments=hello)", program="ngsub")
        member("wait", 1)
        assert json.loads(member("logs", "--json", 1).stdout)[0]["stdout"] == "hello\n"
        del member.environment["X509_USER_PROXY"]
        member.environment["BEARER_TOKEN"] = "secret"
        told = member("submit", "--giis", gris.url, "--", "true", status=1).stderr
    assert "a bearer token goes only to clusters that you add" in told
