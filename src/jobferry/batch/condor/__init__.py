"""HTCondor."""

from jobferry.batch.system import System

SYSTEM = System(
    "HTCondor",
    commands=("condor_submit",),
    configured_by=("CONDOR_CONFIG",),
    aliases=("htcondor",),
    job_variables=("_CONDOR_*",),
    transfers_files=True,
)
