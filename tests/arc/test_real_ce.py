"""Jobs on a real A-REX."""

import io
import json
import os
import subprocess
import time

import pytest

from jobferry.batch.base import Ending, Phase, Refusal
from jobferry.model.errors import ClusterError
from jobferry.model.job import Attribute, Condition, Input, Job, Notice, Output, Resources, Source, Streams, Wishes
from jobferry.sites.arc.client import Client, for_each
from jobferry.sites.arc.credentials import read_proxy
from jobferry.sites.arc.launcher import LAUNCHER, OWN_PREFIX, launcher_script, stream_names
from jobferry.sites.arc.xrsl import Upload, needs_delegation, server_xrsl
from testbed.certificates import Authority
from testbed.daemons import until
from tests.prerequisites import need_programs

pytestmark = pytest.mark.xdist_group("arc")

AWKWARD_NAMES = ["a b.txt", 'it\'s "so"', "100%25 #1?.dat", "données/été & co", "a;b=c+d", "back\\slash", "x:y", "-n"]
AWKWARD_NAMES += [os.fsdecode(b"latin\xe9")]


@pytest.fixture
def client(arc_ce):
    client = Client(arc_ce.url, read_proxy(arc_ce.proxy), arc_ce.trusted)
    yield client
    client.close()


def shell(script, **more):
    return Job("test", ("sh", "-c", script), **more)


def described(job, name="test", queue="main", environments=(), **more):
    return server_xrsl(job, job.resources, queue, environments, name, **more)


def send(client, job, files=None, environments=(), folders=(), launch=True):
    files = files or {}
    uploads = [Upload(name, len(content), content.startswith(b"#!")) for name, content in files.items()]
    downloads = [(entry.name, entry.location) for entry in job.inputs if entry.source is Source.URL]
    delegation = client.delegate() if needs_delegation(job) else None
    text = described(job, environments=environments, uploads=uploads, downloads=downloads, delegation=delegation)
    # Among others, a description is parsed and written again, which a single one is not.
    receipt, _ = client.submit([text, described(job, queue="none")])
    assert receipt.id, receipt.complaint

    def upload(name, content):
        client.upload(receipt.id, name, io.BytesIO(content), len(content))

    assert not any(for_each(list(files), lambda name: upload(name, files[name])))
    if launch:
        upload(LAUNCHER, launcher_script(7, 42, job, job.resources, folders))
    return receipt.id


def ended(client, job_id):
    until(lambda: client.status([job_id])[job_id].phase is Phase.ENDED, "the job to end", 40)
    return client.details([job_id])[job_id]


def read(client, job_id, name, offset=0):
    return b"".join(client.download(job_id, name, offset))


def results(client, job_id):
    return [name for name in client.files(job_id) if not name.startswith(OWN_PREFIX)]


def test_information_names_the_queue(client):
    assert '"MappingQueue": "main"' in json.dumps(client.info())


def test_files_go_in_and_come_out_under_awkward_names(client):
    files = {name: os.fsencode(name) for name in AWKWARD_NAMES} | {"empty": b"", "big": os.urandom(3_000_000)}
    script = '#!/bin/sh\nmkdir -p out/données; for f; do cp "./$f" "out/$f"; done; touch hollow/scrap\n'.encode()
    outputs = (Output("out"), *map(Output, AWKWARD_NAMES))
    job = Job("copy", ("./run", *files), inputs=(Input("run", "/run"),), outputs=outputs)
    job_id = send(client, job, files | {"run": script}, folders=["hollow"])
    details = ended(client, job_id)
    assert (details.ending, details.report.exit_code, details.errors) == (Ending.COMPLETED, 0, "")
    assert (details.name, details.report.host, details.report.missing) == ("test", os.uname().nodename, "")
    assert results(client, job_id) == sorted([*AWKWARD_NAMES, *(f"out/{name}" for name in files)])
    assert {name: read(client, job_id, f"out/{name}") for name in files} == files
    assert read(client, job_id, "out/big", 2_999_000) == files["big"][2_999_000:]
    assert read(client, job_id, "out/big", 3_000_000) == read(client, job_id, "out/big", 4_000_000) == b""

    assert client.clean([job_id, "nosuch"]) == {}
    until(lambda: not client.status([job_id]), "the job to vanish", 20)
    assert client.files(job_id) is None


def test_arguments_and_variables_arrive_unchanged(client):
    words = ["a  b", "", "'\"", "$(id) `id` $HOME", "one\ntwo\n", "é→", "\\n\\", "(* x", "*"]
    script = 'printf "%s\\0" "$@" "$ODD" "$DEMO" "$JOBFERRY_JOB"'
    job = Job("words", ("sh", "-c", script, "sh", *words), environment=(("ODD", "".join(words)), ("LEVEL", "3")))
    job_id = send(client, job, environments=[("APPS/DEMO-1.0", "fast")])
    assert ended(client, job_id).report.exit_code == 0
    printed = read(client, job_id, stream_names(job)[0]).decode().split("\0")
    assert printed == [*words, "".join(words), "fast ", "7.42", ""]


def test_failed_job_keeps_its_streams_and_outputs(client):
    streams = Streams(stdin="in put", stdout="logs/my out")
    job = shell("cat; echo why >&2; touch part; exit 3", streams=streams, outputs=(Output("part"),), reruns=0)
    job_id = send(client, job, {"in put": b"fed"})
    details = ended(client, job_id)
    assert (details.status.state, details.ending, details.report.exit_code) == ("FAILED", Ending.COMPLETED, 3)
    assert [read(client, job_id, name) for name in stream_names(job)] == [b"fed", b"why\n"]
    assert results(client, job_id) == ["logs/my out", "part"]


def test_missing_outputs_are_reported(client):
    outputs = (Output("here"), Output("gone"), Output("d/*.csv", pattern=True), Output("d/*.png", pattern=True))
    job_id = send(client, shell("mkdir d; touch here d/a.csv", outputs=outputs))
    assert ended(client, job_id).report.missing == (
        "the job did not make its output gone; the job made no file that matches its output d/*.png"
    )
    assert results(client, job_id) == ["d/a.csv", "here"]


def test_outputs_that_are_links_or_look_like_lists_come_back(client):
    job_id = send(client, shell("echo hi >real; ln -s real link; touch @at", outputs=(Output("link"), Output("@at"))))
    assert ended(client, job_id).errors == ""
    assert {"link", "@at"} <= set(results(client, job_id))
    assert read(client, job_id, "link") == b"hi\n"


def test_job_without_declared_outputs_keeps_all_and_tells_what_changed(client):
    job = shell("echo more >>edited; mkdir d; touch d/new", inputs=(Input("edited", "/e"), Input("same", "/s")))
    job_id = send(client, job, {"edited": b"1", "same": b"2"})
    changed = ended(client, job_id).report.changed
    assert results(client, job_id) == ["d/new", "edited", "same"]
    assert changed & {"d/new", "edited", "same"} == {"d/new", "edited"}


def test_site_transfers_urls_without_a_delegation(client, serve):
    def answer(path):
        return (404, b"") if path.endswith("/out") and store.requests[-1][0] != "PUT" else (200, b"fetched")

    store = serve(answer, certified_as=None)
    inputs, outputs = (Input("in", f"{store.url}/in", Source.URL),), (Output("out", f"{store.url}/out"),)
    job = shell("tr a-z A-Z <in >out", inputs=inputs, outputs=outputs)
    assert not needs_delegation(job)
    details = ended(client, send(client, job))
    assert details.status.state == "FINISHED", details.errors
    assert ("PUT", b"FETCHED") in [(method, body) for method, _, _, body in store.requests]


def test_delegated_proxy_is_valid_and_allows_a_list_of_outputs(client, arc_ce):
    job_id = send(client, shell("touch a b; echo a >list", outputs=(Output("list", listing=True),)))
    assert ended(client, job_id).report.listed == ("a",)
    assert {"a", "b"}.intersection(results(client, job_id)) == {"a"}
    delegated = arc_ce.folder / f"control/job.{job_id}.proxy"
    assert job_id in Client(arc_ce.url, read_proxy(delegated), arc_ce.trusted).job_ids()


def test_killed_job_is_cancelled_and_keeps_what_it_printed(client):
    job = shell("echo begun; sleep 100")
    job_id = send(client, job)
    until(lambda: client.details([job_id])[job_id].report.host, "the job to start", 30)
    until(lambda: client.status([job_id])[job_id].phase is Phase.RUNNING, "the site to publish it", 30)
    assert client.kill([job_id]) == {}
    details = ended(client, job_id)
    assert (details.ending, details.report.exit_code) == (Ending.CANCELLED, None)
    assert read(client, job_id, stream_names(job)[0]) == b"begun\n"


def test_job_is_found_by_its_token_and_cannot_start_without_its_launcher(client):
    (receipt,) = client.submit([described(shell("true"), "lost.jf-0123456789abcdef")])
    until(
        lambda: client.find("0123456789abcdef") == {receipt.id: "lost.jf-0123456789abcdef"}, "A-REX to store its name"
    )
    assert client.find("0123456789abcdef", known=[receipt.id]) == {}
    time.sleep(2)
    assert client.status([receipt.id, "nosuch"])[receipt.id].state == "PREPARING"
    client.kill([receipt.id])
    details = ended(client, receipt.id)
    assert (details.ending, details.report.host) == (Ending.CANCELLED, None)


def test_one_bad_job_in_a_batch_refuses_no_other(client):
    job = shell("true", dry_run=True)
    good, unknown_queue, unparsable, last = client.submit(
        [described(job), described(job, queue="nope"), "&(executable=", described(job)]
    )
    assert (unknown_queue.refusal, unparsable.refusal) == (Refusal.NEVER, Refusal.NEVER)
    assert "queue nope" in unknown_queue.complaint
    assert "parsing error" in unparsable.complaint
    assert good.id != last.id
    assert all("dryrun" in ended(client, receipt.id).errors for receipt in (good, last))


def test_requests_reach_the_batch_system_in_its_units(client, arc_ce):
    job = shell(
        "true",
        resources=Resources(cpus=4, nodes=2, memory_mb=1000, walltime_s=90, cputime_s=300, exclusive=True),
        requires=(Condition(Attribute.DISK, ">=", "10"),),
        wishes=Wishes(priority=70, start_at=4102444800, notices=(Notice("e", ("user@localhost",)),)),
        grid_attributes=(("lifetime", '"3" "hours"'), ("acl", '"<gacl version="0.0.1"/>"')),
        log_folder="log",
        reruns=2,
    )
    job_id = send(client, job, launch=False)
    options = (arc_ce.folder / f"control/job.{job_id}.grami").read_text().replace("joboption_", "").split()
    wanted = "walltime=90 cputime=300 memory=250 count=4 countpernode=2 exclusivenode=true disk=10 priority=70"
    assert set(wanted.split()) <= set(options)
    recorded = client.diagnosis(job_id, "local").decode().splitlines()
    assert {"processtime=21000101000000Z", "rerun=2", "gmlog=log"} <= set(recorded)
    assert "lifetime=0" not in recorded
    assert b"<gacl" in client.diagnosis(job_id, "acl")
    assert any(line.startswith("notify=e") and line.endswith("user@localhost") for line in recorded)


def test_strangers_are_told_why(arc_ce, tmp_path):
    unlisted = read_proxy(arc_ce.authority.proxy(tmp_path / "unlisted", user="stranger"))
    with pytest.raises(ClusterError, match="does not accept this credential"):
        Client(arc_ce.url, unlisted, arc_ce.trusted).job_ids()
    foreign = read_proxy(Authority(tmp_path).proxy(tmp_path / "foreign"))
    with pytest.raises(ClusterError, match="proxy"):
        Client(arc_ce.url, foreign, arc_ce.trusted).job_ids()


def test_arcsub_can_drive_the_bed(client, arc_ce, tmp_path):
    need_programs("arcsub")
    (tmp_path / "job.xrsl").write_text('&(executable="/bin/true")(jobname="by-arcsub")')
    command = ["arcsub", "-C", arc_ce.url, "-T", "arcrest", "-Q", "arcrest", tmp_path / "job.xrsl"]
    subprocess.run(command, env=arc_ce.client_environment, check=True, timeout=60)
    assert list(client.find("by-arcsub").values()) == ["by-arcsub"]
