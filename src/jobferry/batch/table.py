"""The batch systems. Each name is a subpackage, imported when first used."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, cast

from jobferry.batch.base import Control, Surveyor

if TYPE_CHECKING:
    from jobferry.batch.scripts import ScriptReader


class Marks(NamedTuple):
    commands: tuple[str, ...]  # All must be there.
    variables: tuple[str, ...]  # They lead those commands to their configuration.


SYSTEMS = {
    "slurm": Marks(("sbatch",), ("SLURM_CONF",)),
    # Grid Engine has a qsub too, but no pbsnodes.
    "pbs": Marks(("qsub", "pbsnodes"), ("PBS_CONF_FILE", "PBS_DEFAULT", "PBS_SERVER")),
    "lsf": Marks(("bsub",), ("LSF_ENVDIR", "LSF_SERVERDIR", "LSF_BINDIR", "LSF_LIBDIR")),
    "condor": Marks(("condor_submit",), ("CONDOR_CONFIG",)),
}
"""The systems that jobs can be sent to, and how each is recognised."""

RUNS_JOBS = (*SYSTEMS, "local")


def surveyor(system: str) -> Surveyor:
    return cast(Surveyor, import_module(f"jobferry.batch.{system}.survey"))


def control(system: str) -> Control:
    return cast(Control, import_module(f"jobferry.batch.{system}.control"))


def script_reader(system: str) -> "ScriptReader":
    return cast("ScriptReader", import_module(f"jobferry.batch.{system}.script"))
