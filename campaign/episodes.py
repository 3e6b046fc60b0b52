"""The faults. Each episode plays out one kind in a round, and counts those that were seen to take effect."""

import contextlib
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator

from campaign.client import Command
from campaign.halting import START, Halt
from campaign.oracle import Execution
from campaign.rounds import Round, is_ours
from campaign.stage import CLUSTERS, HERE
from jobferry.dispatch.following.moving import SETTLING_S
from testbed.daemons import descendants, until

_SMALL_BLOB_BYTES, _BATCHED_BLOB_BYTES, _RESUMABLE_BLOB_BYTES = 300_000, 2 * 2**20, 9 * 2**20
_MOVERS_AT_ONCE = 8
_NO_SPACE = re.compile(r"No space left|disk is full|disk I/O error")


def _kill_at_every_step(play: Round, kind: str, arguments: Callable[[], list], within: str = "") -> Iterator[str]:
    """Runs the command again and again, and kills it at the first step that it has not died at, until it survives."""
    passed: list[str] = []
    while step := (command := play.start(*arguments(), halt=Halt(within, passed))).halted():
        passed.append(step)
        play.count(f"client killed in {kind}", command.kill())
        play.steps.add((kind, step))
        yield step


def kill_submit(play: Round) -> None:
    play.submit(play.bulk)
    for _ in _kill_at_every_step(play, "submit", lambda: play.submission(play.any_size(), blob_bytes=100)):
        if play.random.random() < 0.2:
            play.run("status")  # Sometimes at once, while what the dead client had spawned is still at work.


def kill_move(play: Round) -> None:
    """Jobs wait on a cluster that is full, and `wait` is killed as it moves them to the other."""
    busy = play.random.choice(CLUSTERS)
    play.stage.clusters[busy].occupy()
    waiting: list[str] = []

    def wait_for_the_next() -> list[object]:
        if not waiting:
            play.open_only(busy)
            waiting.extend(play.submit(play.any_size()) for _ in range(_MOVERS_AT_ONCE))
            play.open_only(*CLUSTERS)
            time.sleep(SETTLING_S)
        return ["wait", waiting[0], "--timeout", 30]

    for step in _kill_at_every_step(play, "move", wait_for_the_next, within="move_waiting"):
        if re.search(r"poll|Handover", step):  # Before that, it has done nothing to the jobs.
            waiting.pop(0)
    if not any("Carrier.submit" in step for _, step in play.steps):
        raise RuntimeError("no job was moved")
    if play.random.random() < 0.5:
        play.wait()
        play.check_queues()  # While the cluster is still full, so that no batch job there can end by itself.
    play.stage.clusters[busy].run("scancel", "--name", "wrap")
    play.submit(play.bulk)


def kill_fetch(play: Round) -> None:
    submissions = []
    for cluster in CLUSTERS:
        play.open_only(cluster)
        submissions.append(play.submit(2, blob_bytes=_SMALL_BLOB_BYTES))
    play.wait()
    for _ in _kill_at_every_step(play, "fetch", lambda: ["fetch", *submissions]):
        play.check_files_are_whole()
    play.submit(play.bulk)


def cut_ssh(play: Round) -> None:
    cluster = play.random.choice(CLUSTERS)
    relay = play.stage.relays[cluster]

    def cut(fault: str, size_bytes: int, *arguments: object) -> None:
        before = relay.cuts
        relay.cut_after(play.random.randrange(size_bytes // 10, size_bytes))
        play.run(*arguments)
        relay.cut_after(None)
        play.count(fault, relay.cuts > before)

    play.open_only(cluster)
    for size_bytes in (_SMALL_BLOB_BYTES, _SMALL_BLOB_BYTES, _BATCHED_BLOB_BYTES, _RESUMABLE_BLOB_BYTES):
        cut("ssh cut in an upload", size_bytes, *play.submission(1, blob_bytes=size_bytes))
    sweep = play.submit(play.bulk)
    for _ in range(3):
        cut("ssh cut in a look", 20_000, "wait", sweep, "--timeout", 1)
    play.wait()
    for _ in range(4):
        cut("ssh cut in a download", _RESUMABLE_BLOB_BYTES, "fetch", 1, 2, 3, 4)
        play.check_files_are_whole()


def _strike(play: Round, command: Command, fault: contextlib.AbstractContextManager) -> str:
    """Lets the command go on from its step while the fault lasts. Returns all that it wrote."""
    if not command.halted():
        return ""
    with fault:
        command.finish()
    return command.messages + command.output


def _submit_up_to_a_step(play: Round, pattern: str = "spawn", most_skipped: int = 8) -> Command:
    halt = Halt(pattern, skip=play.random.randrange(most_skipped + 1))
    return play.start(*play.submission(play.any_size(), blob_bytes=play.random.choice([0, 20_000])), halt=halt)


@contextlib.contextmanager
def _down(play: Round, cluster: str, daemon: str) -> Iterator[None]:
    play.stage.clusters[cluster].daemons.stop(daemon)
    try:
        yield
    finally:
        play.stage.clusters[cluster].resume(daemon)


def _restart(play: Round, daemon: str, times: int, pattern: str, most_skipped: int) -> None:
    cluster = play.random.choice(CLUSTERS)
    play.open_only(cluster)
    play.submit(2, held=True)
    play.submit(play.bulk)
    for _ in range(times):
        told = _strike(play, _submit_up_to_a_step(play, pattern, most_skipped), _down(play, cluster, daemon))
        play.count(f"{daemon} stopped and restarted", re.search("is left out|cannot be asked|did not answer", told))
    play.open_only(*CLUSTERS)
    told = _strike(play, play.start("wait", "--timeout", 2, halt=Halt()), _down(play, cluster, daemon))
    play.count(f"{daemon} stopped and restarted", f"{cluster} cannot be asked" in told)


def restart_sshd(play: Round) -> None:
    _restart(play, "sshd", 6, "spawn", 8)


def restart_slurmctld(play: Round) -> None:
    _restart(play, "slurmctld", 1, "before spawn < Carrier", 1)


def freeze_slurmctld(play: Round) -> None:
    """sbatch times out, and the controller finds its request when it wakes."""
    cluster = play.random.choice(CLUSTERS)
    play.open_only(cluster)
    play.submit(play.bulk)
    submit = _submit_up_to_a_step(play, "before spawn < Carrier.submit", 0)
    told = _strike(play, submit, play.stage.clusters[cluster].daemons.frozen("slurmctld"))
    play.count("slurmctld frozen during sbatch", "timed out" in told)
    play.open_only(*CLUSTERS)


def _held_executions(play: Round, at_least: int) -> list[Execution]:
    def live() -> list[Execution]:
        latest = (executions[-1] for executions in play.ledger().executions.values())
        return [each for each in latest if not each.outcome and is_ours(each.process, play.records)]

    until(lambda: len(live()) >= at_least, "jobs to start", 120, pause_s=0.3)
    return live()


def kill_runners(play: Round) -> None:
    """The runner alone, which leaves its job an orphan, or with all that it started, as when a node fails."""
    for cluster, size in zip(play.random.sample(CLUSTERS, 2), (3, play.bulk), strict=True):
        play.open_only(cluster)
        play.submit(size, held=True)
    play.open_only(*CLUSTERS)
    for execution in _held_executions(play, 7):
        runner = int(execution.runner)
        victims = [runner, *play.random.choice([[], descendants(runner)])]
        (play.records / f"hold.{execution.job}.{execution.process}").touch()
        play.note("harmed", runner)
        if alive := is_ours(execution.runner, play.stage.bed.top):
            for victim in victims:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(victim, signal.SIGKILL)
        play.count("runner killed", alive)


@contextlib.contextmanager
def _full(play: Round, disk: str, most_spare_pages: int) -> Iterator[None]:
    play.note("full", disk)
    with play.stage.disks[disk].full(4096 * play.random.randrange(most_spare_pages + 1)):
        yield
    play.note("freed", disk)


def fill_remote_disk(play: Round) -> None:
    cluster = play.random.choice(CLUSTERS)
    play.open_only(cluster)
    for _ in range(5):
        told = _strike(play, _submit_up_to_a_step(play, "before spawn < Ca", 1), _full(play, cluster, 8))
        play.count("remote disk full", _NO_SPACE.search(told))
    play.open_only(*CLUSTERS)
    play.wait()
    play.open_only(cluster)
    sweep = play.submit(play.bulk, held=True)
    _held_executions(play, 1)

    def failed_to_write() -> bool:
        executions = play.ledger().executions.items()
        return any(e[-1].outcome == "failed" and re.fullmatch(rf"{sweep}\.\d*(?<!37)", job) for job, e in executions)

    with _full(play, cluster, 3), contextlib.suppress(TimeoutError):
        play.release()
        until(failed_to_write, "a job to find the disk full", 10)
        time.sleep(play.random.random() / 2)
    play.count("remote disk full", failed_to_write())
    play.open_only(*CLUSTERS)


def fill_local_disk(play: Round) -> None:
    def strike(command: Command) -> None:
        play.count("local disk full", _NO_SPACE.search(_strike(play, command, _full(play, HERE, 4))))

    sweep = play.submit(play.bulk)
    copies = play.submit(2, blob_bytes=_SMALL_BLOB_BYTES)
    for _ in range(6):
        strike(_submit_up_to_a_step(play, "", 14))
    for _ in range(2):
        strike(play.start("wait", "--timeout", 3, halt=Halt(skip=play.random.randrange(6))))
    play.wait()
    for submission in (copies, copies, sweep):
        strike(play.start("fetch", submission, halt=Halt(skip=play.random.randrange(6))))
        play.check_files_are_whole()


def delete_work_folder(play: Round) -> None:
    """All of it or, as a purge by age does, only some of its files; during hand-overs, and under running jobs."""
    cluster = play.random.choice(CLUSTERS)

    def purge(*conditions: str) -> None:
        play.note("purged", cluster)
        found = subprocess.run(
            ["find", play.stage.workdir(cluster), *conditions, "-delete", "-print"], capture_output=True
        )
        play.count("work folder deleted", re.search(rb"/(tickets|claims)/", found.stdout))

    play.open_only(cluster)
    for _ in range(3):
        submit = _submit_up_to_a_step(play, "spawn < Carrier.submit", 1)
        if submit.halted():
            purge()
        submit.finish()
    play.submit(1, held=True)
    play.submit(max(40, play.bulk // 4), held=True)
    _held_executions(play, 1)
    play.release()
    (play.records / "hold").touch()
    time.sleep(play.random.random())
    purge(*play.random.choice([(), ("-type", "f"), ("-path", "*/claims/*")]))
    play.open_only(*CLUSTERS)


def race_clients(play: Round) -> None:
    """Two `wait`s and a `cancel` set off together, on jobs that are still to be sent or are under way."""
    for size in (play.bulk, 1, 3, 40, 40):
        play.open_only(*play.random.choice([(), CLUSTERS]))
        submission = play.submit(size, held=size < play.bulk)
        play.open_only(*CLUSTERS)
        jobs = [f"{submission}.{number}" for number in range(1, size + 1)]
        doomed = jobs if size < play.bulk else play.random.sample(jobs, size // 10)
        play.note("cancelling", *doomed)
        waits = [play.start("wait", submission, "--timeout", 60, halt=Halt(START)) for _ in range(2)]
        cancel = play.start("cancel", "--json", *([submission] if doomed is jobs else doomed), halt=Halt(START))
        together = all([command.halted() for command in (cancel, *waits)])  # noqa: C419 - each must be waited for
        for command in play.random.sample([cancel, *waits], 3):
            command.resume()
            time.sleep(play.random.random() / 3)
        cancelled = [report["id"] for report in cancel.json() if report["state"] == "cancelled"]
        play.note("cancelled", *cancelled)
        for wait in waits:
            wait.finish()
        play.count("two waits and a cancel", together and cancelled)


EPISODES: dict[str, Callable[[Round], None]] = {
    episode.__name__.replace("_", "-"): episode
    for episode in (
        kill_move,
        restart_slurmctld,
        kill_submit,
        freeze_slurmctld,
        race_clients,
        fill_remote_disk,
        delete_work_folder,
        kill_runners,
        cut_ssh,
        fill_local_disk,
        restart_sshd,
        kill_fetch,
    )
}
