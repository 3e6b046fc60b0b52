"""How Slurm's commands are called, and how they print values."""

import contextlib
import re

from jobferry.batch.answers import count_or_none
from jobferry.model.units import parse_size_mb

# Users set these in their start-up files, and each would filter or reshape the answer.
_DISTURBING_VARIABLES = {
    "squeue": "SQUEUE_ACCOUNT SQUEUE_LICENSES SQUEUE_NAMES SQUEUE_PARTITION SQUEUE_PRIORITY SQUEUE_QOS "
    "SQUEUE_STATES SQUEUE_USERS SQUEUE_FORMAT SQUEUE_FORMAT2",
    "scancel": "SCANCEL_ACCOUNT SCANCEL_BATCH SCANCEL_FULL SCANCEL_INTERACTIVE SCANCEL_NAME SCANCEL_PARTITION "
    "SCANCEL_QOS SCANCEL_STATE SCANCEL_USER SCANCEL_WCKEY",
    "sbatch": "SBATCH_ARRAY_INX SBATCH_WAIT SBATCH_ERROR SBATCH_CLUSTERS SBATCH_REQUEUE",
}
_FIELD_START = re.compile(r"(?<!\s)\s++(?=[A-Za-z][\w/:]*=)")
_DURATION = re.compile(r"(?:(\d{1,9})-)?(?:(\d{1,9}):)?(\d{1,9}):(\d{1,9})")
_ABSENT = frozenset({"", "(null)", "N/A", "NONE", "None"})


def command(program: str, *arguments: str, settings: tuple[str, ...] = ()) -> list[str]:
    variables = ["SLURM_CLUSTERS", *_DISTURBING_VARIABLES.get(program, "").split()]
    return ["env", *(part for variable in variables for part in ("-u", variable)), *settings, program, *arguments]


def records(output: str, first_key: str) -> list[dict[str, str]]:
    """The lines of `scontrol -o show`. The first of a repeated key wins, as free text comes last."""
    return [
        dict(field.strip().partition("=")[::2] for field in reversed(_FIELD_START.split(line)))
        for line in output.splitlines()
        if line.startswith(f"{first_key}=")
    ]


def rows(output: str, width: int) -> list[list[str]]:
    """Rows of `|`-separated columns. Only the last may hold a `|`."""
    return _columns(output.splitlines(), width)


def marked_rows(output: str, mark: str, width: int) -> list[list[str]]:
    """As `rows`, where each ends with the mark and may hold line breaks."""
    return _columns([text.lstrip("\n") for text in output.split(mark)[:-1]], width)


def _columns(lines: list[str], width: int) -> list[list[str]]:
    return [row for line in lines if len(row := line.split("|", width - 1)) == width]


def present(value: str | None) -> str | None:
    return None if value is None or value in _ABSENT else value


def names(value: str | None) -> list[str]:
    return (present(value) or "").replace(",", " ").split()


number = count_or_none


def seconds(value: str | None) -> int | None:
    if not (parts := _DURATION.fullmatch(value or "")):
        return None
    days, hours, minutes, rest = (int(part or 0) for part in parts.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + rest


def trackables(value: str | None) -> dict[str, int]:
    """A list such as cpu=2,mem=1G,gres/gpu=1. Memory is in megabytes."""
    pairs = re.findall(r"(?:^|,)([\w/:.-]+)=([0-9]{1,15}(?:\.[0-9]{1,9})?[KMGTP]?)(?=,|$)", value or "")
    amounts = {}
    for name, amount in pairs:
        with contextlib.suppress(ValueError):  # More memory than there can be is no limit.
            amounts[name] = parse_size_mb(amount) if name == "mem" else _scaled(amount)
    return amounts


def _scaled(amount: str) -> int:
    power = " KMGTP".find(amount[-1])
    return int(float(amount) if power < 0 else float(amount[:-1]) * 1024**power)
