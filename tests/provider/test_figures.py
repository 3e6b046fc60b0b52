"""The published figures, against what was set up on the recorded clusters."""

import pytest

from jobferry.batch.base import Result
from tests.recordings.replay import Replay

NONE = 999999999
NEVER = 2146660842
COLUMNS = (
    "Status Priority RunningJobs WaitingJobs TotalJobs MaxRunningJobs MaxTotalJobs MaxCPUTime MaxWallClockTime "
    "TotalCPUs FreeCPUs"
)
TIMES = "WorstResponseTime EstimatedResponseTime"


def table(run):
    return {queue: run.figures(queue, COLUMNS) for queue in run.ces}


@pytest.mark.parametrize(("recording", "default"), [("openpbs", "workq"), ("torque", "batch")])
def test_pbs(glue_ce, recording, default):
    assert table(glue_ce(on=recording)) == {
        default: ["Production", 0, 0, 1, 1, NONE, NONE, 4800, 5760, 12, 3],
        "short": ["Production", 80, 2, 3, 5, 2, 5, 15, 30, 12, 3],
        "long": ["Production", 20, 2, 1, 3, 2, NONE, 2880, 4320, 12, 3],
        "atlas": ["Production", 50, 2, 3, 5, NONE, NONE, 4800, 720, 12, 3],
        "disabledq": ["Draining", 10, 0, 0, 0, NONE, NONE, 4800, 5760, 12, 3],
        "stoppedq": ["Queueing", 15, 0, 2, 2, NONE, 10, 4800, 5760, 12, 3],
        "route": ["Production", 0, 0, 0, 0, NONE, NONE, 2880, 4320, 12, 3],
    }


def test_lsf(glue_ce):
    assert table(glue_ce(on="openlava")) == {
        "short": ["Production", 80, 2, 3, 5, 2, 5, 15, 30, 4, 2],
        "atlas": ["Production", 50, 2, 3, 5, 12, 12, NONE, 720, 12, 3],
        "normal": ["Production", 30, 0, 1, 1, 12, 12, NONE, NONE, 12, 3],
        "long": ["Production", 20, 2, 1, 3, 5, 5, 2880, 4320, 8, 1],
        "stoppedq": ["Queueing", 15, 0, 2, 2, 10, 10, NONE, NONE, 12, 3],
        "closedq": ["Draining", 10, 0, 0, 0, 12, 12, 60, NONE, 12, 3],
    }


@pytest.mark.parametrize("recording", ["condor", "condor-25"])
def test_condor(glue_ce, recording):
    assert table(glue_ce(on=recording)) == {"testpool": ["Production", 0, 6, 5, 11, 12, 200, 1440, 1440, 12, 3]}


@pytest.mark.parametrize(
    ("recording", "version"),
    [("openpbs", "23.06.06"), ("torque", "6.1.3"), ("openlava", "4.0dev4"), ("condor", "23.9.6")],
)
def test_version(glue_ce, recording, version):
    assert {ce["GlueCEInfoLRMSVersion"] for ce in glue_ce(on=recording).ces.values()} == {version}


def test_condor_limits_come_from_flags(glue_ce):
    run = glue_ce("-maxcputime", "01:30:59", "-maxwalltime", "100:00:00", on="condor")
    assert run.figures("testpool", "MaxCPUTime MaxWallClockTime") == [90, 6000]


def test_condor_without_a_job_limit_allows_twice_its_slots(glue_ce):
    pool = Replay("condor")
    pool.answers["condor_config_val MAX_JOBS_RUNNING"] = Result(1, stderr="Not defined: MAX_JOBS_RUNNING\n")
    assert glue_ce("-lrms", "condor", on=pool).figures("testpool", "MaxTotalJobs") == [24]


def test_pbs_falls_back_on_default_times(glue_ce):
    pbs = Replay("openpbs")
    pbs.edit("qstat -B -f", "    resources_max.walltime = 96:00:00\n", "")
    assert glue_ce(on=pbs).figures("workq", "MaxWallClockTime MaxObtainableWallClockTime") == [60, NONE]


def test_a_limit_under_a_minute_is_not_zero(glue_ce):
    pbs = Replay("openpbs")
    pbs.edit("qstat -Q -f", "cput = 00:15:00", "cput = 30")
    assert glue_ce(on=pbs).figures("short", "MaxCPUTime") == [1]


def test_response_times(glue_ce):
    run = glue_ce()
    assert run.figures("short", TIMES) == [5 * 1800 // 2, 2250]
    assert run.figures("atlas", TIMES) == [5 * 43200 // 12, 9000]


def test_a_routing_queue_waits_as_long_as_its_best_destination(glue_ce):
    assert glue_ce().figures("route", f"{TIMES} FreeJobSlots") == [4500, 2250, 0]


def test_lsf_response_uses_cpu_power_and_remaining_time(glue_ce):
    # Five queues share wn01's 4 slots, and two jobs have run for 120 s each.
    assert glue_ce(on="openlava").figures("short", TIMES) == [(5 * 1800 - 240) * 5 // 4, 5475]


def test_immediate_start_needs_few_waiting_jobs_and_room_to_run(glue_ce):
    assert glue_ce("-idle-job-threshold", "0.59").figures("atlas", TIMES) == [18000, 9000]
    run = glue_ce("-idle-job-threshold", "0.6")
    assert run.figures("atlas", TIMES) == [0, 0]
    assert run.figures("short", TIMES) == [4500, 2250]


def test_an_empty_queue_promises_no_wait_only_if_it_can_start_a_job(glue_ce):
    pbs = Replay("openpbs")
    for command, file in {"qstat -Q -f": "qstat_Q_f", "pbsnodes -a": "pbsnodes_a"}.items():
        pbs.answers[command] = pbs.files[f"empty_{file}.txt"]
    pbs.answers["qstat -t"] = ""
    run = glue_ce(on=pbs)
    assert run.figures("short", f"{TIMES} FreeCPUs FreeJobSlots") == [0, 0, 12, 2]
    assert run.figures("disabledq", TIMES) == [28800, 14400]


def test_a_queue_with_no_working_node_never_responds(glue_ce):
    lsf = Replay("openlava")
    lsf.edit("bhosts -w", "wn01               ok", "wn01          unavail")
    assert glue_ce("-lrms", "lsf", on=lsf).figures("short", f"{TIMES} TotalCPUs FreeCPUs") == [NEVER, NEVER, 0, 0]


def test_maxima_rise_to_the_counts(glue_ce):
    pbs = Replay("torque")
    pbs.edit("qstat -Q -f", "max_running = 2", "max_running = 1")
    pbs.edit("qstat -Q -f", "max_queuable = 5", "max_queuable = 3")
    assert glue_ce(on=pbs).figures("short", "MaxRunningJobs MaxTotalJobs") == [2, 5]


RMS = ("-rms-execution-queue", "short", "-rms-submission-queues", "long", "stoppedq")


@pytest.mark.parametrize("recording", ["torque", "openlava"])
def test_rms_submission_queues_follow_the_execution_queue(glue_ce, recording):
    run = glue_ce(*RMS, on=recording)
    columns = "RunningJobs WaitingJobs TotalJobs MaxRunningJobs MaxTotalJobs MaxWallClockTime"
    assert run.figures("long", columns)[:4] == [2, 1, 3, 2]
    assert run.figures("stoppedq", columns) == [2, 2, 4, 2, 5 if recording == "torque" else 4, 30]
    assert "short" not in run.ces
    assert "atlas" in run.ces


def test_the_execution_queue_is_published_only_when_named(glue_ce):
    assert list(glue_ce(*RMS, "-queue", "atlas").ces) == ["long", "atlas", "stoppedq"]
    assert list(glue_ce(*RMS, "-queue", "short").ces) == ["short", "long", "stoppedq"]


def test_glue2_counts_the_execution_queue_once(glue_ce):
    run = glue_ce(*RMS, "-queue", "long", "-format", "glue2")
    [service] = run.records("GLUE2Service", "GLUE2ServiceID").values()
    assert service["GLUE2ComputingServiceRunningJobs"] == "4"
