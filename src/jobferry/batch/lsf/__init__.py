"""IBM LSF and OpenLava."""

from jobferry.batch.system import System

SYSTEM = System(
    "LSF",
    commands=("bsub",),
    configured_by=("LSF_ENVDIR", "LSF_SERVERDIR", "LSF_BINDIR", "LSF_LIBDIR"),
    aliases=("openlava",),
    directive="#BSUB",
    job_variables=("LSB_*", "LS_*"),
    hosts_variable="LSB_MCPU_HOSTS",
)
