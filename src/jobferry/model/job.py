"""A job, as every kind of description is read into."""

from collections.abc import Iterator
from enum import StrEnum

from msgspec import Struct

from jobferry.model.script import Script, Topic

CLOCK_BENCHMARK = "clock_mhz"
DEFAULT_RERUNS = 3
NEUTRAL_PRIORITY = 50


class Reference(Struct, frozen=True):
    """The job takes `seconds` on a machine that scores `score` in `benchmark`."""

    benchmark: str
    score: float
    seconds: int


class Resources(Struct, frozen=True, omit_defaults=True):
    """Totals for the whole job."""

    cpus: int = 1
    nodes: int | None = None
    tasks: int | None = None
    memory_mb: int | None = None
    gpus: int = 0
    gpu_type: str | None = None
    walltime_s: int | None = None
    cputime_s: int | None = None
    references: tuple[Reference, ...] = ()
    exclusive: bool = False

    @property
    def task_count(self) -> int:
        return self.tasks or self.nodes or 1

    @property
    def cpus_per_task(self) -> int:
        return self.cpus // self.task_count

    @property
    def fixed_nodes(self) -> int | None:
        """None when the batch system may spread the tasks over any number of machines."""
        return self.nodes or (1 if self.task_count == 1 else None)


class Attribute(StrEnum):
    """What a condition is about."""

    CLUSTER_NAME = "cluster name"
    CLUSTER = "cluster"  # Matches any part of a host name, as xRSL does.
    SYSTEM = "batch system"
    QUEUE = "queue"
    DISK = "disk"
    ARCHITECTURE = "architecture"
    OPSYS = "opsys"
    MIDDLEWARE = "middleware"
    ENVIRONMENT = "runtimeenvironment"
    NODE_ACCESS = "nodeaccess"


class Condition(Struct, frozen=True, omit_defaults=True, tag="is"):
    attribute: Attribute
    operator: str
    value: str
    arguments: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.attribute} {self.operator} {self.value}"


class AnyOf(Struct, frozen=True, tag="any"):
    """Met when all the requirements of one option are."""

    options: tuple[tuple["Condition | AnyOf", ...], ...]

    def __str__(self) -> str:
        return "(" + " or ".join(" and ".join(map(str, option)) for option in self.options) + ")"


Requirement = Condition | AnyOf


def conditions_in(requirements: tuple[Requirement, ...]) -> Iterator[Condition]:
    for requirement in requirements:
        if isinstance(requirement, Condition):
            yield requirement
        else:
            for option in requirement.options:
                yield from conditions_in(option)


class Source(StrEnum):
    LOCAL = "local"
    URL = "url"
    CATALOGUE = "catalogue"


class Input(Struct, frozen=True, omit_defaults=True):
    """`location` is an absolute path, a URL, or NAME[/PATH] in the replica catalogue."""

    name: str
    location: str
    source: Source = Source.LOCAL
    executable: bool = False
    origin: str = ""
    written: tuple[str, str, str | None] | None = None  # With braces in it: its place, base folder and name as given.


class Output(Struct, frozen=True, omit_defaults=True):
    """A name in the job's folder; "." is all of it. With a URL, the cluster uploads it there."""

    name: str
    url: str | None = None
    pattern: bool = False
    listing: bool = False  # The file's lines name further outputs.
    keep: str | None = None  # It stays on the cluster, as this entry of the replica catalogue.


class Notice(Struct, frozen=True):
    """Mail to send at the events in `flags`, which are xRSL's letters."""

    flags: str
    addresses: tuple[str, ...]


class Wishes(Struct, frozen=True, omit_defaults=True):
    """What a job asks of the batch system, beyond resources."""

    priority: int | None = None
    start_at: float | None = None
    notices: tuple[Notice, ...] = ()
    directives: tuple[str, ...] = ()
    directed: tuple[Topic, ...] = ()  # The directives ask for these in full, so jobferry adds no request of its own.
    throttle: int | None = None  # The most members of its array that may run at once.
    understood: int = 0  # How many of the directives ask only for what the broker matches.


class Streams(Struct, frozen=True, omit_defaults=True):
    """Files in the job's folder that stand for its standard streams."""

    stdin: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    joined: bool = False


class Job(Struct, frozen=True, omit_defaults=True):
    name: str
    command: tuple[str, ...]
    resources: Resources = Resources()
    requires: tuple[Requirement, ...] = ()
    wishes: Wishes = Wishes()
    inputs: tuple[Input, ...] = ()
    excludes: tuple[str, ...] = ()
    outputs: tuple[Output, ...] | None = None  # None: all that the job made.
    streams: Streams = Streams()
    environment: tuple[tuple[str, str], ...] = ()
    chdir: str | None = None
    checkpoint: str | None = None  # A folder that outlives attempts.
    retries: int = 0  # After a failing command.
    reruns: int = DEFAULT_RERUNS  # After an interruption.
    log_folder: str | None = None
    dry_run: bool = False
    grid_attributes: tuple[tuple[str, str], ...] = ()  # Only a grid service could act on these.
    script: Script | None = None
    origin: str = ""
    alternatives: tuple["Job", ...] = ()  # Other forms, tried in order where this one does not fit.
    only_on: str | None = None  # Set on a form that replaces the others on one cluster.

    @property
    def forms(self) -> tuple["Job", ...]:
        """An attempt records the position of its form in this tuple."""
        return (self, *self.alternatives)
