"""Values as the templates show them."""

import re
import time

from jobferry.model.units import DAY, HOUR, MINUTE, format_duration

_TERMINAL_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def number(count: float | None) -> str:
    """A mean below one keeps a decimal."""
    if count is None:
        return "?"
    return f"{count:,.0f}" if count >= 1 else f"{count:.1f}".removesuffix(".0")


def duration(seconds: float) -> str:
    """In two units at most."""
    unit = HOUR if seconds >= DAY else MINUTE if seconds >= HOUR else 1
    return re.sub(r"(?<=[a-z])(?=[0-9])", " ", format_duration(max(0, round(seconds / unit) * unit)))


def roughly(seconds: float) -> str:
    """No more exactly than a forecast deserves."""
    return f"about {duration(round(seconds / MINUTE) * MINUTE if seconds >= 2 * MINUTE else seconds)}"


def moment(at: float) -> str:
    today = time.localtime()[:3] == time.localtime(at)[:3]
    return time.strftime("%H:%M:%S" if today else "%Y-%m-%d %H:%M", time.localtime(at))


def ago(at: float) -> str:
    return f"{duration(time.time() - at)} ago"


def as_on_a_terminal(log: bytes) -> str:
    """Without colours, and with only the last state of a line that was rewritten, as progress bars are."""
    lines = _TERMINAL_CODE.sub("", log.decode(errors="replace")).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def visible(value: object) -> object:
    """Control characters, and bytes of a file's name that are not UTF-8, become the replacement character."""
    return _CONTROL.sub("\ufffd", value) if type(value) is str else value
