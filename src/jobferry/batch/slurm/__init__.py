"""Slurm."""

from jobferry.batch.system import System

SYSTEM = System(
    "Slurm",
    commands=("sbatch",),
    configured_by=("SLURM_CONF",),
    directive="#SBATCH",
    hosts_variable="SLURM_JOB_NODELIST",
    imitations="^use Slurm",  # Its qsub and bsub are in Perl.
)
