"""Small records in each schema. Keyword arguments are attributes, without their class's prefix."""

from pathlib import Path

from jobferry.grid.identity import Identity
from jobferry.grid.sources import clusters_in_ldif

ARC = Path(__file__).parents[1] / "recordings" / "arc-6.17"
SUBJECT = "/O=Grid/CN=User One"
NOBODY = Identity()
LOCAL = "Mds-Vo-name=local,o=grid"
SERVICE = "GLUE2ServiceID=s,GLUE2GroupID=resource,o=glue"


def entry(dn, classes, prefix="", **values):
    lines = [f"dn: {dn}", *(f"objectClass: {name}" for name in classes.split())]
    for name, value in values.items():
        attribute = name.replace("_", "-") if name.startswith("Mds") else prefix + name.replace("_", "-")
        lines += [f"{attribute}: {each}" for each in (value if isinstance(value, list) else [value])]
    return "\n".join(lines) + "\n\n"


def ng_cluster(host, **values):
    values = {"contactstring": f"gsiftp://{host}:2811/jobs"} | values
    return entry(f"nordugrid-cluster-name={host},{LOCAL}", "nordugrid-cluster", "nordugrid-cluster-", **values)


def ng_queue(host, queue="main", **values):
    dn = f"nordugrid-queue-name={queue},nordugrid-cluster-name={host},{LOCAL}"
    return entry(dn, "nordugrid-queue", "nordugrid-queue-", **{"status": "active"} | values)


def ng_users(host, queue, subjects, **values):
    group = f"nordugrid-info-group-name=users,nordugrid-queue-name={queue},nordugrid-cluster-name={host},{LOCAL}"
    return entry(group, "nordugrid-info-group") + "".join(
        entry(
            f"nordugrid-authuser-name=u{number},{group}", "nordugrid-authuser", "nordugrid-authuser-", sn=sn, **values
        )
        for number, sn in enumerate(subjects)
    )


def ng_site(host, **values):
    return ng_cluster(host, **values) + ng_queue(host, **{k: v for k, v in values.items() if k.startswith("Mds")})


def ce(contact="ce.example.org:2119/jobmanager-pbs", queue="main", **values):
    values = {"Name": queue, "StateStatus": "Production", "InfoLRMSType": contact.rpartition("-")[2]} | values
    return entry(f"GlueCEUniqueID={contact}-{queue},{LOCAL}", "GlueCE", "GlueCE", **values)


def service(**endpoint):
    endpoint = {"URL": "https://ce.example.org/arex", "InterfaceName": "org.nordugrid.arcrest"} | endpoint
    return entry(SERVICE, "GLUE2ComputingService") + entry(
        f"GLUE2EndpointID=e,{SERVICE}", "GLUE2ComputingEndpoint", "GLUE2Endpoint", **endpoint
    )


def share(name, rules=(), **values):
    dn = f"GLUE2ShareID={name},{SERVICE}"
    values = {"MappingQueue": "main", "ServingState": "production"} | values
    policy = entry(f"GLUE2PolicyID=p,{dn}", "GLUE2MappingPolicy", "GLUE2Policy", Rule=list(rules)) if rules else ""
    return entry(dn, "GLUE2ComputingShare", "GLUE2ComputingShare", **values) + policy


def read(text, identity=NOBODY):
    """The clusters of sound records."""
    told = []
    clusters = clusters_in_ldif(text, "saved.ldif", identity, told.append)
    assert told == (
        [] if clusters else ["saved.ldif: describes no cluster in the NorduGrid, GLUE 1.3 or GLUE 2 schema"]
    )
    return clusters


def only_queue(text, identity=NOBODY):
    (cluster,) = read(text, identity)
    (queue,) = cluster.queues
    return queue


def names(things):
    return [each.name for each in things]
