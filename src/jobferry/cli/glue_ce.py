"""`glue-ce`: publishes a batch system as GLUE records."""

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from jobferry.batch.table import NAMES, one_of
from jobferry.cli.process import collect_rarely
from jobferry.model.errors import JobferryError
from jobferry.provider.formats import FORMATS
from jobferry.provider.options import Options, batch_system, host_name
from jobferry.provider.publish import publish
from jobferry.reading import values

T = TypeVar("T")


def _checked(check: Callable[[str], T]) -> Callable[[str], T]:
    """argparse would replace a ValueError's message with its own."""

    def convert(text: str) -> T:
        try:
            return check(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def _interval(text: str) -> int:
    if not (interval_s := values.seconds(text)):
        raise ValueError("must be longer than 0")
    return interval_s


def _fraction(text: str) -> float:
    if not re.fullmatch(r"0|1|0?\.[0-9]+|1\.0+", text):
        raise ValueError(f"'{text}' is not a fraction from 0 to 1")
    return float(text)


def _server(text: str) -> str:
    host_name(re.sub(r":[0-9]+$", "", text))
    return text


def _flag(
    dest: str, metavar: str, help: str, check: Callable[[str], object] = values.word, **more: Any
) -> dict[str, Any]:
    return {"dest": dest, "metavar": metavar, "help": help, "type": _checked(check), **more}


def _path(dest: str, metavar: str, help: str) -> dict[str, Any]:
    return _flag(dest, metavar, help, lambda text: Path(values.word(text)))


_FORMATS = ", ".join(f"{name} ({each.title})" for name, each in FORMATS.items())
_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}
_FLAGS: dict[str, dict[str, dict[str, Any]]] = {
    "batch system": {
        "-lrms": _flag("lrms", "NAME", f"{one_of(NAMES)} (pbs)", action="append"),
        "-cluster": _flag("server", "SERVER", "the PBS server to ask", _server),
        "-cluster-batch-system-bin-path": _path("bin_path", "FOLDER", "where the batch commands are"),
        "-timeout": _flag("timeout_s", "SECONDS", "how long to wait for an answer (30)", _interval),
    },
    "queues": {
        "-queue": _flag("queues", "NAME", "the queues to publish, or HTCondor's central managers", **_SEVERAL),
        "-rms-execution-queue": _flag("execution_queue", "QUEUE", "where the submission queues' jobs run (PBS, LSF)"),
        "-rms-submission-queues": _flag("submission_queues", "QUEUE", "the queues that feed it", **_SEVERAL),
        "-maxcputime": _flag("max_cputime_s", "HH:MM:SS", "HTCondor's CPU limit (24:00:00)", values.duration),
        "-maxwalltime": _flag("max_walltime_s", "HH:MM:SS", "HTCondor's wall limit (24:00:00)", values.duration),
        "-idle-job-threshold": _flag(
            "idle_job_threshold",
            "FRACTION",
            "the share of waiting jobs that allows an immediate start (0.1)",
            _fraction,
        ),
    },
    "site": {
        "-globus-hostname-script": _path("hostname_script", "PROGRAM", "prints the gatekeeper's host name"),
        "-globus-config-file": _path("globus_config", "FILE", "names the gatekeeper's host and port"),
        "-static": _path("static", "FILE", "LDIF to lay over the records; its DNs are regular expressions"),
        "-auth-users-from-grid-mapfile": {
            "dest": "users_from_mapfile",
            "action": "store_true",
            "help": "publish the grid-mapfile's subjects as the authorised users",
        },
        "-grid-mapfile": _path("mapfile", "FILE", "that file ($GRIDMAP, or /etc/grid-security/grid-mapfile)"),
        "-vo": _path("tags", "PATH", "a file or folder of VOs' software tags"),
        "-cesebind": _flag(
            "bindings", "WORD", "a file, or QUEUE-REGEX SE [DIRECTORY], repeated", nargs="+", action="append"
        ),
        "-host-info-bin": _path("host_info", "PROGRAM", "prints further LDIF, which comes last"),
    },
    "subclusters": {
        "-subclusters": _flag(
            "subclusters", "one|many", "one (the default), or one for each kind of node", choices=("one", "many")
        ),
        "-subcluster-file": _path("subcluster_file", "FILE", "TOML with the nodes' CPUs, memory and file systems"),
        "-sshworkernode": _flag("worker_node", "NODE", "ask this node for those facts over ssh", host_name),
    },
    "output": {
        "-format": _flag("format", "NAME", f"{_FORMATS}; glue1 is the default", choices=FORMATS),
        "-mds-vo-name": _flag("mds_vo_name", "NAME", "of the base DN: local (the default), or resource under a BDII"),
        "-ttl": _flag("ttl_s", "SECONDS", "add entryTtl and the MDS timestamps, which OpenLDAP refuses", _interval),
    },
}


def _parse(program: str, arguments: Sequence[str]) -> Options:
    parser = argparse.ArgumentParser(
        program,
        usage="%(prog)s [-lrms NAME] [OPTION ...]",
        description="Print what a batch system offers, as GLUE records. On any fault, nothing is printed.",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
        add_help=False,
    )
    parser.add_argument("-h", "-help", action="help", help="show this text")
    for title, flags in _FLAGS.items():
        group = parser.add_argument_group(title)
        for flag, settings in flags.items():
            group.add_argument(flag, **settings)
    given = vars(parser.parse_args([re.sub(r"^--(?=[a-z])", "-", word) for word in arguments]))
    for listed in ("queues", "submission_queues"):
        given[listed] = " ".join(given.get(listed, ())).replace(",", " ").split()
    return Options(system=batch_system(program, given.pop("lrms", ())), **given)


def main() -> int:
    collect_rarely()
    program = Path(sys.argv[0]).name

    def report(message: object) -> None:
        from jobferry.cli.output import tell

        tell(f"{program}: {message}")

    try:
        text = publish(_parse(program, sys.argv[1:]), lambda warning: report(f"warning: {warning}"))
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
    except JobferryError as error:
        unnamed = (
            "qstat" in str(error) and "not found" in str(error) and program == "glue-ce" and "-lrms" not in sys.argv
        )
        report(f"{error}. PBS is the default; name another batch system with -lrms" if unnamed else error)
        return error.exit_status
    except OSError as error:
        report(error)
        return 1
    return 0
