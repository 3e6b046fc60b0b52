"""The three formats, and that a real directory takes the two that are LDIF."""

import json
import re
from datetime import datetime, timedelta
from itertools import groupby

import pytest

from jobferry.provider import schema


def test_records_come_in_the_specified_order(glue_ce, whole_site, script):
    run = glue_ce(*whole_site, "-host-info-bin", script("info", "echo 'dn: GlueHostUniqueID=a'; echo 'a: b'"))
    kinds = [kind for kind, _ in groupby(re.sub(r"(Bind).*|=.*", r"\1", dn) for dn, _ in run.entries)]
    assert kinds == [
        "GlueCEUniqueID",
        "GlueClusterUniqueID",
        "GlueSubClusterUniqueID",
        "GlueHostRemoteFileSystemName",
        "GlueCESEBind",
        "GlueHostUniqueID",
    ]


def test_a_record_has_classes_then_sorted_attributes_then_timestamps(glue_ce):
    _, ce = glue_ce("-ttl", "90").entries[0]
    names = list(ce)
    assert ce["objectClass"][:3] == ["GlueCETop", "GlueCE", "GlueSchemaVersion"]
    assert names[:3] == ["objectClass", "GlueSchemaVersionMajor", "GlueSchemaVersionMinor"]
    assert names[3:-4] == sorted(names[3:-4])
    assert names[-4:] == ["Mds-validfrom", "Mds-validto", "Mds-keepto", "entryTtl"]
    start, end = (datetime.strptime(ce[name][0], "%Y%m%d%H%M%SZ") for name in names[-4:-2])
    assert (end - start, ce["entryTtl"]) == (timedelta(seconds=90), ["90"])


@pytest.mark.parametrize("recording", ["openpbs", "torque", "openlava", "condor"])
@pytest.mark.parametrize("form", ["glue1", "glue2"])
def test_a_directory_takes_it(glue_ce, load, whole_site, recording, form):
    load(glue_ce("-format", form, on=recording))
    found = load(
        glue_ce("-format", form, "-subclusters", "many", "-mds-vo-name", "resource", *whole_site, on=recording)
    )
    assert '/O=Grid/CN=A, B + "C"\n' in found


def test_a_directory_takes_every_attribute_that_a_static_file_may_set(glue_ce, load, write):
    samples = {schema.Syntax.NUMBER: "7", schema.Syntax.BOOLEAN: "false"}
    lines = []
    for kind in (schema.CE, schema.CLUSTER, schema.SUBCLUSTER, schema.FILE_SYSTEM):
        lines.append(f"dn: {kind.naming}={'/sw' if kind is schema.FILE_SYSTEM else '.*'}")
        for attribute in kind.attributes.values():
            value = "Closed" if attribute.name.endswith("Status") else samples.get(attribute.syntax, "7")
            lines.append(f"{attribute.name}: {value}")
    static = write("static", "\n".join(lines))
    assert "GlueHostSMPLoadLast5Min: 7\n" in load(glue_ce("-static", static))
    assert "GLUE2ExecutionEnvironmentCPUClockSpeed: 7\n" in load(glue_ce("-static", static, "-format", "glue2"))


def test_the_timestamps_are_why_a_directory_would_refuse_it(glue_ce, load):
    with pytest.raises(RuntimeError, match=r"Mds-validfrom|entryTtl"):
        load(glue_ce("-ttl", "60"))


def test_glue2_shares_count_in_seconds(glue_ce):
    share = glue_ce("-format", "glue2").records("GLUE2Share", "GLUE2ComputingShareMappingQueue")["short"]
    expected = {
        "MaxWallTime": "1800",
        "DefaultWallTime": "1500",
        "MaxCPUTime": "900",
        "MaxMainMemory": "1024",
        "RunningJobs": "2",
        "WaitingJobs": "3",
        "ServingState": "production",
        "EstimatedWorstWaitingTime": "4500",
    }
    assert {name: share[f"GLUE2ComputingShare{name}"] for name in expected} == expected


def test_glue2_keys_lead_from_a_vo_to_its_hardware(glue_ce, whole_site):
    run = glue_ce("-format", "glue2", "-subclusters", "many", *whole_site, on="openlava")
    policies = run.records("GLUE2MappingPolicy", "GLUE2MappingPolicyShareForeignKey")
    shares = run.records("GLUE2Share", "GLUE2ShareID")
    environments = run.records("GLUE2ExecutionEnvironment", "GLUE2ResourceID")
    [share] = [
        shares[key]
        for key, policy in policies.items()
        if "VO:atlas" in policy["GLUE2PolicyRule"] and key.endswith("long")
    ]
    environment = environments[share["GLUE2ComputingShareExecutionEnvironmentForeignKey"]]
    assert (environment["GLUE2EntityName"], environment["GLUE2ExecutionEnvironmentMainMemorySize"]) == ("wn02", "24102")
    assert "GLUE2ServiceAdminDomainForeignKey: EXAMPLE\n" in run.stdout


def test_json_has_real_types_and_null_for_no_limit(glue_ce, whole_site):
    document = json.loads(glue_ce("-format", "json", "-queue", "long", *whole_site).stdout)
    [ce], [subcluster] = document["computing_elements"], document["subclusters"]
    assert (ce["GlueCEStateRunningJobs"], ce["GlueCEPolicyMaxTotalJobs"]) == (2, None)
    assert ce["GlueCECapability"] == ["CPUScalingReferenceSI00=2000"]
    assert subcluster["GlueHostNetworkAdapterOutboundIP"] is True
    assert [binding["GlueCESEBindSEUniqueID"] for binding in document["bindings"]] == [
        "se1.example.org",
        "se2.example.org",
    ]
