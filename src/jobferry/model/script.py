"""What a batch script, or an HTCondor submit file, adds to a job."""

import re
from collections.abc import Callable
from enum import StrEnum

from msgspec import Struct, structs

# Like a sweep's slots, these start with a NUL, which no user's text can hold.
LATE = re.compile(r"\0<([^>]*)>")


def late(expression: str) -> str:
    """Stands in a text for what only the running job knows. `expression` is our own sh, with no ' or > in it."""
    return f"\0<{expression}>"


JOB_NAME = late("${JOBFERRY_NAME}")
START_FOLDER = late("${jf_start}")


def spelt_out(text: str) -> str:
    """For people to read."""
    return LATE.sub(r"\1", text.replace(f"{START_FOLDER}/", "").replace(START_FOLDER, "$PWD"))


class Topic(StrEnum):
    """What a directive asks for, and so which flags replace it."""

    SHAPE = "shape"  # CPUs, tasks and nodes.
    MEMORY = "memory"
    GPUS = "gpus"
    TIME = "time"


class Diversion(Struct, frozen=True, omit_defaults=True):
    """The file that takes a standard stream."""

    path: str
    append: bool = False
    in_folder: str = ""  # The file's name if `path` is a folder.


class Script(Struct, frozen=True, omit_defaults=True):
    system: str
    text: str | None = None  # As it was at submission. It stands for the command's word at `position`.
    position: int = 0
    own_words: int = 0  # Of the command. Braces in these are plain text.
    members: int = 1  # The length of its own array, which is its sweep's first axis.
    at_once: int | None = None  # A throttle that the batch system is not asked to keep.
    login: bool = False  # It expects what a login shell sets up.
    prelude: str = ""  # Our own sh, which runs first.
    variables: tuple[tuple[str, str], ...] = ()
    functions: tuple[str, ...] = ()  # Those that the user's bash exports, as NAME=VALUE.
    folder: str | None = None  # It starts here, wherever it runs.
    makes_folder: bool = False  # If that is missing.
    stdin: str | None = None
    stdout: Diversion | None = None
    stderr: Diversion | None = None
    joined: bool = False
    warning: tuple[str, int] | None = None  # A signal, and how many seconds before the time limit it is sent.
    rerunnable: bool | None = None
    home: str = ""  # Where its files lie, from the folder that it was submitted in.
    sandboxed: bool = False  # It wants a fresh folder even beside its files, and its results copied home.
    returns: tuple[tuple[str, str], ...] = ()  # Pairs of a result and its name at home.
    returns_all: bool = False  # Also every other new file at the top of its folder.
    submitted_in: str | None = None  # Of a sandboxed job, on a cluster that can see that folder.

    def with_texts(self, change: Callable[[str], str]) -> "Script":
        """Applied to each text that may hold a slot or something late."""
        stdout, stderr = (
            stream and Diversion(change(stream.path), stream.append, change(stream.in_folder))
            for stream in (self.stdout, self.stderr)
        )
        return structs.replace(
            self,
            variables=tuple((name, change(value)) for name, value in self.variables),
            folder=self.folder and change(self.folder),
            stdin=self.stdin and change(self.stdin),
            stdout=stdout,
            stderr=stderr,
            home=change(self.home),
            returns=tuple((change(name), change(target)) for name, target in self.returns),
        )
