import json

import pytest
from msgspec import structs

from jobferry.batch.base import Ending, Observation, Phase
from jobferry.dispatch.following.judging import Evidence, Inquest, judge, should_revoke
from jobferry.journal.jobs import JobRecord
from jobferry.journal.parcels import Parcel, Stage
from jobferry.model.job import Job
from jobferry.sites.traces import Place, Trace, parse_traces

GRACE_S = 60
JOB = Job("job", ("x",))
PARCEL = Parcel(1, 1, "token", "job", "north", "main", "/work", 1, stage=Stage.SUBMITTED)
BLANK = JobRecord(**dict.fromkeys(JobRecord.__struct_fields__, 0))
QUEUED = structs.replace(
    BLANK, state="queued", cause=None, live=True, refusals="", host=None, gone_since=None, pulse=""
)


def ran(code=None, ending=None, over=False, marks=(), **more):
    seen = Observation(Phase.ENDED, ending=ending) if ending else None
    trace = Trace("node", exit_code=code, marks=frozenset(marks), stopped=more.pop("stopped", None))
    return Evidence(Place.CLAIMED, trace, asked=over or bool(ending), observation=seen, inquest=Inquest(**more))


def after(*looks, record=QUEUED, job=JOB):
    """The looks are a grace period apart."""
    for number, evidence in enumerate(looks):
        record = judge(record, job, PARCEL, evidence, number * GRACE_S, GRACE_S)
    return record


@pytest.mark.parametrize(
    ("looks", "state", "cause"),
    [
        ([ran(0)], "succeeded", None),
        ([ran(3)], "failed", "exit"),
        ([ran(0, marks=["missing"])], "failed", "missing-output"),
        ([ran(0, stopped="timeout")], "failed", "timeout"),
        ([ran(0, Ending.TIMEOUT, marks=["signal"])], "failed", "timeout"),
        ([ran(0, marks=["signal"])], "running", None),
        ([ran(137)], "running", None),
        ([ran(137, Ending.MEMORY)], "failed", "memory"),
        ([ran(137, Ending.COMPLETED, logged_ending=Ending.MEMORY)], "failed", "memory"),
        ([ran(143, Ending.COMPLETED, marks=["signal"])], "failed", "exit"),
        ([ran(143, logged_ending=Ending.CANCELLED)], "running", None),
        ([ran(143, Ending.CANCELLED)], "cancelled", None),
        ([ran(143, Ending.INTERRUPTED, logged_ending=Ending.CANCELLED)], "held", None),
        ([ran(None, Ending.TIMEOUT)], "failed", "timeout"),
        ([ran(over=True)], "queued", None),
        ([ran(over=True), ran(0, over=True)], "succeeded", None),
        ([ran(over=True), ran(over=True)], "held", None),
        ([ran(), ran(over=True, pulse="1"), ran(over=True, pulse="2")], "running", None),
        ([ran(), ran(), ran()], "running", None),
        ([ran(None, Ending.COMPLETED)] * 2, "failed", "lost"),
        ([Evidence(Place.MISSING)] * 3, "queued", None),
        ([Evidence(Place.MISSING, asked=True)], "queued", None),
        ([Evidence(Place.MISSING, asked=True)] * 2, "failed", "lost"),
        ([ran(), *[Evidence(Place.CLAIMED, asked=True)] * 2], "failed", "lost"),
        ([Evidence(Place.WAITING, asked=True)] * 3, "queued", None),
        ([Evidence(Place.REVOKED)], "held", None),
    ],
)
def test_verdicts(looks, state, cause):
    record = after(*looks)
    assert (record.state, record.cause) == (state, cause)
    assert record.live == (state in ("queued", "running"))


def test_only_a_ticket_that_cannot_start_is_revoked():
    def revoked(cancelling=False, **evidence):
        return should_revoke(PARCEL, 0, Evidence(Place.WAITING, **evidence), cancelling)

    assert not revoked()
    assert not revoked(asked=True, observation=Observation(Phase.QUEUED))
    assert revoked(asked=True)
    assert revoked(asked=True, observation=Observation(Phase.STUCK))
    assert revoked(cancelling=True)


def test_a_job_that_never_started_costs_no_retry_but_its_queue_is_given_up():
    record = after(*[Evidence(Place.REVOKED, inquest=Inquest(log="no such folder"))] * 3)
    assert (record.state, record.failures, record.interruptions) == ("held", 0, 0)
    assert json.loads(record.refusals) == {"north/main": "its batch job ended before it could start: no such folder"}


def test_retries_are_counted_by_cause():
    job = structs.replace(JOB, retries=1, reruns=1)
    preempted = ran(143, Ending.INTERRUPTED)
    assert after(ran(1), preempted, job=job).state == "held"
    assert after(ran(1), preempted, ran(1), job=job).cause == "exit"
    assert after(preempted, preempted, job=job).cause == "interrupted"


def test_cancelling_needs_a_confirmed_stop_and_never_retries():
    record = structs.replace(QUEUED, cancelling=True)
    assert after(ran(), record=record).state == "running"
    assert after(ran(143, stopped="cancelled"), record=record).state == "cancelled"
    assert after(ran(0), record=record).state == "succeeded"
    assert after(ran(1), record=record, job=structs.replace(JOB, retries=5)).state == "failed"


def test_a_half_written_record_is_not_believed():
    look = "claims/0.0.n.1\nclaims/0.0.n.1:start 7 node 10.5 0 .\nclaims/0.0.n.1:end 7 1"
    assert parse_traces(look).tickets[0].jobs[7].exit_code is None
    assert parse_traces(f"{look}37 12.5 .").tickets[0].jobs[7] == Trace("node", 10.5, None, 137, 2)


def test_a_start_is_dated_by_the_wait_that_the_cluster_measured():
    look = "claims/0.0.n.1\nclaims/0.0.n.1:submitted -20 .\nclaims/0.0.n.1:start 7 node 10.5 0 ."
    evidence = Evidence(Place.CLAIMED, parse_traces(look).tickets[0].jobs[7])
    parcel, record = structs.replace(PARCEL, sent_at=1000), structs.replace(QUEUED, started_at=None)
    assert judge(record, JOB, parcel, evidence, 5000, GRACE_S).started_at == 1030.5
