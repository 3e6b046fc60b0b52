"""What a batch system's `survey` and `control` modules provide."""

import re
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Protocol

from msgspec import Struct

from jobferry.model.cluster import Cluster
from jobferry.model.errors import ClusterError
from jobferry.model.job import Resources, Wishes

Command = Sequence[str]


class Result(Struct, frozen=True):
    """`status` is None when the command did not finish: it may or may not have had its effect."""

    status: int | None
    stdout: str = ""
    stderr: str = ""

    @property
    def complaint(self) -> str:
        said = "; ".join(line.strip() for line in (self.stderr or self.stdout).splitlines() if line.strip())
        return said[:1000] or ("no answer in time" if self.status is None else f"exit status {self.status}")

    def output(self) -> str:
        if self.status != 0:
            raise ClusterError(self.complaint)
        return self.stdout


class Shell(Protocol):
    def run_all(self, commands: Sequence[Command]) -> list[Result]:
        """Run in order, in one round trip, under one deadline. Raises ClusterError if none began."""


class Access(Struct, frozen=True):
    """Who is asking, and of what."""

    name: str
    account: str | None = None
    qos: str | None = None
    queues: tuple[str, ...] = ()  # Hidden queues are listed only when named here.
    spool: str = ""  # Of the embedded cluster, as is `cpus`.
    cpus: int | None = None
    servers: tuple[str, ...] = ()  # The PBS server, or HTCondor's central managers, if not the default.
    whole_site: bool = False  # For publishing: no one's own limits apply, and a partial answer is an error.
    shared_files: bool | None = None  # Whether all its machines see the work folder, if the user has said.

    @property
    def lenient(self) -> bool:
        return not self.whole_site


class Surveyor(Protocol):
    def survey(self, shell: Shell, access: Access) -> Cluster:
        """Raises ClusterError when the batch system does not answer."""


class Handle(Struct, frozen=True):
    """A parcel's name in the batch system. Ids get reused, so the token is what identifies it."""

    token: str
    label: str
    batch_id: str | None = None

    @property
    def job_name(self) -> str:
        return f"{self.label}.jf-{self.token}"


_TOKEN_IN_NAME = re.compile(r"\.jf-([0-9a-f]{16})$")


class Request(Struct, frozen=True):
    """`count` like batch jobs, each of which runs `runner.sh FOLDER` and writes to FOLDER/logs/INDEX."""

    handle: Handle
    queue: str
    count: int
    resources: Resources
    wishes: Wishes = Wishes()
    delay_s: int = 0
    flavour: str | None = None  # As the survey found it, and the version too.
    version: str | None = None


class Refusal(StrEnum):
    NEVER = "never here"
    NOT_NOW = "not now"
    UNCERTAIN = "uncertain"  # The batch system may have taken the job all the same.
    UNTRIED = "not tried"  # It was put off, and may be sent again at once.

    @classmethod
    def of(cls, complaint: str, uncertain: re.Pattern[str], not_now: re.Pattern[str]) -> "Refusal":
        if uncertain.search(complaint):
            return cls.UNCERTAIN
        return cls.NOT_NOW if not_now.search(complaint) else cls.NEVER


class Phase(StrEnum):
    QUEUED = "queued"
    STUCK = "stuck"  # Waiting for a reason that will not clear.
    RUNNING = "running"
    ENDED = "ended"


class Ending(StrEnum):
    COMPLETED = "completed"
    CANCELLED = "cancelled"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    INTERRUPTED = "interrupted"


class Observation(Struct, frozen=True):
    """One batch job. An unfamiliar state counts as running: it must not end anything."""

    phase: Phase
    batch_id: str = ""
    ending: Ending | None = None
    reason: str = ""


Observations = dict[str, dict[int, Observation]]
"""By token, then by index from 0 or EVERY_MEMBER. Absence alone proves nothing."""

EVERY_MEMBER = -1
"""The index of a row that speaks for each member that has no row of its own."""


def note(observations: Observations, job_name: str, index: int, observation: Observation) -> None:
    """A live job with no token is kept under its id: it may be ours, renamed by its user or the site."""
    if token := _TOKEN_IN_NAME.search(job_name):
        observations.setdefault(token[1], {})[index] = observation
    elif observation.phase is not Phase.ENDED:
        observations.setdefault(observation.batch_id, {})[index] = observation


def log_reader(*endings: tuple[re.Pattern[str], Ending]) -> Callable[[str], Ending | None]:
    """A control's `ending_in_log`. The first pattern that the log has decides."""
    return lambda log: next((ending for pattern, ending in endings if pattern.search(log)), None)


class Control(Protocol):
    INDEX_VARIABLE: str  # Holds a member's index in its array, from 0.
    RUNNER_PRELUDE: str  # sh text that the runner reads first. `jf_stop_signals` adds to TERM, HUP and INT.
    ALLOCATION: str  # sh text that prints the host of each CPU or task of the batch job; nothing for this host alone.

    def submit_command(self, request: Request, folder: str, access: Access) -> Command:
        """It runs in the parcel's folder. `launching` helps where a job script gets no arguments."""

    def parse_receipt(self, output: str) -> str | None:
        """The batch id."""

    def classify_refusal(self, complaint: str) -> Refusal: ...

    def unhonoured(self, wishes: Wishes) -> list[str]:
        """A sentence for each wish that this system cannot grant."""

    def status_command(self, access: Access) -> Command:
        """One query for all of the user's jobs."""

    def history_command(self, batch_ids: Sequence[str]) -> Command | None:
        """Asks accounting about jobs that left the queue. It may fail, and prints as status does."""

    def parse_status(self, output: str) -> Observations: ...

    def cancel_command(self, handle: Handle, indices: Sequence[int] | None, access: Access) -> Command:
        """Cancels the given members of an array, or with None all of it."""

    def ending_in_log(self, log: str) -> Ending | None:
        """What the batch system wrote into the job's log when it stopped it."""
