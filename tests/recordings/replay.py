"""Recorded output of real batch systems, served as a shell or as stand-in programs.

Each folder is one cluster at one moment; index.tsv gives each file's command, exit status and stderr. Files named
empty_*, err_* and down_* show other moments, and serve only when a test asks for them.
"""

import re
import shlex
from pathlib import Path

from jobferry.batch.base import Result

FOLDERS = {
    "openpbs": "openpbs-23.06.06",
    "torque": "torque-6.1.3",
    "openlava": "openlava-4.0dev4",
    "condor": "htcondor-23.9.6",
    "condor-25": "htcondor-25.7.2-client",
}
_ROW_MARK = r"(?<=:\|)[0-9a-f]{16}$"
OPENLAVA_CLOCK = "2027/01/02-17:14:32\n"


def _key(command):
    """Choosing attributes only leaves some out, so the recording of all of them serves."""
    return re.sub(rf"^env( -u \w+)* | -attributes .*|{_ROW_MARK}", "", command)


def marked(command, result):
    """As squeue prints it, if its format ends with a mark."""
    mark = re.search(_ROW_MARK, " ".join(command))
    return (
        Result(result.status, re.sub(r"(?m)(?<=.)$", f"|{mark[0]}", result.stdout), result.stderr) if mark else result
    )


class Replay:
    """`answers` maps a command line to its Result or its output; tests change it."""

    def __init__(self, name=None, user="alice", groups="users"):
        self.answers = {"id -un": user, "id -Gn": groups, "date +%Y/%m/%d-%H:%M:%S": OPENLAVA_CLOCK}
        self.answers["condor_config_val MAX_JOBS_PER_SUBMISSION"] = "20\n"
        self.answers["condor_config_val FILESYSTEM_DOMAIN"] = "example.org\n"
        self.files, self.asked = {}, []
        folder = Path(__file__).parent / FOLDERS.get(name, "")
        for row in (folder / "index.tsv").read_text().splitlines()[1:] if name else ():
            file, command, status, stderr = row.split("\t")
            self.files[file] = Result(int(status), (folder / file).read_text(), stderr.replace("\\n", "\n"))
            if not file.startswith(("empty_", "err_", "down_")):
                self.answers[_key(command)] = self.files[file]

    def result(self, command):
        answer = self.answers.get(command, Result(127, stderr="not recorded"))
        return answer if isinstance(answer, Result) else Result(0, answer)

    def edit(self, command, old, new):
        """Replace the first `old` in a command's output."""
        text = self.result(command).stdout
        assert old in text
        self.answers[command] = text.replace(old, new, 1)

    def run_all(self, commands):
        lines = [_key(" ".join(command)) for command in commands]
        self.asked += lines
        return list(map(marked, commands, map(self.result, lines)))

    def install(self, folder):
        """Write a program for each command. One whose Result has no status hangs. Calls are logged in `calls`."""
        folder.mkdir(exist_ok=True)
        cases = {}
        for number, command in enumerate(self.answers):
            program, _, arguments = command.partition(" ")
            result, stem = self.result(command), folder / str(number)
            stem.with_suffix(".out").write_text(result.stdout)
            stem.with_suffix(".err").write_text(result.stderr)
            ending = "exec sleep 60" if result.status is None else f"exit {result.status}"
            case = f"{shlex.quote(arguments)}) cat {stem}.out; cat {stem}.err >&2; {ending};;\n"
            cases[program] = cases.get(program, "") + case
        for program, listed in cases.items():
            script = (
                f'all="$*"; echo "{program} $all" >> {folder}/calls\ncase "${{all% -attributes *}}" in\n{listed}esac'
            )
            write_program(folder / program, f'{script}\necho "not recorded" >&2; exit 127')
        return folder


def write_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path
