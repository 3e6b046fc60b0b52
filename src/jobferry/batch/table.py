"""The batch systems. Each name is a subpackage, imported when first used."""

from importlib import import_module
from typing import cast

from jobferry.batch.base import Control, Surveyor

SUBMIT_COMMANDS = {"slurm": "sbatch"}
"""The systems that jobs can be sent to, and the command by which each is recognised."""

RUNS_JOBS = (*SUBMIT_COMMANDS, "local")


def surveyor(system: str) -> Surveyor:
    return cast(Surveyor, import_module(f"jobferry.batch.{system}.survey"))


def control(system: str) -> Control:
    return cast(Control, import_module(f"jobferry.batch.{system}.control"))
