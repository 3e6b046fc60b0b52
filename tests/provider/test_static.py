"""The static file, and the gatekeeper's address."""

import pytest

from tests.prerequisites import corpus_files

BASE = "mds-vo-name=local, o=grid"
STATIC = f"""\
# Later records win.
dn: GlueCEUniqueID=.*, {BASE}
GlueCEInfoDataDir: /data
GlueCEAccessControlBaseRule: VO:atlas

dn: GlueCEUniqueID=.*-pbs-(short|lo{{1,3}}ng), {BASE}
objectClass: GlueInformationService
glueceinfodatadir: /fast
GlueCEAccessControlBaseRule: VO:cms
GlueCEAccessControlBaseRule: vo:ATLAS
"""


@pytest.fixture
def with_static(glue_ce, write):
    return lambda text, *arguments: glue_ce("-static", write("static.ldif", text), *arguments)


def test_records_apply_in_order_to_the_ces_they_match(with_static):
    ces = with_static(STATIC).ces
    assert [queue for queue, ce in ces.items() if ce["GlueCEInfoDataDir"] == "/fast"] == ["short", "long"]
    assert ces["long"]["GlueCEAccessControlBaseRule"] == ["VO:atlas", "VO:cms"]
    assert ces["atlas"]["GlueCEAccessControlBaseRule"] == "VO:atlas"
    assert "GlueInformationService" in ces["long"]["objectClass"]
    assert "GlueInformationService" not in ces["atlas"]["objectClass"]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + STATIC.replace("\n", "\r\n"),
        STATIC.replace("\nGlue", "\n  Glue"),
        STATIC.replace("\n", " \n\n"),
        STATIC.replace("\n\n", "\n").rstrip(),
        STATIC.replace("short|", "sho\n rt|"),
        STATIC.replace(": /data", ":: L2RhdGE="),
        "version: 1\n" + STATIC,
    ],
    ids=["windows", "indented", "spaced", "dense", "folded", "base64", "versioned"],
)
def test_the_way_it_is_saved_changes_nothing(with_static, saved):
    assert with_static(saved).entries == with_static(STATIC).entries


def test_static_figures_feed_the_computed_ones(with_static):
    run = with_static(
        "dn: GlueCEUniqueID=.*-short\nGlueCEPolicyMaxWallClockTime: 60\nGlueCEPolicyMaxRunningJobs: 1\n"
        "GlueCEPolicyMaxTotalJobs: 999999999\nGlueCEPolicyPriority: 7\nGlueCEStateStatus: draining\n"
    )
    names = "MaxWallClockTime MaxRunningJobs MaxTotalJobs Priority Status WorstResponseTime"
    assert run.figures("short", names) == [60, 2, 999999999, 7, "Draining", 5 * 3600 // 2]


@pytest.mark.parametrize("dn", ["GlueCEUniqueID=short", "GlueCEUniqueID=.*, mds-vo-name=other, o=grid"])
def test_a_record_that_matches_nothing_is_reported(with_static, dn):
    run = with_static(f"\ndn: {dn}\nGlueCEInfoDataDir: /data\n")
    assert "GlueCEInfoDataDir" not in run.ces["short"]
    assert "static.ldif:2: this dn matches no record" in run.stderr


def test_a_sites_own_class_may_bring_its_own_attributes(with_static):
    ce = with_static("dn: GlueCEUniqueID=.*\nobjectClass: siteExtras\nsiteRack: 12\n").ces["short"]
    assert ce["siteRack"] == "12"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("GlueCEInfoDataDir /data", "expected 'Name: value'"),
        ("GlueCEInfoDataDir:", "has no value"),
        ("GlueCEInfoDataDir: /dåta", "only printable ASCII"),
        ("GlueCEInfoDataDir:: eApkbjogeA==", "only printable ASCII"),
        ("GlueCEInfoDataDir:: !!", "base64"),
        ("GlueCEInfoDataDir:< file:///etc/passwd", "not read from URLs"),
        ("GlueCEPolicyMaxWallTime: 5", "did you mean 'GlueCEPolicyMaxWallClockTime'?"),
        ("GlueCEPolicyMaxCPUTime: -", "must be a whole number"),
        ("GlueCEStateStatus: Open", "must be Production or"),
        ("objectClass: GlueSubCluster", "cannot have the class"),
        ("dn: GlueCEUniqueID=(short", "not a regular expression"),
        ("dn: GlueCEUniqueID=[[:alpha:]]+", "not a regular expression"),
        ("dn: GlueSiteUniqueID=EXAMPLE", "cannot begin with GlueSiteUniqueID"),
        ("dn: short", "expected name=value"),
    ],
)
def test_a_bad_line_is_named(with_static, line, cause):
    complaint = with_static(f"dn: GlueCEUniqueID=.*\n# note\n{line}\n").complaint
    assert "static.ldif:3: " in complaint
    assert cause in complaint


def test_ces_can_be_put_in_another_cluster(with_static):
    static = "dn: GlueCEUniqueID=.*-atlas\nGlueCEHostingCluster: annex\n"
    clusters = with_static(static, "-subclusters", "many").records("GlueCluster", "GlueClusterUniqueID")
    assert list(clusters) == ["ce.example.org", "annex"]
    assert clusters["annex"]["GlueClusterService"] == "ce.example.org:2119/jobmanager-pbs-atlas"
    run = with_static(static)
    assert list(run.records("GlueCluster", "GlueClusterUniqueID")) == ["ce.example.org"]
    assert run.ces["atlas"]["GlueForeignKey"] == "GlueClusterUniqueID=annex"


def address(run):
    return run.ces["short"]["GlueCEUniqueID"].partition("/")[0]


@pytest.mark.parametrize(
    ("static", "expected"),
    [
        (r"dn: GlueCEUniqueID=gate\.example\.org:2120/jobmanager-pbs-.*", "gate.example.org:2120"),
        ("dn: GlueCEUniqueID=a:1/jobmanager-lsf-.*\ndn: GlueCEUniqueID=b:2/jobmanager-pbs-long", "b:2"),
        ("dn: GlueCEUniqueID=.*\nGlueCEInfoHostName: gate\nGlueCEInfoGatekeeperPort: 99", "gate:99"),
        ("dn: GlueCEUniqueID=.*:2120/.*", "ce.example.org:2120"),
    ],
)
def test_the_first_static_ce_names_the_gatekeeper(with_static, static, expected):
    assert address(with_static(static)) == expected


@pytest.mark.parametrize("path", corpus_files("ldif/glue1-static-ce.ldif"))
def test_a_real_static_file(glue_ce, path):
    run = glue_ce("-static", path, "-mds-vo-name", "Nebraska")
    assert address(run) == "red.unl.edu:2119"
    assert run.figures("workq", "TotalCPUs LRMSVersion") == [444, "PBSPro_9.1.0.72982"]


@pytest.mark.parametrize(
    "text",
    [
        '\t-home "/opt/globus"\n\t-globus-gatekeeper-host gate.example.org\n\t-globus-gatekeeper-port 2120 # ours\n',
        'GLOBUS_GATEKEEPER_HOST="gate.example.org"\r\nexport GLOBUS_GATEKEEPER_PORT = 2120',
    ],
)
def test_the_globus_configuration_beats_the_static_file(with_static, write, text):
    run = with_static("dn: GlueCEUniqueID=b:2/jobmanager-pbs-long", "-globus-config-file", write("globus.conf", text))
    assert address(run) == "gate.example.org:2120"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("-globus-gatekeeper-port 2119", "globus.conf: the gatekeeper's host is undefined"),
        ("-globus-gatekeeper-host gate", "globus.conf: the gatekeeper's port is undefined"),
        ("-globus-gatekeeper-host gate\n-globus-gatekeeper-port http", "globus.conf:2: "),
        ('\n-globus-gatekeeper-host "gate', "globus.conf:2: "),
    ],
)
def test_a_globus_configuration_must_be_whole(glue_ce, write, text, cause):
    assert cause in glue_ce("-globus-config-file", write("globus.conf", text)).complaint


def test_the_hostname_script_names_the_host(glue_ce, script, write):
    arguments = ("-globus-hostname-script", script("name", "echo gate.example.org"))
    assert address(glue_ce(*arguments)) == "gate.example.org:2119"
    assert address(glue_ce(*arguments, "-globus-config-file", write("g.conf", "-port 7"))) == "gate.example.org:7"


@pytest.mark.parametrize(
    ("text", "cause"), [("exit 3", "exit status 3"), ("true", "not a host"), ("echo a; echo b", "not a host")]
)
def test_a_faulty_hostname_script_aborts(glue_ce, script, text, cause):
    assert cause in glue_ce("-globus-hostname-script", script("name", text)).complaint
