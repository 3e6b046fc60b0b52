"""Torque, OpenPBS and PBS Professional."""

from jobferry.batch.system import System

SYSTEM = System(
    "PBS",
    commands=("qsub", "pbsnodes"),  # Grid Engine has a qsub too.
    configured_by=("PBS_CONF_FILE", "PBS_DEFAULT", "PBS_SERVER"),
    aliases=("torque", "openpbs", "pbspro"),
    directive="#PBS",
    job_variables=("PBS_*", "NCPUS"),
    hosts_variable="PBS_NODEFILE",
)
