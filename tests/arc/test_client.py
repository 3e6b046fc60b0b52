"""Answers that a healthy A-REX cannot be made to give."""

import io
import json
import time

import pytest

from jobferry.batch.base import Ending, Phase, Refusal
from jobferry.model.errors import ClusterError
from jobferry.sites.arc.client import Client
from jobferry.sites.arc.credentials import Token
from jobferry.sites.arc.launcher import Report, parse_report
from jobferry.sites.arc.replies import Status, ending_from, status_from
from testbed.daemons import free_port

TOKEN = Token("a test", "secret")
JOB = '&(executable="/bin/true")'


@pytest.fixture
def ask(authority):
    return lambda server, **more: Client(server.url, TOKEN, authority.trusted, **more)


def reply(tree, status=201):
    return status, json.dumps(tree).encode()


@pytest.mark.parametrize(
    ("answer", "refusal", "complaint"),
    [
        (reply({"job": {"status-code": "500", "reason": "parsing error:\n')'"}}), Refusal.NEVER, "parsing error: ')'"),
        (reply({"job": {"status-code": "500", "reason": "Failed to create session"}}), Refusal.NOT_NOW, "session"),
        (reply({"job": {"status-code": "201", "id": "../x"}}), Refusal.UNCERTAIN, "no usable id"),
        ((201, b""), Refusal.UNCERTAIN, "0 jobs of 1"),
        ((201, b"<html>"), Refusal.UNCERTAIN, "not the JSON"),
        ((504, b""), Refusal.UNCERTAIN, "504"),
        ((503, b""), Refusal.NOT_NOW, "503"),
        (None, Refusal.UNCERTAIN, "broke off"),
    ],
)
def test_submission_that_gives_no_job_is_sorted_and_never_repeated(serve, ask, answer, refusal, complaint):
    server = serve(lambda _: answer)
    (receipt,) = ask(server).submit([JOB])
    assert (receipt.id, receipt.refusal, len(server.requests)) == (None, refusal, 1)
    assert complaint in receipt.complaint


def test_silence_leaves_only_the_jobs_that_were_sent_in_doubt(serve, ask):
    receipts = ask(serve(lambda _: time.sleep(1)), deadline_s=0.3).submit([JOB] * 150)
    assert [receipt.refusal for receipt in receipts] == [Refusal.UNCERTAIN] * 100 + [Refusal.NOT_NOW] * 50
    assert "did not answer within 0.3 s" in receipts[0].complaint


def test_submission_to_a_closed_port_surely_did_not_arrive():
    (receipt,) = Client(f"127.0.0.1:{free_port()}", TOKEN).submit([JOB])
    assert receipt.refusal is Refusal.NOT_NOW
    assert "cannot be reached: Connection refused" in receipt.complaint


def test_unverifiable_hosts_are_sent_nothing(serve, ask, tmp_path):
    untrusted, misnamed = serve(lambda _: reply({})), serve(lambda _: reply({}), certified_as="other.test")
    with pytest.raises(ClusterError, match="cannot be verified: unable to get local issuer"):
        Client(untrusted.url, TOKEN, tmp_path).info()
    with pytest.raises(ClusterError, match="cannot be verified: Hostname mismatch"):
        ask(misnamed).info()
    with pytest.raises(ClusterError, match="cannot read the trusted authorities"):
        Client(untrusted.url, TOKEN, tmp_path / "absent")
    assert untrusted.requests == misnamed.requests == []


def test_token_goes_only_to_the_verified_host(serve, ask):
    plain = serve(lambda _: reply({}), certified_as=None)
    with pytest.raises(ClusterError, match="not an https address"):
        ask(plain)
    redirecting = serve(lambda _: (307, b"", ("Location", plain.url)))
    with pytest.raises(ClusterError, match="307"):
        ask(redirecting).info()
    assert redirecting.requests[0][2]["Authorization"] == "Bearer secret"
    assert plain.requests == []


def test_listed_names_stay_inside_the_folder(serve, ask):
    top = {"file": ["good", "..", "../up", "/etc/passwd", "a/b", "", "nul\0", {}], "dir": ["..", ".", "sub"]}
    server = serve(lambda path: reply(top if path.endswith("session/") else {"file": "inner"}, 200))
    assert ask(server).files("id") == ["good", "sub/inner"]
    report = parse_report(b"changed ./ok\0changed ../up\0listed /etc/passwd\0exit x\0exit 1")
    assert report == Report(changed=frozenset({"ok"}))


def test_broken_transfers_are_errors(serve, ask):
    client = ask(serve(lambda _: (200, b"half", ("Transfer-Encoding", "chunked"))))
    with pytest.raises(ClusterError, match="broke off"):
        list(client.download("id", "out"))
    with pytest.raises(ClusterError, match="'in' has become shorter"):
        client.upload("id", "in", io.BytesIO(b"half"), 8)


@pytest.mark.parametrize(
    ("live", "published", "phase"),
    [
        ("RUNNING", "QUEUING", Phase.QUEUED),
        ("RUNNING", "ACCEPTED", Phase.QUEUED),
        ("RUNNING", "FAILED", Phase.RUNNING),
        ("FINISHED", "ACCEPTED", Phase.ENDED),
        ("EXECUTED", None, Phase.RUNNING),
        (None, "NOVEL", Phase.RUNNING),
    ],
)
def test_live_state_outranks_the_published_one(live, published, phase):
    assert status_from(live, published).phase is phase


@pytest.mark.parametrize(
    ("state", "errors", "ending"),
    [
        ("FAILED", "LRMS error: (-1) Job timeout", Ending.TIMEOUT),
        ("FAILED", "LRMS error: (271) job killed: vmem", Ending.MEMORY),
        ("FAILED", "LRMS error: (-1) Node fail", Ending.INTERRUPTED),
        ("FAILED", "User file: /in - Timeout waiting", Ending.INTERRUPTED),
        ("WIPED", "", None),
    ],
)
def test_ending_of_a_job_that_left_no_exit_code(state, errors, ending):
    assert ending_from(Status(Phase.ENDED, state), errors, Report()) is ending
