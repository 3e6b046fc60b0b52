"""The fault campaign in its quick form, and proof that it can fail."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jobferry
from campaign.oracle import Ledger
from testbed import slurm
from testbed.private import can_mount_privately
from tests.prerequisites import need_programs, unavailable

FAULTS = {
    "kill-submit": ["client killed in submit"],
    "kill-move": ["client killed in move"],
    "kill-fetch": ["client killed in fetch"],
    "cut-ssh": ["ssh cut in an upload", "ssh cut in a download"],
    "restart-sshd": ["sshd stopped and restarted"],
    "restart-slurmctld": ["slurmctld stopped and restarted"],
    "freeze-slurmctld": ["slurmctld frozen during sbatch"],
    "kill-runners": ["runner killed"],
    "fill-remote-disk": ["remote disk full"],
    "fill-local-disk": ["local disk full"],
    "delete-work-folder": ["work folder deleted"],
    "race-clients": ["two waits and a cancel"],
}


def campaign(*arguments, **environment):
    need_programs(*slurm.PROGRAMS)
    if not can_mount_privately():
        unavailable("there are no private mount namespaces")
    command = [sys.executable, "-m", "campaign", *arguments]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=os.environ | environment, stdout=subprocess.PIPE, timeout=900
    )
    return done.returncode, json.loads(done.stdout)


def test_every_kind_of_fault_takes_effect_and_breaks_no_guarantee():
    status, report = campaign("--stages", str(len(FAULTS)))
    assert (status, report["first violations"], report["figures"]["rounds"]) == (0, [], len(FAULTS))
    assert report["faults"].keys() >= {fault for faults in FAULTS.values() for fault in faults}


def test_it_fails_when_runners_ignore_their_tickets(tmp_path):
    runner = shutil.copytree(Path(jobferry.__file__).parent, tmp_path / "jobferry") / "sites/scripts/runner/lanes.sh"
    text = runner.read_text()
    # Each lane goes through the tickets once, and runs them whoever has them.
    for honest, heedless in {
        '[ -e "$jf_parcel/tickets/$1" ] || return': ":",
        '|| [ -f "$jf_claim" ] || return': '|| : >>"$jf_claim"',
        "then jf_took=yes; fi": "then :; fi",
    }.items():
        assert text.count(honest) == 1
        text = text.replace(honest, heedless)
    runner.write_text(text)
    status, report = campaign("--only", "kill-fetch", PYTHONPATH=str(tmp_path), TMPDIR=str(tmp_path))
    assert status == 1
    assert any("started again with no cause" in violation for violation in report["first violations"])


RAN, AGAIN = "start 1.1 10 1 north", "start 1.1 11 2 north"


@pytest.mark.parametrize(
    ("ledger", "reported", "violation"),
    [
        ([RAN, "end 1.1 10 made"], "succeeded", None),
        ([RAN, "harmed 1", AGAIN, "end 1.1 11 made"], "succeeded", None),
        ([RAN, "purged north", "retried 1.1", AGAIN, "end 1.1 11 made"], "succeeded", None),
        ([RAN, "purged north", AGAIN, "end 1.1 11 made"], "succeeded", "again with no cause"),
        ([RAN, "harmed 2", AGAIN, "end 1.1 11 made"], "succeeded", "again with no cause"),
        (["full north", "freed north", RAN, AGAIN, "end 1.1 11 made"], "succeeded", "again with no cause"),
        ([RAN, "harmed 1", AGAIN, "end 1.1 10 made", "end 1.1 11 made"], "succeeded", "live twice"),
        ([RAN, "end 1.1 10 barren"], "succeeded", "is reported as"),
        ([], "succeeded", "is reported as"),
        ([], "queued", "is reported as"),
        ([RAN], "failed lost", "is reported as"),
        ([RAN, "purged north"], "failed lost", None),
        ([], "cancelled", "is reported as"),
        (["cancelling 1.1", "cancelled 1.1", RAN], "cancelled", "after it was reported cancelled"),
        ([RAN, "end 1.1 10 made", "start 2.1 11 2 north"], "succeeded", "the journal does not know it"),
    ],
)
def test_the_oracle(ledger, reported, violation):
    state, _, cause = reported.partition(" ")
    report = {"id": "1.1", "state": state, "cause": cause or None, "detail": None, "cluster": "north"}
    oracle = Ledger(ledger)
    found = [*oracle.violations, *oracle.judge([report], faults_excuse=True)]
    assert [violation in text for text in found] == ([True] if violation else [])
