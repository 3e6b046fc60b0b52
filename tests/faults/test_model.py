"""Any order of commands, crashes, timeouts, lost replies and outages keeps the promise.

JOBFERRY_MODEL_EXAMPLES sets how many histories are tried.
"""

import contextlib
import os
import shutil
import signal
import tempfile
import threading
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import jobferry
from jobferry.api.work import joined
from jobferry.batch import table
from jobferry.broker import packing
from jobferry.broker.moving import Stay
from jobferry.dispatch.following import errands, moving, steering, waiting
from jobferry.dispatch.following.health import Health
from jobferry.dispatch.sending import shipment, submitting
from jobferry.dispatch.workspace import Workspace
from jobferry.journal import jobs, parcels
from jobferry.model.states import FINAL_STATES
from jobferry.sites.site import script
from tests.faults.world import CONTROL, JOB, Crash, Line, World

pytestmark = pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="it watches processes in /proc")
CLUSTERS = ("north", "south")
PACKED_FROM = 4

picks = st.integers(0, 11)
events = st.tuples(
    st.sampled_from(
        ["start"] * 4 + ["succeed"] * 2 + ["fail", "time_out", "crash_node", "requeue", "arrive_late", "outage"]
    ),
    picks,
)
commands = st.tuples(st.sampled_from(["submit", "wait", "wait", "move", "reconsider", "cancel", "retry"]), picks)
fates = st.tuples(st.sampled_from(["cut", "lost", "late"]), st.booleans())
# By the number of the remote command before which it happens: a fault, something on a cluster, or a second client.
interruptions = st.dictionaries(st.integers(0, 9), fates | events | commands, max_size=3)
histories = st.tuples(
    st.tuples(st.tuples(st.just("submit"), picks), interruptions),
    st.lists(st.tuples(commands, interruptions) | st.tuples(events, st.just({})), min_size=8, max_size=25),
).map(lambda parts: [parts[0], *parts[1]])


def one_of(choices, pick):
    return [choices[pick % len(choices)]] if choices else []


class Client(Workspace):
    """One command's process."""

    def __init__(self, story, interruptions):
        super().__init__()
        self._story, self._interruptions, self._calls, self._dead = story, interruptions, 0, False
        self._one_at_a_time = threading.Lock()

    def site(self, name):
        site = super().site(name)
        if not isinstance(site.shell, Line):
            site.shell = Line(self._story.world, self._story.world.clusters[name], site.shell, self._fate)
        return site

    def _fate(self):
        with self._one_at_a_time:
            self._calls += 1
            kind, detail = self._interruptions.get(self._calls - 1, (None, False))
            if self._dead:
                return "cut", True
            if kind in (None, "cut", "lost", "late"):
                self._dead = detail
                return kind, detail
            self._story.step((kind, detail), {})
            return None, False


class Story:
    def __init__(self, folder):
        self.folder, self.world = folder, World(folder, CLUSTERS)
        self.cancelled, self.retries = set(), Counter()
        entry = '[clusters.{0}]\nsystem = "slurm"\nworkdir = "{1}/{0}"\ngrace = 0\n'
        (folder / "clusters.toml").write_text("".join(entry.format(name, folder) for name in CLUSTERS))

    def step(self, action, interruptions):
        kind, pick = action
        if command := getattr(self, f"command_{kind}", None):
            with contextlib.suppress(Crash, jobferry.NoPlaceError):
                command(Client(self, interruptions), pick)
        else:
            with self.world.lock:
                getattr(self, kind)(pick)

    def command_submit(self, client, pick):
        sweep = {"each": {"n": range(1 + pick // 2)}} if pick else {}
        work = jobferry.job(["sh", "-c", JOB], outputs=["out"], retries=pick % 2, seed=pick, keep_going=True, **sweep)
        submitting.submit(client, joined(work))

    def command_wait(self, client, pick):
        next(waiting.follow(client, client.everything()))

    def command_move(self, client, pick):
        for selection in one_of(client.everything(), pick):
            submission = selection.submission.id
            for parcel, tickets in one_of(list(jobs.open_tickets(client.journal, submission).items()), pick):
                parcels.mark_moving(client.journal, parcels.load_parcel(client.journal, parcel), *one_of(tickets, pick))
        self.command_wait(client, pick)

    def command_reconsider(self, client, pick):
        for selection in one_of(client.everything(), pick):
            moving.move_waiting(client, selection.submission, Health())

    def command_cancel(self, client, pick):
        for record in one_of(list(client.records(client.everything())), pick):
            chosen = client.select([record.id if pick % 3 else str(record.submission)])
            self.cancelled.update(each.id for each in client.records(chosen))
            steering.cancel(client, chosen, timeout_s=0)

    def command_retry(self, client, pick):
        chosen = one_of(client.everything(), pick)
        self.retries.update(record.id for record in client.records(chosen) if record.state in ("failed", "cancelled"))
        steering.retry(client, chosen, cancelled_too=True)

    def start(self, pick):
        for member in one_of(self.world.members("PENDING"), pick):
            self.world.start(member)

    def succeed(self, pick, code=0):
        for execution in one_of(self.world.living(), pick):
            self.world.finish(execution, code)

    def fail(self, pick):
        self.succeed(pick, code=3)

    def crash_node(self, pick):
        for member in one_of(self.world.members("RUNNING", "PENDING"), pick):
            self.world.stop(member, "NODE_FAIL")

    def time_out(self, pick):
        for member in one_of(self.world.members("RUNNING"), pick):
            self.world.stop(member, "TIMEOUT", signal.SIGTERM)

    def requeue(self, pick):
        for member in one_of(self.world.members("RUNNING"), pick):
            self.world.stop(member, "PENDING", signal.SIGKILL)

    def arrive_late(self, pick):
        for calls in one_of(self.world.delayed, pick):
            self.world.delayed.remove(calls)
            for call in calls:
                call(late=True)

    def outage(self, pick):
        [cluster] = one_of(list(self.world.clusters.values()), pick)
        cluster.down = not cluster.down

    def run_to_the_end(self):
        """With no more faults."""
        for cluster in self.world.clusters.values():
            cluster.down = False
        while self.world.delayed:
            self.arrive_late(0)
        for _ in range(20):
            self.step(("wait", 0), {})
            if jobferry.Client().select(*self.ids()).counts().keys() <= FINAL_STATES:
                return
            while self.world.living() or self.world.members("PENDING"):
                self.succeed(0) if self.world.living() else self.start(0)
        raise AssertionError(f"these never end: {list(jobferry.Client().select(*self.ids()))}")

    def ids(self):
        return [submission.id for submission in jobferry.Client().submissions()]

    def check(self):
        world, client = self.world, Client(self, {})
        assert not world.living(), "a job that has ended still runs"
        self.step(("wait", 0), {})
        tokens = {p.token for s in self.ids() for p in parcels.load_parcels(client.journal, int(s)).values()}
        for cluster in world.clusters.values():
            assert {member.name.rpartition("jf-")[2] for member in cluster.members} <= tokens
        # One that arrives after all its jobs have ended elsewhere cannot be foreseen. It must run nothing.
        assert not [member for member in world.members("PENDING", "RUNNING") if not member.late]
        starts = len(world.executions)
        for member in world.members("PENDING", "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL"):
            world.start(member)
        assert len(world.executions) == starts, "a job started after it had ended"
        everything = jobferry.Client().select(*self.ids())
        results = {result.id: result for result in everything.fetch(self.folder / "out")}
        for job, record in zip(everything, client.records(client.everything()), strict=True):
            codes = [execution.code for execution in world.executions if execution.job == job.id]
            self.check_job(job, codes, client.template_of(record).retries)
            if job.succeeded:
                assert (results[job.id].folder / "out").read_text() == f"{job.id}\n"

    def check_job(self, job, codes, retries):
        assert job.succeeded == (0 in codes), (job, codes)
        assert len(codes) <= job.attempts
        assert codes.count(3) <= (1 + retries) * (1 + self.retries[job.id])
        assert job.state != "cancelled" or job.id in self.cancelled
        assert job.cause in (None, "exit", "timeout", "interrupted", "refused"), job
        assert job.cause != "exit" or codes[-1] == 3


@contextlib.contextmanager
def story():
    folder = Path(tempfile.mkdtemp(prefix="jfmodel", dir="/dev/shm"))
    told = Story(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JOBFERRY_HOME", str(folder))
        patch.setattr(table, "control", lambda system: CONTROL)
        patch.setattr(table, "surveyor", lambda system: told.world)
        patch.setattr(moving, "SETTLING_S", 0)
        # The history alone decides which answers are late.
        patch.setattr(waiting, "_PATIENCE_S", None)
        patch.setattr(errands, "_PATIENCE_S", 60)
        # Any gain is worth a move here, so that many are made.
        patch.setattr(Stay, "worth_moving", lambda stay, left, finish_s: (left + 1) // 2)
        patch.setattr(packing, "FEWEST_JOBS", PACKED_FROM)
        try:
            yield told
        finally:
            for member in told.world.members("RUNNING"):
                told.world.stop(member, "CANCELLED")
            shutil.rmtree(folder)


def play(history):
    with story() as told:
        for action, interruptions in history:
            told.step(action, interruptions)
        told.run_to_the_end()
        told.check()


# No shrinking, which would take many minutes.
@given(histories)
@settings(
    max_examples=int(os.environ.get("JOBFERRY_MODEL_EXAMPLES", 15)),
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)
def test_no_job_is_lost_or_doubled(history):
    play(history)


def test_the_model_notices_a_runner_that_ignores_its_ticket(monkeypatch):
    careless = script("runner.sh").replace("jf_take_ticket() {", 'jf_take_ticket() { : >"$jf_parcel/tickets/$1"', 1)
    history = [(("submit", 0), {2: ("late", False)}), (("wait", 0), {}), (("start", 0), {}), (("arrive_late", 0), {})]
    play([*history, (("start", 0), {})])
    monkeypatch.setattr(shipment, "script", lambda name: careless)
    with pytest.raises(AssertionError, match=r"two live attempts|ran again"):
        play([*history, (("start", 0), {})])
