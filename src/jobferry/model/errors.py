"""The errors that users see. Anything else that escapes is a bug."""

from collections.abc import Iterable


class JobferryError(Exception):
    """Something could not be done; the message says why."""

    exit_status = 1


class InputError(JobferryError):
    """A description, setting or argument is wrong. Nothing was sent."""

    exit_status = 2

    def __init__(self, cause: str, origin: str = "") -> None:
        super().__init__(f"{origin}: {cause}" if origin else cause)
        self.cause = cause
        self.origin = origin


class NoPlaceError(JobferryError):
    """Some job fits no queue."""


class ClusterError(JobferryError):
    """A cluster did not answer, or a command failed there. It says nothing about any job."""


class JournalError(JobferryError):
    """The journal is damaged, of a newer format, or cannot be written. It was left as it is."""


class WaitTimeoutError(JobferryError, TimeoutError):
    """The time for waiting is up. The jobs go on."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A clause to append to "unknown ..."; empty when nothing is close."""
    from difflib import get_close_matches

    spellings = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), spellings, n=1)
    return f"; did you mean '{spellings[close[0]]}'?" if close else ""
