"""The batch systems. Each is a subpackage with a SYSTEM, whose modules are imported when first used."""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, cast

from jobferry.batch.system import System

if TYPE_CHECKING:
    from jobferry.batch.base import Control, Surveyor
    from jobferry.batch.scripts import ScriptReader

NAMES = ("slurm", "pbs", "lsf", "condor")

SYSTEMS: dict[str, System] = {name: import_module(f"jobferry.batch.{name}").SYSTEM for name in NAMES}
BY_ALIAS = {alias: name for name, system in SYSTEMS.items() for alias in (name, *system.aliases)}


def one_of(words: Iterable[str]) -> str:
    """For messages that list the systems."""
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last


def surveyor(system: str) -> "Surveyor":
    return cast("Surveyor", import_module(f"jobferry.batch.{system}.survey"))


def control(system: str) -> "Control":
    return cast("Control", import_module(f"jobferry.batch.{system}.control"))


def script_reader(system: str) -> "ScriptReader":
    return cast("ScriptReader", import_module(f"jobferry.batch.{system}.script"))
