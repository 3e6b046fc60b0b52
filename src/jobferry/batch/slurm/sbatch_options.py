"""#SBATCH lines to options, each under its full name, as sbatch's getopt_long reads them."""

import re
from collections.abc import Iterator

from jobferry.batch.scripts import Setting, Source, directive_lines, short_options, split_words, value_for

MARK = re.compile(r"^#SBATCH", re.MULTILINE)

_COMMAND = re.compile(r"\s*[^#\s]")
_VALUED_LETTERS = {
    "A": "account", "a": "array", "B": "extra-node-info", "b": "begin", "C": "constraint", "c": "cpus-per-task",
    "D": "chdir", "d": "dependency", "e": "error", "F": "nodefile", "G": "gpus", "i": "input", "J": "job-name",
    "L": "licenses", "M": "clusters", "m": "distribution", "N": "nodes", "n": "ntasks", "o": "output",
    "p": "partition", "q": "qos", "S": "core-spec", "t": "time", "w": "nodelist", "x": "exclude",
}  # fmt: skip
_SWITCH_LETTERS = {
    "H": "hold", "h": "help", "k": "no-kill", "O": "overcommit", "Q": "quiet", "s": "oversubscribe",
    "V": "version", "v": "verbose", "W": "wait",
}  # fmt: skip
_OTHER_VALUED = """
    acctg-freq batch bb bbf cluster-constraint comment container container-id cores-per-socket cpu-freq cpus-per-gpu
    deadline delay-boot export export-file extra gid gpu-bind gpu-freq gpus-per-node gpus-per-socket gpus-per-task
    gres gres-flags hint kill-on-invalid-dep mail-type mail-user mcs-label mem mem-bind mem-per-cpu mem-per-gpu
    mincpus network ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode power prefer priority
    profile reservation segment signal sockets-per-node switches thread-spec threads-per-core time-min tmp tres-bind
    tres-per-task ntasks-per-tres resources uid wait-all-nodes wckey wrap"""
# Some take a value, but only after an equals sign.
_OTHER_SWITCHES = """
    contiguous exclusive get-user-env ignore-pbs nice no-requeue oom-kill-step parsable propagate reboot requeue
    resv-ports spread-job spread-segments consolidate-segments stepmgr test-only usage use-min-nodes"""
_ALIASES = {"cluster": "clusters", "tasks-per-node": "ntasks-per-node", "workdir": "chdir"}
_VALUED = frozenset({*_VALUED_LETTERS.values(), *_OTHER_VALUED.split(), *_ALIASES})
_KNOWN = _VALUED | {*_SWITCH_LETTERS.values(), *_OTHER_SWITCHES.split()}
_SRUN_ONLY = frozenset({"mpi", "pty", "label", "cpu-bind", "cpu_bind", "unbuffered", "multi-prog", "kill-on-bad-exit"})


def read_options(source: Source) -> Iterator[Setting]:
    for number, line in directive_lines(source, MARK, _COMMAND, continued=False):
        with source.blaming(number):
            words = iter(split_words(line, comment_in_word=True))
            for word in words:
                if word in ("hetjob", "packjob"):
                    raise ValueError("jobferry cannot send a heterogeneous job")
                if word.startswith("--"):
                    yield _long_option(source, number, word, words)
                    continue
                for flag, value in short_options(word, words, "".join(_VALUED_LETTERS), "".join(_SWITCH_LETTERS)):
                    yield Setting(number, f"--{(_VALUED_LETTERS | _SWITCH_LETTERS)[flag[1]]}", value)


def _long_option(source: Source, number: int, word: str, rest: Iterator[str]) -> Setting:
    name, equals, value = word[2:].partition("=")
    if name in _SRUN_ONLY:
        raise ValueError(f"--{name} is an option of srun, and sbatch refuses it")
    meant = [name] if name in _KNOWN else sorted(known for known in _KNOWN if known.startswith(name))
    if len({_ALIASES.get(known, known) for known in meant}) > 1:
        raise ValueError(f"--{name} is ambiguous: it could be --{' or --'.join(meant[:4])}")
    if not meant:
        # A site's plug-ins add options, and so do new releases.
        source.note(number, f"--{name} is not a standard option of sbatch; it is passed on")
        return Setting(number, f"--{name}", value)
    flag = f"--{_ALIASES.get(meant[0], meant[0])}"
    return Setting(number, flag, value_for(flag, rest) if meant[0] in _VALUED and not equals else value)
