"""Indexes and GRISes that nest, loop, fail or limit their answers."""

import contextlib
import re
import socket
import subprocess
import sys
import threading
import time

import pytest

from jobferry.grid import crawl, ldap
from jobferry.grid.discovery import discover
from jobferry.grid.identity import Identity
from jobferry.model.errors import JobferryError
from testbed.daemons import free_port
from testbed.grid import Giis, Gris, Silent, cluster_url, dead_index, registration_entry
from tests.grid.samples import ARC, LOCAL, NOBODY, SUBJECT, entry, names, ng_cluster, ng_queue, ng_site, ng_users, read


@pytest.fixture
def told():
    return []


@pytest.fixture
def find(told):
    def run(index, identity=NOBODY, timeout_s=20, wanted=None):
        return discover([getattr(index, "url", index)], identity, timeout_s, told.append, wanted)

    return run


@pytest.fixture
def misbehaving(start):
    """A server whose one connection is handed to a function."""

    def serve(talk):
        server = start(Silent())

        def run():
            with contextlib.suppress(OSError), server.socket.accept()[0] as connection:
                connection.recv(100)
                talk(connection)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return server.registration("odd"), thread

    return serve


def errors(clusters):
    return {cluster.name: cluster.error and cluster.error.split(": ", 1)[1] for cluster in clusters}


def test_nested_indexes_with_a_loop_and_duplicates(start, find, told, north, south):
    inner = start(Giis([south, north]))
    outer = start(Giis([north, inner.url, dead := dead_index()]))
    inner.registrants += [outer.url.replace("index", "INDEX"), inner.url]
    assert names(find(outer)) == ["north", "south"]
    assert (outer.queries, inner.queries) == (1, 1)
    assert told == [f"{dead.lower()}: cannot be reached: Connection refused"]


def test_registrations_that_are_skipped(start, find, told, north, south):
    index = start(Giis([north, f"ldap://127.0.0.1:{free_port()}/nordugrid-se-name=disk,{LOCAL}"]))
    index.entries = [
        registration_entry(south, "PURGED"),
        re.sub(r"Mds-Service-port.*\n", "", registration_entry(cluster_url(1, "incomplete"))),
        registration_entry(cluster_url(1, "bad")).replace("port: 1", "port: 70000"),
    ]
    assert names(find(index)) == ["north"]
    assert len(told) == 1
    assert "the registration of bad is left out: '127.0.0.1:70000' does not name a host" in told[0]


def test_an_index_behind_a_stock_slapd(start, find, north):
    assert names(find(start(Giis([north], stock=True)))) == ["north"]


def test_dead_and_silent_grises_come_back_with_their_cause(start, find, north):
    index = start(Giis([north, start(Silent()).registration("quiet"), cluster_url(free_port(), "gone")]))
    assert errors(find(index, timeout_s=1.5)) == {
        "gone": "cannot be reached: Connection refused",
        "north": None,
        "quiet": "did not answer within 1.5 s",
    }


def test_grises_are_asked_side_by_side(start, find, misbehaving):
    together = threading.Barrier(3, timeout=10)
    urls = [misbehaving(lambda connection: together.wait())[0].replace("odd", name) for name in "abc"]
    assert errors(find(start(Giis(urls)))) == dict.fromkeys("abc", "closed the connection")
    assert not together.broken


def test_a_server_that_trickles_is_hung_up_on(start, find, misbehaving):
    def trickle(connection):
        connection.sendall(b"\x30\x84\x00\xff\xff\xff")
        while True:
            connection.sendall(b"x")
            time.sleep(0.02)

    url, server = misbehaving(trickle)
    assert errors(find(start(Giis([url])), timeout_s=1)) == {"odd": "did not answer within 1 s"}
    server.join(10)
    assert not server.is_alive()


def test_a_name_look_up_that_hangs_meets_the_deadline(start, find, north, monkeypatch):
    look_up, over = socket.getaddrinfo, threading.Event()

    def hanging(host, *arguments, **options):
        if host == "127.0.0.1":
            return look_up(host, *arguments, **options)
        over.wait(30)
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", hanging)
    clusters = find(start(Giis([north, cluster_url(1, "lost").replace("127.0.0.1", "lost.invalid")])), timeout_s=1.5)
    over.set()
    assert errors(clusters) == {"lost": "did not answer within 1.5 s", "north": None}


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"\x30\x03abc", "does not answer in LDAP"),
        (b"\x30\x84\x7f\xff\xff\xff" + bytes(2**21), "it sent more than the limit of 1 MB"),
    ],
    ids=["garbage", "flood"],
)
def test_a_server_that_is_no_directory(start, find, misbehaving, monkeypatch, north, sent, cause):
    monkeypatch.setattr(ldap, "LARGEST_ANSWER_MB", 1)
    url, _ = misbehaving(lambda connection: connection.sendall(sent))
    assert errors(find(start(Giis([url, north])))) == {"north": None, "odd": cause}


@pytest.mark.parametrize(
    ("bound", "value", "said"), [("DEEPEST_INDEX", 1, "only 1 deep"), ("MOST_SERVERS", 3, "most 3")]
)
def test_bounds_on_depth_and_servers(start, find, told, monkeypatch, north, south, bound, value, said):
    monkeypatch.setattr(crawl, bound, value)
    assert names(find(start(Giis([north, start(Giis([south])).url])))) == ["north"]
    assert said in told[0]


def test_unwanted_clusters_are_not_asked(start, find, north):
    other = start(Silent())
    index = start(Giis([north, other.registration("other")]))
    assert names(find(index, wanted=lambda known: "north" in known)) == ["north"]
    assert find(index, wanted=lambda known: False) == []
    other.socket.setblocking(False)
    with pytest.raises(BlockingIOError):
        other.socket.accept()


def test_referrals_are_not_followed(start, find, south):
    elsewhere = start(Silent())
    gris = start(Gris(ng_site("north"), [f"referral {elsewhere.url}"]))
    gris.add(entry(f"cn=more,{LOCAL}", "referral extensibleObject", ref=f"{elsewhere.url}/o=grid"))
    assert names(find(gris)) == ["north"]
    with pytest.raises(JobferryError, match="lists no cluster"):
        find(f"{gris.url}/o=other")
    elsewhere.socket.setblocking(False)
    with pytest.raises(BlockingIOError):
        elsewhere.socket.accept()


def test_a_directory_that_refuses_strangers(start, find):
    with pytest.raises(JobferryError, match="refuses anonymous access"):
        find(start(Gris(ng_site("north"), ["disallow bind_anon"])))


@pytest.mark.parametrize(
    "limit", ["size.soft=3 size.hard=3 size.prtotal=unlimited", "7", "size.prtotal=disabled", "size.pr=2"]
)
def test_size_limits_and_pages(start, find, told, monkeypatch, limit):
    monkeypatch.setattr(ldap, "_PAGE_SIZE", 3)
    queues = [f"q{number}" for number in range(20)]
    text = ng_cluster("north") + "".join(ng_queue("north", name) for name in queues)
    (cluster,) = find(start(Gris(text, [f"sizelimit {limit}"])))
    assert sorted(names(cluster.queues)) == sorted(queues)
    assert told == []


def test_a_size_limit_that_cannot_be_passed_is_reported(start, find, told, monkeypatch):
    monkeypatch.setattr("jobferry.grid.visit._LONGEST_FILTER", 0)
    text = ng_cluster("north") + "".join(ng_queue("north", name) for name in "abcd")
    assert len(find(start(Gris(text, ["sizelimit 2"])))[0].queues) == 2
    assert "queues may be missing" in told[0]


@pytest.mark.parametrize(
    ("subject", "verdicts"),
    [
        (SUBJECT, [True, False, None]),
        ("CN=User One,O=Grid", [True, False, None]),
        ("/O=Grid/CN=Two (a*b)/emailAddress=two@example.org", [True, True, None]),
        ("/O=Grid/CN=Åsa", [False, True, None]),
        ("*)(objectClass=*", [False, False, None]),
        (None, [None, None, None]),
    ],
)
def test_user_entries(start, find, subject, verdicts):
    second = "/O=Grid/CN=Two (a*b)/Email=two@example.org"
    text = ng_cluster("north") + "".join(ng_queue("north", name) for name in "abc")
    text += ng_users("north", "a", [second, SUBJECT]) + ng_users("north", "b", [r"/O=Grid/CN=\xC3\x85sa", second])
    (cluster,) = find(start(Gris(text)), Identity(subject))
    assert {queue.name: queue.authorised for queue in cluster.queues} == dict(zip("abc", verdicts, strict=True))


def valid_until(minutes):
    return {"Mds_validto": time.strftime("%Y%m%d%H%M%SZ", time.gmtime(time.time() + 60 * minutes))}


def test_expired_records(start, find, told):
    skewed = ng_site("skewed", **valid_until(-3)) + ng_queue("skewed", "old", **valid_until(-30))
    gris = start(Gris(skewed + ng_site("stale", Mds_validto="20070925162618Z")))
    clusters = find(start(Giis([gris.registration("skewed"), gris.registration("stale")])))
    assert errors(clusters) == {"skewed": None, "stale": "its records expired at 2007-09-25 16:26 UTC"}
    assert names(clusters[0].queues) == ["main"]
    assert re.search("left out 1 record that had expired by .* such as old", told[0])


def arc_records(created):
    def dated(text):
        text = re.sub(
            r"(GLUE2EntityCreationTime:).*", time.strftime(r"\1 %Y-%m-%dT%H:%M:%SZ", time.gmtime(created)), text
        )
        records = re.sub(r"Mds-valid.*\n", "", text).split("\n\n")
        return "\n\n".join(sorted(records, key=lambda record: record.strip().partition("\n")[0].count(","))) + "\n\n"

    return [dated((ARC / f"{schema}.provider.ldif").read_text()) for schema in ("nordugrid", "glue2")]


def test_an_arc_gris_in_two_schemas_is_one_cluster(start, find, told):
    text = "".join(arc_records(time.time()))
    gris = start(Gris(text))
    (cluster,) = find(start(Giis([gris.registration("localhost")])))
    assert cluster.arc_url == "https://localhost:8443/arex"
    assert {queue.name: queue for queue in cluster.queues} == {queue.name: queue for queue in read(text)[0].queues}
    assert told == []


def test_glue2_records_expire_too(start, find):
    with pytest.raises(JobferryError, match="its records expired at"):
        find(f"{start(Gris(arc_records(time.time() - 86400)[1])).url}/o=glue")


def test_importing_discovery_loads_no_ldap_library():
    check = "import sys, jobferry.grid.discovery; assert 'ldap3' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
