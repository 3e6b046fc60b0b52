"""The regular expressions in a site's files. One such as (a*)*b can take years to fail, so they are timed."""

import re
import signal
import time
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType

from jobferry.model.errors import InputError

LONGEST_PATTERN = 10_000
MOST_CPU_FOR_ONE_S = 1
MOST_CPU_FOR_ALL_S = 30
_SAMPLING_INTERVAL_S = 0.02
_LITERAL = re.compile(r"(?:[^\\^$*+?()\[\]{}|]|\\\W)+")


class Pattern:
    """Raises InputError, naming `origin`, if it is no regular expression or, within `timed_patterns`, is too slow."""

    def __init__(self, text: str, origin: str, flags: int = 0) -> None:
        self.text, self.origin = text, origin
        if len(text) > LONGEST_PATTERN:
            raise InputError(f"a regular expression may have at most {LONGEST_PATTERN} characters", origin)
        try:
            # Python only warns of Perl's [[:alpha:]], and then reads it as something else.
            with warnings.catch_warnings(action="error"):
                self._compiled = re.compile(text, flags)
        except (re.error, Warning, OverflowError, RecursionError, ValueError) as error:
            raise InputError(f"{text[:100]!r} is not a regular expression: {error}", origin) from None

    def matches_any(self, names: Iterable[str]) -> bool:
        """Whether it matches the whole of one."""
        try:
            return any(map(self._compiled.fullmatch, names))
        except MemoryError:
            raise self.too_slow() from None

    def too_slow(self) -> InputError:
        advice = "avoid a repeat within a repeat, as in (.*)*, and many .* in a row"
        return InputError(f"the regular expression {self.text[:100]!r} takes too long; {advice}", self.origin)


def _at_work(frame: FrameType | None) -> Pattern | None:
    """Only `re` may lie between, since an error raised in a finaliser that the collector runs there is lost."""
    while frame and frame.f_globals.get("__package__") == "re":
        frame = frame.f_back
    ours = frame and frame.f_code in (Pattern.__init__.__code__, Pattern.matches_any.__code__)
    return frame.f_locals["self"] if frame and ours else None


@contextmanager
def timed_patterns() -> Iterator[None]:
    """For the main thread. Only a signal stops `re`; sampling, as a profiler does, adds nothing to each match."""
    spent_ms: Counter[Pattern] = Counter()
    sampled_at = time.process_time()

    def sample(number: int, frame: FrameType | None) -> None:
        nonlocal sampled_at
        earlier, sampled_at = sampled_at, time.process_time()
        if pattern := _at_work(frame):
            spent_ms[pattern] += round(1000 * (sampled_at - earlier))
            if spent_ms[pattern] > 1000 * MOST_CPU_FOR_ONE_S or spent_ms.total() > 1000 * MOST_CPU_FOR_ALL_S:
                raise spent_ms.most_common(1)[0][0].too_slow()

    handler = signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, _SAMPLING_INTERVAL_S, _SAMPLING_INTERVAL_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)


def literal(text: str) -> str | None:
    """The one name that it spells, if it has no syntax but dots and escapes."""
    return re.sub(r"\\(.)", r"\1", text) if _LITERAL.fullmatch(text) else None
