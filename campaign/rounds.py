"""One round: a user with a new journal submits jobs under faults. Then the faults stop, and all must come right."""

import contextlib
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random

import tomlkit

from campaign.client import Command
from campaign.halting import Halt
from campaign.oracle import Ledger
from campaign.stage import CLUSTERS, HERE, Stage
from testbed.daemons import until

_SETTLING_S = 300
_DRAINING_S = 60
_SMALLEST_PACKED = 40


class Round:
    def __init__(self, stage: Stage, records: Path, random: Random, bulk: int) -> None:
        self.stage, self.records, self.random, self.bulk = stage, records, random, bulk
        self.faults: Counter[str] = Counter()
        self.steps: set[tuple[str, str]] = set()  # At which each kind of command was killed.
        self.figures: Counter[str] = Counter()
        self.violations: list[str] = []
        self._commands: list[Command] = []
        self._closed = False
        self._accepted: dict[str, int] = {}
        self._blobs: dict[str, bytes] = {}  # By submission's name.
        self._home, self._project, temporary = (stage.disks[HERE].path / name for name in ("home", "project", "tmp"))
        for folder in (self._home, self._project, temporary, records / "commands"):
            folder.mkdir(mode=0o700, parents=True)
        self._environment = {"JOBFERRY_HOME": str(self._home), "TMPDIR": str(temporary)}
        shutil.copy(Path(__file__).with_name("job.sh"), records)
        (records / "ledger").touch()
        (records / "hold").touch()
        self.open_only(*CLUSTERS)

    # --- What an episode can do

    def open_only(self, *names: str) -> None:
        """The other clusters can be asked, but have no room."""
        clusters = {name: self.stage.settings(name) | ({} if name in names else {"max_jobs": 0}) for name in CLUSTERS}
        (self._home / "clusters.toml").write_text(tomlkit.dumps({"clusters": clusters}))

    def start(self, *arguments: object, halt: Halt | None = None) -> Command:
        if self._closed:
            raise RuntimeError("the campaign was interrupted")
        words = list(map(str, arguments))
        self._commands.append(Command(words, self._project, self._environment, self.records / "commands", halt))
        return self._commands[-1]

    def run(self, *arguments: object) -> Command:
        (command := self.start(*arguments)).finish()
        return command

    def submission(self, jobs: int, held: bool = False, blob_bytes: int = 0) -> list[object]:
        """The arguments that submit it. With a blob, each job copies that input to an output."""
        name = f"s{self.random.getrandbits(48):x}"
        flags = [
            "--name",
            name,
            "--time",
            "119s",
            "--output",
            "out",
            "--keep-going",
            "--seed",
            self.random.randrange(99),
        ]
        flags += ["--each", f"n=1..{jobs}"] if jobs > 1 else []
        if blob_bytes:
            self._blobs[name] = self.random.randbytes(blob_bytes)
            (self._project / name).mkdir()
            (self._project / name / "blob").write_bytes(self._blobs[name])
            flags += ["--input", self._project / name / "blob", "--output", "copy"]
        return ["submit", "--json", *flags, "--", "sh", self.records / "job.sh", *["held"] * held]

    def any_size(self) -> int:
        """That of a single job, an array or a packed sweep."""
        return self.random.choice([1, 1, 3, 3, _SMALLEST_PACKED])

    def submit(self, jobs: int, held: bool = False, blob_bytes: int = 0) -> str:
        submission = self.start(*self.submission(jobs, held, blob_bytes)).json()["id"]
        self._accepted[submission] = jobs
        return submission

    def wait(self) -> None:
        self.run("wait", "--timeout", _SETTLING_S)

    def release(self) -> None:
        (self.records / "hold").unlink(missing_ok=True)

    def note(self, deed: str, *subjects: object) -> None:
        with (self.records / "ledger").open("ab", buffering=0) as ledger:
            ledger.write("".join(f"{deed} {subject}\n" for subject in subjects).encode())

    def ledger(self) -> Ledger:
        return Ledger((self.records / "ledger").read_text().split("\n")[:-1])

    def count(self, fault: str, took_effect: object) -> None:
        if took_effect:
            self.faults[fault] += 1
        else:
            self.figures["faults without effect"] += 1

    def check_queues(self) -> None:
        try:
            until(lambda: not self.stage.batch_jobs(), "the queues to empty", _DRAINING_S, pause_s=0.5)
        except TimeoutError:
            self.violations.append(f"batch jobs were left behind: {self.stage.batch_jobs()}")

    def check_files_are_whole(self) -> None:
        """Whenever a fetch is broken off."""
        for copy in self._project.glob("jobferry-out/*/*/copy"):
            if copy.read_bytes() not in self._blobs.values():
                self.violations.append(f"{copy} was seen half written")

    # --- The reckoning

    def settle(self) -> None:
        self.release()
        reports = self._ended_jobs(faults_excuse=True)
        if again := [report["id"] for report in reports if self._needs_retry(report)]:
            self.figures.update(f"retried after {report['cause']}" for report in reports if self._needs_retry(report))
            self.note("retried", *again)
            self.run("retry", *again)
            reports = self._ended_jobs(faults_excuse=False)
        self.check_queues()
        self.violations += self._missing_results(reports)
        ledger, sizes = self.ledger(), Counter(report["id"].partition(".")[0] for report in reports)
        self.violations += ledger.violations
        self.violations += [f"submission {id_} lost jobs" for id_, size in self._accepted.items() if sizes[id_] != size]
        self.violations += [command.messages for command in self._commands if "Traceback" in command.messages]
        self.figures.update(report["state"] for report in reports)
        self.figures.update(_shape(sizes[report["id"].partition(".")[0]]) for report in reports)
        self.figures.update(jobs=len(reports), starts=sum(map(len, ledger.executions.values())))
        self.figures["second starts"] += sum(len(executions) - 1 for executions in ledger.executions.values())

    def _ended_jobs(self, faults_excuse: bool) -> list[dict]:
        self.wait()
        reports = self.start("status", "--all", "--json").json()
        # Only now may a job end that outlived its runner, so the ledger shows it if it ran beside its successor.
        for hold in self.records.glob("hold.*"):
            hold.unlink()
            until(lambda hold=hold: not is_ours(hold.suffix[1:], self.records), "a job to end")
        self.violations += self.ledger().judge(reports, faults_excuse)
        return reports

    @staticmethod
    def _needs_retry(report: dict) -> bool:
        """job.sh fails on purpose at these numbers."""
        on_purpose = report["id"].endswith({"exit": "37", "missing-output": "73"}.get(report["cause"], "never"))
        return report["state"] == "failed" and not on_purpose

    def _missing_results(self, reports: list[dict]) -> Iterator[str]:
        submissions = sorted({report["id"].partition(".")[0] for report in reports})
        problems = {each["id"]: each["problem"] for each in self.start("fetch", "--json", *submissions).json()}
        ledger = self.ledger()
        for report in (report for report in reports if report["state"] == "succeeded"):
            job, executions = report["id"], ledger.executions.get(report["id"])
            if problems.get(job) and ledger.was_purged(report["cluster"]):
                self.figures["results purged, and reported so"] += 1
                continue
            wanted = {"stdout": b"", "stderr": b"", "out": f"{job} {executions and executions[-1].process}\n".encode()}
            wanted |= {"copy": self._blobs[report["name"]]} if report["name"] in self._blobs else {}
            found = {}
            with contextlib.suppress(FileNotFoundError):
                folder = self._project / "jobferry-out" / job.replace(".", "/")
                found = {path.name: path.read_bytes() for path in folder.iterdir()}
            if wrong := sorted(name for name in wanted | found if found.get(name) != wanted.get(name)):
                yield f"{job} succeeded, but of its results {wrong} are missing, wrong or stray ({problems.get(job)})"

    def close(self) -> None:
        self._closed = True
        self.release()
        for command in self._commands:
            command.kill()


def _shape(size: int) -> str:
    return "single" if size == 1 else "in small arrays" if size < _SMALLEST_PACKED else "in sweeps"


def is_ours(process: str, folder: Path) -> bool:
    """Whether it is alive, with that folder in its arguments."""
    try:
        return bytes(folder) in Path(f"/proc/{process}/cmdline").read_bytes()
    except OSError:
        return False
