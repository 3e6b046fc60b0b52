"""Starting the runner on systems that pass a job script no arguments, and keep no log of it while it runs.

The submit command leaves two files in the parcel's folder: `launch.sh`, which is the job script, and `environment`.
The variables travel that way because `qsub -V` and `getenv` would show them to everyone who can list jobs.
"""

from collections.abc import Sequence
from shlex import quote

from jobferry.batch.base import Command
from jobferry.batch.table import SYSTEMS

INDEX_VARIABLE = "JOBFERRY_MEMBER"
LAUNCHER = "launch.sh"

_KEPT = [name for system in SYSTEMS.values() for name in system.configured_by]
# These describe the machine or the job that submits, not the one that runs.
_DROPPED = [
    *("PWD", "OLDPWD", "HOST", "HOSTNAME", "TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR", "KRB5CCNAME"),
    "*_VISIBLE_DEVICES",
    *(pattern for system in SYSTEMS.values() for pattern in system.job_variables),
]
_SAVE_ENVIRONMENT = rf"""(
    for jf_name in $(env | sed -n 's/^\([A-Za-z_][A-Za-z0-9_]*\)=.*/\1/p'); do
        case $jf_name in
            {" | ".join(_KEPT)}) ;;
            {" | ".join(_DROPPED)}) command unset "$jf_name" ;;
        esac
    done 2>/dev/null
    umask 077 && export -p >environment
)"""


def launcher(folder: str, index: str, body: str, first_index: int = 0, delivered: str | None = None) -> str:
    """`index` is an sh word. `body` starts "$@", and may write to "$jf_log".

    Where the batch system delivers output of its own, `delivered` is an sh word for that file's name in logs/.
    """
    lines = [
        "#!/bin/sh",
        f"cd {quote(folder)} || exit",
        # The batch system sized these for the whole batch job, which may run many jobs side by side.
        "unset OMP_NUM_THREADS MKL_NUM_THREADS OPENBLAS_NUM_THREADS",
        "command . ./environment",
        f"export {INDEX_VARIABLE}=$(({index} - {first_index}))",
        f"jf_stopped= jf_log=logs/${INDEX_VARIABLE}",
        *([f'ln -sf {delivered} "$jf_log"'] if delivered else []),
        f"set -- /bin/sh runner.sh {quote(folder)}",
        body,
    ]
    return "\n".join(lines) + "\n"


def submit_through(launcher_text: str, steps: Sequence[str]) -> Command:
    """`steps` are lines of sh, of which the last submits. They run in the parcel's folder."""
    preparation = [f"{_SAVE_ENVIRONMENT} || exit", f"printf %s {quote(launcher_text)} >{LAUNCHER} || exit"]
    return ["sh", "-c", "\n".join([*preparation, *steps])]


def time_after(delay_s: int, layout: str) -> str:
    """An sh word for a later time on the cluster's own clock, by GNU's date or BSD's."""
    return f'"$(at=$(($(date +%s) + {delay_s})); date -d "@$at" +{layout} 2>/dev/null || date -r "$at" +{layout})"'
