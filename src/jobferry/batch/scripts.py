"""What a batch system's `script` module provides, and what the readers of directives share."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum, auto
from typing import NamedTuple, Protocol, TypeVar

from msgspec import Struct, field

from jobferry.model.errors import InputError
from jobferry.model.script import Script, Topic
from jobferry.model.units import LONGEST_DURATION_S

T = TypeVar("T")
MOST_MEMBERS = 2_000_000
LARGEST_COUNT = 10_000_000
LONGEST_DIRECTIVE = 65_536
MOST_DIRECTIVES = 1000

NO_TERMINAL = "a job that jobferry sends has no terminal"
NO_DEPENDENCIES = "jobferry gives jobs other ids and names; write: jobferry wait ID && jobferry submit ..."
NO_WAITING = "use `jobferry run` or `jobferry wait`"
OWN_RERUNS = "jobferry itself runs an interrupted job again, so that there are never two copies"


class Per(Enum):
    JOB = auto()
    NODE = auto()
    TASK = auto()
    CPU = auto()
    GPU = auto()


class Amount(NamedTuple):
    number: int
    per: Per = Per.JOB


class Size(Struct):
    """As the script states it, so that the totals can follow a flag that changes one figure."""

    nodes: int | None = None
    tasks: int | None = None
    tasks_per_node: int | None = None
    cpus_per_task: int = 1
    memory_mb: Amount | None = None
    gpus: Amount | None = None
    gpu_type: str | None = None
    exclusive: bool = False


class Directive(NamedTuple):
    """An option to pass on. If a flag replaces one of its topics, `remainder` is passed in its place."""

    text: str
    topics: frozenset[Topic] = frozenset()
    remainder: str | None = None
    lost: str = ""  # What else goes with it, and has no other way of being asked for.


class Reading(Struct):
    """Texts may hold a slot for each of `columns`, which have a row for each member of the array."""

    script: Script
    command: tuple[str, ...]
    name: str
    size: Size = field(default_factory=Size)
    walltime_s: int | None = None
    cputime_s: int | None = None
    queues: list[str] = field(default_factory=list)
    directives: list[Directive] = field(default_factory=list)
    states_size: bool = True  # The directives ask for `size` themselves.
    columns: dict[str, list[str]] = field(default_factory=dict)
    throttle: int | None = None
    retries: int | None = None
    program: str | None = None  # A file to send along, which is the command's first word.
    inputs: list[tuple[str, str]] = field(default_factory=list)  # Pairs of a place and a name.
    outputs: list[str] | None = None


class Source(Struct):
    """A file, and the reader's only ways of looking beyond it."""

    text: str
    path: str
    environment: Mapping[str, str]
    read_file: Callable[[str], str]
    matches: Callable[[str], list[str]]  # Of a pattern. Folders end in a slash.
    notes: dict[str, str] = field(default_factory=dict)  # Each, and where it first applied.

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @contextmanager
    def blaming(self, line: int, subject: str = "") -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            # The cause quotes the user's text, which may be huge.
            cause = re.sub(
                r"(?s)^(.{150}).{10,}(.{150})$", r"\1...\2", f"{subject}: {error}" if subject else str(error)
            )
            raise InputError(cause, f"{self.path}:{line}") from None

    def note(self, line: int, text: str) -> None:
        self.notes.setdefault(text, f"{self.path}:{line}")


class ScriptReader(Protocol):
    SUFFIXES: tuple[str, ...]
    MARK: re.Pattern[str]  # Finds a line that only this system's files have.
    BATCH_ID: re.Pattern[str]  # Finds the batch job's id in the `late` parts of a file's name.
    REQUEUE: re.Pattern[str] | None  # Finds the command with which a job would requeue itself.

    def read(self, source: Source) -> list[Reading]:
        """Raises InputError for what the batch system would refuse, or jobferry cannot keep its promises with."""


class Setting(NamedTuple):
    line: int
    flag: str
    value: str = ""


class Settings:
    """A script's options, of which the last of each wins. Those that are not taken are passed on."""

    def __init__(self, source: Source, settings: Iterable[Setting]) -> None:
        self.source = source
        self.left: dict[str, Setting] = {}
        for setting in settings:
            self.left.pop(setting.flag, None)
            self.left[setting.flag] = setting

    def text(self, flag: str) -> str:
        return self.left[flag].value if flag in self.left else ""

    def take(self, flag: str) -> str:
        return self.left.pop(flag).value if flag in self.left else ""

    def last_of(self, *flags: str) -> str | None:
        return next((flag for flag in reversed(self.left) if flag in flags), None)

    def parsed(self, flag: str, parse: Callable[[str], T], take: bool = False) -> T | None:
        if not (setting := self.left.get(flag)):
            return None
        if take:
            del self.left[flag]
        with self.source.blaming(setting.line, flag):
            return parse(setting.value)

    def refuse(self, reasons: Mapping[str, str]) -> None:
        for flag, setting in self.left.items():
            if flag in reasons:
                raise InputError(f"{flag}: {reasons[flag]}", f"{self.source.path}:{setting.line}")

    def leave_out(self, reasons: Mapping[str, str]) -> None:
        """With no reason given, the option makes no difference."""
        for flag in [flag for flag in self.left if flag in reasons]:
            setting = self.left.pop(flag)
            if reasons[flag]:
                self.source.note(setting.line, f"{flag} is not passed on: {reasons[flag]}")


def logical_lines(text: str, continues: Callable[[str], object]) -> Iterator[tuple[int, str]]:
    """With their numbers. A line for which `continues` holds runs on after a backslash."""
    lines = enumerate(text.split("\n"), 1)
    for number, line in lines:
        parts = [line]
        runs_on = line.endswith("\\") and continues(line)
        while runs_on and parts[-1].endswith("\\"):
            parts[-1:] = parts[-1][:-1], next(lines, (0, ""))[1]
        yield number, "".join(parts)


def directive_lines(
    source: Source, mark: re.Pattern[str], ending: re.Pattern[str] | None, continued: bool
) -> Iterator[tuple[int, str]]:
    """What follows the mark on each line, up to the first that `ending` matches."""
    first_command, count = None, 0
    for number, line in logical_lines(source.text, lambda line: continued and mark.match(line)):
        if not (found := mark.match(line)):
            first_command = first_command or (number if ending and ending.match(line) else None)
        elif first_command:
            source.note(number, f"directives are not read after the first command, on line {first_command}")
            return
        elif len(line) > LONGEST_DIRECTIVE or (count := count + 1) > MOST_DIRECTIVES:
            limits = f"{MOST_DIRECTIVES} directives of {LONGEST_DIRECTIVE} characters"
            raise InputError(f"is over the limit of {limits}", f"{source.path}:{number}")
        else:
            yield number, line[found.end() :]


def split_words(line: str, escapes: bool = True, comment_in_word: bool = False) -> list[str]:
    """Quotes group, and # starts a comment. Nothing is expanded."""
    words: list[str] = []
    word, quote, characters = None, "", iter(line)
    for character in characters:
        if escapes and character == "\\" and (not quote or comment_in_word):
            word = (word or "") + next(characters, "")
        elif character == quote or (not quote and character in "'\""):
            word, quote = word or "", "" if quote else character
        elif not quote and character == "#" and (word is None or comment_in_word):
            break
        elif not quote and character in " \t\r\v\f":
            words += [] if word is None else [word]
            word = None
        else:
            word = (word or "") + character
    if quote:
        raise ValueError(f"the quote {quote} is never closed")
    return words if word is None else [*words, word]


def short_options(word: str, rest: Iterator[str], valued: str, switches: str) -> Iterator[tuple[str, str]]:
    """As getopt reads one word: switches may be joined, and a value may follow its letter directly."""
    if len(word) < 2 or word[0] != "-":
        raise ValueError(f"'{word}' is not an option; a value with spaces needs quotes, and a comment starts with #")
    for at, letter in enumerate(word[1:], 2):
        if letter in valued:
            yield f"-{letter}", word[at:] or value_for(f"-{letter}", rest)
            return
        if letter not in switches:
            raise ValueError(f"there is no option -{letter}" + f" (in '{word}')" * (len(word) > 2))
        yield f"-{letter}", ""


def value_for(flag: str, rest: Iterator[str]) -> str:
    if (value := next(rest, None)) is None:
        raise ValueError(f"{flag} needs a value")
    return value


def interpreter_of(text: str) -> tuple[str, ...]:
    """As Linux reads a first line: the program, and all the rest as one argument."""
    return tuple(text[2:].partition("\n")[0].strip().split(None, 1)) if text.startswith("#!") else ()


def natural(written: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", written) or int(written) > LARGEST_COUNT:
        raise ValueError(f"'{written}' is not a whole number up to {LARGEST_COUNT}")
    return int(written)


def positive(written: str) -> int:
    if not (number := natural(written)):
        raise ValueError("must be at least 1")
    return number


def time_limit(seconds: int) -> int | None:
    """0, and the huge figures that people write for the same purpose, are no limit."""
    return seconds if 0 < seconds <= LONGEST_DURATION_S else None


class Array(NamedTuple):
    indices: list[int]
    step: int
    throttle: int | None

    @classmethod
    def parse(cls, written: str) -> "Array":
        """Such as 1,4-10:2%3."""
        listed, percent, throttle = written.partition("%")
        ranges = []
        for item in listed.split(","):
            if not (found := re.fullmatch(r" *([0-9]{1,10})(?:-([0-9]{1,10})(?::([0-9]{1,10}))?)? *", item)):
                raise ValueError(f"'{item}' is not an index or a range, such as 1-10 or 1-10:2")
            ranges.append(range(int(found[1]), int(found[2] or found[1]) + 1, positive(found[3] or "1")))
            if not ranges[-1]:
                raise ValueError(f"the range {item} runs backwards")
        if (count := sum(map(len, ranges))) > MOST_MEMBERS:
            raise ValueError(f"{count:,} members are more than the limit of {MOST_MEMBERS:,}")
        step = ranges[0].step if len(ranges) == 1 else 1
        return cls(sorted(set().union(*ranges)), step, natural(throttle) or None if percent else None)


def with_array(reading: Reading, array: Array | None) -> Reading:
    if array:
        reading.columns = {"index": list(map(str, array.indices))}
        reading.throttle = array.throttle if (array.throttle or MOST_MEMBERS) < len(array.indices) else None
    return reading
