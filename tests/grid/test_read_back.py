"""What glue-ce publishes, through a real directory and back."""

import subprocess

import pytest

from jobferry.grid.discovery import discover
from jobferry.grid.identity import Identity
from testbed.grid import Giis, Gris
from tests.grid.samples import NOBODY, names, read

NO_LIMIT = 999999999


@pytest.fixture
def published(glue_ce, tmp_path):
    def run(schema, *arguments, on="openpbs", contact="ce.example.org:2119"):
        (tmp_path / "globus.conf").write_text("-globus-gatekeeper-host {} -port {}".format(*contact.split(":")))
        done = glue_ce("-format", schema, "-globus-config-file", "globus.conf", *arguments, on=on)
        assert done.status == 0, done.stderr
        return done

    return run


def find(url, identity=NOBODY):
    return discover([url], identity, 20, pytest.fail)


def in_minutes(limit_s):
    return NO_LIMIT if limit_s is None else max(1, limit_s // 60)


@pytest.mark.parametrize("schema", ["glue1", "glue2"])
@pytest.mark.parametrize("system", ["openpbs", "torque", "openlava", "condor"])
def test_counts_and_limits(start, published, schema, system):
    expected = published("glue1", on=system)
    (cluster,) = find(start(Gris(published(schema, on=system).stdout)).url)
    assert cluster.name == "ce.example.org"
    assert sorted(names(cluster.queues)) == sorted(expected.ces)
    totals = {quota.queues[0]: quota.limit for quota in cluster.quotas}
    for queue in cluster.queues:
        status, lrms, *counts = expected.figures(queue.name, "Status LRMSType RunningJobs WaitingJobs FreeJobSlots")
        assert (queue.closed or "production", cluster.system) == (status.lower(), lrms)
        assert [queue.running, queue.queued, queue.free_cpus] == counts
        limits = expected.figures(queue.name, "MaxRunningJobs MaxWaitingJobs MaxSlotsPerJob")
        assert [queue.max_running, queue.max_queued, queue.limits.max_cpus] == [
            None if limit in (0, NO_LIMIT) else limit for limit in limits
        ]
        times = [in_minutes(queue.limits.max_walltime_s), in_minutes(queue.limits.max_cputime_s)]
        assert times == expected.figures(queue.name, "MaxWallClockTime MaxCPUTime")
        total, cpus = expected.figures(queue.name, "MaxTotalJobs TotalCPUs")
        assert totals.get(queue.name, NO_LIMIT) == (NO_LIMIT if lrms == "lsf" else total)
        # GLUE 2 gives no total for a share, so there it is the whole cluster's.
        assert (queue.cpus or 0) == cpus if schema == "glue1" else queue.cpus >= cpus


@pytest.mark.parametrize("schema", ["glue1", "glue2"])
def test_rules_software_and_storage(published, tmp_path, schema):
    (tmp_path / "static").write_text("dn: GlueCEUniqueID=.*\nGlueCEAccessControlBaseRule: VO:atlas\n")
    (tmp_path / "users").write_text('"/O=Grid/CN=Åsa Öberg" a\n', encoding="utf-8")
    (tmp_path / "tags").write_text("VO-atlas-1.2\n")
    site = ("-static", "static", "-auth-users-from-grid-mapfile", "-grid-mapfile", "users", "-vo", "tags")
    text = published(schema, *site, "-cesebind", ".*", "se.example.org", "/data").stdout
    (cluster,) = read(text)
    assert (cluster.environments, cluster.storage_elements) == (("VO-atlas-1.2",), ("se.example.org",))
    assert (cluster.interfaces, cluster.arc_url) == (("org.globus.gram",), None)
    users = [Identity(vo="atlas"), Identity("/O=Grid/CN=Åsa Öberg"), Identity("/CN=x", "cms"), Identity("/CN=x")]
    assert [read(text, user)[0].queues[0].authorised for user in users] == [True, True, False, None]


@pytest.mark.parametrize(
    "path", ["", "/o=grid", "/o=glue", "/o=Grid/Mds-Vo-name=local", "/mds-vo-name=resource,o=grid"]
)
def test_a_bdii_as_the_index(start, published, path):
    bdii = start(Gris(published("glue1", "-mds-vo-name", "resource").stdout + published("glue2").stdout))
    (cluster,) = find(bdii.url + path)
    assert sorted(names(cluster.queues)) == sorted(published("glue1").ces)


def test_one_site_of_a_bdii(start, published):
    site = "dn: mds-vo-name=SITE,o=grid\nobjectClass: Mds\n\n" + published("glue1", "-mds-vo-name", "SITE").stdout
    bdii = start(Gris(site + published("glue1", contact="other.example.org:2119").stdout))
    assert names(find(f"{bdii.url}/mds-vo-name=SITE,o=grid")) == ["ce.example.org"]
    assert names(find(start(Giis([f"{bdii.url}/mds-vo-name=SITE,o=grid"])).url)) == ["ce.example.org"]


def test_elements_on_one_host_stay_apart(start, published):
    def gris(**where):
        return start(Gris(published("glue1", **where).stdout + published("glue2", **where).stdout))

    index = start(Giis([gris(contact="ce:1").url, gris(contact="ce:2").registration("second")]))
    index.registrants.append(gris(contact="ce:2", on="condor").url)
    assert {cluster.name: set(cluster.host_names) for cluster in find(index.url)} == {
        "ce:1": {"ce", "ce:1"},
        "ce:2-pbs": {"ce", "ce:2", "ce:2-pbs", "second"},
        "ce:2-condor": {"ce", "ce:2", "ce:2-condor"},
    }


def test_elements_on_one_host_can_share_a_glue2_directory(start, published):
    bdii = start(Gris("".join(published("glue2", contact=contact).stdout for contact in ("ce:2119", "ce:2"))))
    assert names(find(bdii.url)) == ["ce:2", "ce:2119"]


@pytest.mark.parametrize("options", [[], ["-L"], ["-LLL"], ["-E", "pr=2/noprompt"]])
def test_the_output_of_ldapsearch(start, published, options):
    text = published("glue1").stdout
    command = ["ldapsearch", "-x", "-H", start(Gris(text)).url, "-b", "o=grid", *options]
    assert read(subprocess.check_output(command, text=True)) == read(text) != []
