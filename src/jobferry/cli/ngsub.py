"""The `ngsub` command: the specification's broker, with its own flags, on the same code as `jobferry submit`."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jobferry.broker.policies import POLICIES
from jobferry.cli.output import printable, progress, say, tell
from jobferry.cli.process import collect_rarely, use_utf8
from jobferry.folders import state_folder
from jobferry.journal.database import explaining_faults, journal_path
from jobferry.model.errors import InputError, JobferryError
from jobferry.model.search import DEFAULT_TIMEOUT_S, Search

if TYPE_CHECKING:
    from jobferry.describe.read import Description
    from jobferry.dispatch.sending.submitting import Submitted
    from jobferry.dispatch.workspace import Workspace

# Flags, where their values go, and their help. Those that share a place keep their order.
_VALUE_FLAGS = {
    ("-c", "-cluster"): ("clusters", "[-]NAME", "select a cluster, or with - reject it"),
    ("-C", "-clustlist"): ("clusters", "[-]FILE", "the same for each cluster in the file"),
    ("-g", "-giisurl"): ("indexes", "URL", "an index server"),
    ("-G", "-giislist"): ("indexes", "FILE", "a file of index servers"),
    ("-e", "-xrsl"): ("descriptions", "TEXT", "a job description"),
    ("-f", "-file"): ("descriptions", "FILE", "a file with one; the flag may be left out"),
    ("-o", "-joblist"): ("joblist", "FILE", "append the jobs' ids to this file"),
    ("-t", "-timeout"): ("timeout", "SECONDS", f"the deadline for each directory server ({DEFAULT_TIMEOUT_S})"),
    ("-d", "-debug"): ("debug", "LEVEL", "from -3 to 3; above 0, give every queue's verdict"),
    ("-policy",): ("policy", "NAME", f"one of {', '.join(POLICIES)}; ngsub is the default"),
    ("-seed",): ("seed", "N", "make the placement repeatable"),
    ("-subject",): ("subject", "DN", "your certificate's subject, if not that of your proxy"),
    ("-vo",): ("vo", "NAME", "your virtual organisation"),
}
_SWITCHES = {
    ("-D", "-dryrun"): "place the jobs, but do not run them",
    ("-dumpxrsl",): "print each description as rewritten for its target; send nothing",
    ("-U", "-unknownattr"): "let unknown attributes through",
    ("-x", "-anonymous"): "bind to LDAP anonymously, which is the default",
    ("-X", "-gsi"): "not supported",
}


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    """Each flag's values are pairs of the flag's first name and the text."""
    parser = argparse.ArgumentParser(
        prog="ngsub",
        usage="ngsub [options] [FILE ...]",
        description="Place xRSL jobs and submit them. Follow them with jobferry status, wait and fetch.",
        allow_abbrev=False,
        add_help=False,
    )
    parser.add_argument("-h", "-help", action="help", help="show this")
    for flags, (place, metavar, text) in _VALUE_FLAGS.items():
        parser.add_argument(*flags, dest=place, metavar=metavar, help=text, action=_Tagged, default=[])
    for flags, text in _SWITCHES.items():
        parser.add_argument(*flags, dest=flags[-1][1:], action="store_true", help=text)
    # argparse would take the value in `-c -name` for a flag, and lose the order of bare file names.
    joined, rest = [], iter(arguments)
    for word in rest:
        word = word[1:] if word.startswith("--") else word
        if any(word in flags for flags in _VALUE_FLAGS) and (value := next(rest, None)) is not None:
            joined.append(f"{word}={value}")
        elif word.startswith("-"):
            if not any(word.partition("=")[0] in flags for flags in (*_VALUE_FLAGS, *_SWITCHES, ("-h", "-help"))):
                parser.error(f"unknown option {word}")
            joined.append(word)
        else:
            joined.append(f"{'-e' if word.lstrip().startswith(('&', '+', '|')) and '(' in word else '-f'}={word}")
    return parser.parse_args(joined)


class _Tagged(argparse.Action):
    def __call__(self, parser: object, namespace: argparse.Namespace, value: object, flag: str | None = None) -> None:
        setattr(namespace, self.dest, [*getattr(namespace, self.dest), (self.option_strings[0], value)])


def _last(given: list[tuple[str, str]]) -> str | None:
    return given[-1][1] if given else None


def _description(options: argparse.Namespace) -> "Description":
    from jobferry.describe.ngsub import describe_request
    from jobferry.grid.indexes import index_url, read_giislist
    from jobferry.reading import values

    if options.gsi:
        raise InputError("-X: the GSI bind is not supported; directories are read anonymously")
    try:
        timeout_s = values.positive(_last(options.timeout) or DEFAULT_TIMEOUT_S)
    except ValueError as error:
        raise InputError(str(error), "-t") from None
    flags = {"policy": _last(options.policy) or "ngsub", "seed": _last(options.seed)}
    sources = [text if flag == "-e" else Path(text) for flag, text in options.descriptions]
    choices = [(text, flag == "-C") for flag, text in options.clusters]
    description = describe_request(sources, choices, flags, options.dryrun, options.unknownattr)
    indexes = [
        url
        for flag, text in options.indexes
        for url in ([index_url(text)] if flag == "-g" else read_giislist(Path(text)))
    ]
    if options.indexes and not indexes:
        raise InputError("names no index server", options.indexes[0][1])
    description.search = Search(tuple(indexes), _last(options.subject), _last(options.vo), timeout_s)
    return description


def _dump(workspace: "Workspace", description: "Description") -> None:
    from jobferry.dispatch.sending import submitting
    from jobferry.sites.arc.xrsl import user_xrsl

    planned = submitting.plan(workspace, description)
    for entry in planned:
        if not (candidate := entry.member.placement.candidate):
            raise JobferryError(f"{entry.member.group.job.name}: no cluster found. {entry.member.placement.reason}")
        tell(f"For {candidate.target.label}:")
        text = user_xrsl(entry.member.form, candidate.resources, candidate.target.queue.name, candidate.environments)
        print(printable(text, keep="\n\t") if sys.stdout.isatty() else text, end="")
    sys.stdout.flush()


def _report(workspace: "Workspace", description: "Description", submitted: "Submitted", joblist: str | None) -> bool:
    """True if every job was sent."""
    from jobferry.dispatch.workspace import Selection
    from jobferry.model.states import DRY_RUN

    sent, lines, stopped = {}, [], submitted.stopped
    for record in workspace.records([Selection(submitted.submission)]):
        name = description.sweeps[record.template].name_of(record.number)
        if record.placed or record.detail.startswith(DRY_RUN):
            where = f"{record.cluster}/{record.queue}" if record.placed else record.detail
            sent[record.number] = record.id
            lines.append(f"Job submitted with jobid {record.id}: {name}, {where}")
        elif len(sent) + 1 == record.number:
            stopped = f"{name}: no cluster found. {record.detail}"
    if joblist:
        with Path(joblist).open("a", encoding="utf-8") as file:
            file.writelines(f"{job_id}\n" for job_id in sent.values())
    if lines:
        say("\n".join(lines))
    if unsent := [f"{sweep.first} ({sweep.job.name})" for sweep in description.sweeps if sweep.first not in sent]:
        tell(f"ngsub: {stopped}\nSent {len(sent)} of {len(description.sweeps)} jobs. Not sent: {', '.join(unsent)}.")
    return not unsent


def _run(options: argparse.Namespace) -> bool:
    from jobferry.dispatch.sending import submitting
    from jobferry.dispatch.workspace import Workspace

    if (level := _last(options.debug) or "0") not in map(str, range(-3, 4)):
        raise InputError(f"'{level}' is not a level from -3 to 3", "-d")
    description = _description(options)
    workspace = Workspace(tell if int(level) >= 0 else lambda _: None, progress)
    if options.dumpxrsl:
        _dump(workspace, description)
        return True
    if joblist := _last(options.joblist):
        try:
            Path(joblist).open("a").close()
        except OSError as error:
            raise InputError(f"cannot be written: {error.strerror}", joblist) from None
    submitted = submitting.submit(workspace, description, in_order=True, explain=int(level) > 0)
    return _report(workspace, description, submitted, joblist)


def main(arguments: Sequence[str] | None = None) -> None:
    collect_rarely()
    use_utf8()
    try:
        with explaining_faults(journal_path(state_folder())):
            sys.exit(not _run(_parse(sys.argv[1:] if arguments is None else arguments)))
    except JobferryError as error:
        tell(f"ngsub: {error}")
        sys.exit(error.exit_status)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            tell(f"ngsub: {error}")
        # What is left in the buffer would fail again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
