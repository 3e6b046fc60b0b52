"""The batch systems. Each name is a subpackage, imported when first used."""

from importlib import import_module
from typing import cast

from jobferry.batch.base import Control, Surveyor

RUNS_JOBS = ("slurm", "local")


def surveyor(system: str) -> Surveyor:
    return cast(Surveyor, import_module(f"jobferry.batch.{system}.survey"))


def control(system: str) -> Control:
    return cast(Control, import_module(f"jobferry.batch.{system}.control"))
