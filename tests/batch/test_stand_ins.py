"""The stand-in commands say what the real ones were recorded saying."""

import getpass
import re

import pytest

from testbed.standins.lsf import OpenLava
from testbed.standins.pbs import OpenPbs, Torque
from testbed.standins.scheduler import Call, Job
from tests.recordings.replay import Replay

KINDS = {"openpbs": OpenPbs, "torque": Torque, "openlava": OpenLava}


@pytest.fixture
def server(kind, monkeypatch):
    """With an array of the recorded scenario. Its members have no script, so none is started."""
    monkeypatch.setattr(getpass, "getuser", lambda: "alice")
    with KINDS[kind]() as stand_in:
        number = 114 if kind == "openlava" else 15
        stand_in.jobs += [
            Job(number, "arr", 1, "atlas", [stand_in.HOSTS[1]], started_at=1),
            Job(number, "arr", 3, "atlas"),
        ]
        yield stand_in


def shapes(text):
    """Its lines, unwrapped, without their figures and padding, and with only the first of a node's jobs."""
    text = re.sub(r"(jobs = [^,\n]*),.*", r"\1", text)
    return {re.sub(r"\d+", "0", " ".join(line.split())) for line in text.replace("\n\t", "").splitlines()} - {""}


PBS_LISTINGS = {"qstat -B -f": "qstat_B_f.txt", "qstat -Q -f": "qstat_Q_f.txt", "qstat -f -t": "qstat_f_t.txt"}
PBS_LISTINGS |= {"pbsnodes -a": "pbsnodes_a.txt", "qstat --version": "qstat_version.txt"}
LSF_LISTINGS = {"lsid": "lsid.txt", "bhosts -w": "bhosts_w.txt", "lshosts -w": "lshosts_w.txt"}
LSF_LISTINGS |= {"bqueues -l": "bqueues_l.txt", "bjobs -a -w": "bjobs_u_all_a_w.txt", "bparams -l": "bparams.txt"}


@pytest.mark.parametrize(
    ("kind", "command", "file"),
    [
        *((kind, *listing) for kind in ("openpbs", "torque") for listing in PBS_LISTINGS.items()),
        ("openpbs", "qstat -t", "qstat_t.txt"),
        *(("openlava", *listing) for listing in LSF_LISTINGS.items()),
    ],
)
def test_every_line_of_a_listing_was_recorded(server, kind, command, file):
    status, stdout, _ = server.answer(Call(command.split()))
    assert (status, bool(stdout)) == (0, True)
    # The recorded Torque had no limit on arrays.
    assert shapes(stdout) - shapes(Replay(kind).files[file].stdout) <= {"max_job_array_size = 0"}


@pytest.mark.parametrize(
    ("kind", "command", "file"),
    [
        ("openpbs", "qsub -q workq -N a -o o -J 1-5 /dev/null", "qsub_array.txt"),
        ("openpbs", "qsub -q workq -N a -o o /dev/null", "qsub_ok.txt"),
        ("openpbs", "qsub -q nosuch", "err_qsub_unknown_queue.txt"),
        ("openpbs", "qstat -f -t 9999.ce01", "err_qstat_unknown_job.txt"),
        ("torque", "qsub -q batch -N a -o o -t 1-5 /dev/null", "qsub_array.txt"),
        ("torque", "qsub -q nosuch", "err_qsub_unknown_queue.txt"),
        ("openlava", "bsub -q nosuch", "err_bsub_unknown_queue.txt"),
        ("openlava", "bkill -J arr[3] 0", "bkill_running.txt"),
    ],
)
def test_receipts_and_errors_are_as_recorded(server, kind, command, file):
    status, stdout, stderr = server.answer(Call(command.split()))
    recorded = Replay(kind).files[file]
    assert (status, shapes(stdout), stderr) == (recorded.status, shapes(recorded.stdout), recorded.stderr)


def test_no_jobs_is_a_failure_to_bjobs():
    recorded = Replay("openlava").files["empty_bjobs_a.txt"]
    with OpenLava() as server:
        assert server.answer(Call(["bjobs", "-a", "-w"])) == (recorded.status, "", recorded.stderr)
