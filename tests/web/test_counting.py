"""The timeline and the census, over journals that are written here."""

from random import Random

import pytest

from jobferry.journal.browsing import find_jobs
from jobferry.journal.database import Journal
from jobferry.journal.parcels import Parcel, add_parcel
from jobferry.journal.submissions import add_submission
from jobferry.journal.timeline import load_changes
from jobferry.model.job import Job
from jobferry.model.sweep import Axis, Sweep
from jobferry.web.census import Census
from jobferry.web.timeline import COLUMNS, Timeline


@pytest.fixture
def journal(tmp_path, monkeypatch):
    monkeypatch.setenv("JOBFERRY_HOME", str(tmp_path))
    return Journal(tmp_path)


def submit(journal, jobs):
    sweep = Sweep(Job("job", ("true",)), (Axis(("n",), (["n"] * jobs,)),))
    return add_submission(journal, "token", [sweep], [], (None, None, False, "{}"))


def send(journal, cluster, sent_at, **facts):
    add_parcel(journal, parcel := Parcel(0, 1, "", "", cluster, "main", "", 1, sent_at=sent_at, **facts))
    return parcel.id


def test_the_timeline_agrees_with_counting_each_job(journal):
    submission, random = submit(journal, 12_000), Random(1)
    sent_at = submission.created_at
    now, parcel = sent_at + 1200, send(journal, "north", sent_at)
    runs = [(sent_at + random.uniform(0, 1500), random.uniform(0, 300)) for _ in range(submission.jobs)]
    with journal.transaction():
        journal.db.executemany(
            "UPDATE job SET parcel = ?, live = ?, started_at = ?, runtime_s = ? WHERE submission = 1 AND number = ?",
            [
                (parcel, at + took > now, at if at < now else None, took if at + took <= now else None, number)
                for number, (at, took) in enumerate(runs, 1)
            ],
        )
    [lane] = Timeline([load_changes(journal, submission, now)]).chart(now).lanes
    width = (now - sent_at) / COLUMNS
    for column in range(0, COLUMNS, 7):
        left, right = sent_at + column * width, sent_at + (column + 1) * width
        running = sum(max(0, min(right, at + took) - max(left, at)) for at, took in runs) / width
        waiting = sum(max(0, min(right, at) - left) for at, _ in runs) / width
        assert (lane.running.means[column], lane.waiting.means[column]) == pytest.approx((running, waiting), abs=3)
    assert lane.waiting.now == sum(at >= now for at, _ in runs)


def test_a_moved_job_waits_on_one_cluster_and_then_on_the_other(journal):
    submission = submit(journal, 1)
    began = submission.created_at
    first, second = send(journal, "north", began, moving_from=0), send(journal, "south", began + 60)
    journal.db.execute("INSERT INTO earlier_attempt (submission, job, number, parcel) VALUES (1, 1, 1, ?)", (first,))
    journal.db.execute("UPDATE job SET attempt = 2, parcel = ?, started_at = ?, runtime_s = 30", (second, began + 90))
    timeline = Timeline([load_changes(journal, submission, began + 9000)])
    north, south = timeline.chart(began + 9000).lanes
    assert north.waiting.means == pytest.approx([1] * 60 + [0] * 60, abs=1e-3)
    assert north.running.peak == 0
    assert south.waiting.means == pytest.approx([0] * 60 + [1] * 30 + [0] * 30, abs=1e-3)
    assert south.running.means == pytest.approx([0] * 90 + [1] * 30, abs=1e-3)
    assert timeline.chart(began + 9000, period_s=3600) is None


def test_a_finished_submission_that_is_retried_is_counted_again(journal):
    submit(journal, 3)
    journal.db.execute("UPDATE job SET state = 'failed', cause = 'exit'")
    census = Census()
    census.update()
    assert census.overall.states == {"failed": 3}
    journal.db.execute("UPDATE job SET state = 'held', cause = NULL WHERE number = 2")
    census.update()
    assert census.overall.states == {"failed": 2, "held": 1}


def test_rare_jobs_are_found_far_apart(journal):
    submission, rare = submit(journal, 100_001), [50_000, 50_001, 100_001]
    journal.db.executemany("UPDATE job SET state = 'failed' WHERE submission = 1 AND number = ?", zip(rare))
    assert [record.number for record in find_jobs(journal, submission, "failed", None, 0, 5)] == rare
    assert [record.number for record in find_jobs(journal, submission, "failed", None, 0, 2)] == rare[:2]
