"""A made-up batch system in the manner of Grid Engine: the least that a new one needs."""

from jobferry.batch.system import System

SYSTEM = System(
    "Gridlet",
    commands=("glsub", "glstat"),
    configured_by=("GL_ROOT",),
    aliases=("opengridlet",),
    directive="#GL",
    job_variables=("GL_*",),
)
