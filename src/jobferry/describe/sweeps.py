"""Making a template of a job that has {name} in it, and making each job from that template."""

import glob
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from msgspec import structs

from jobferry.describe import names
from jobferry.describe.draft import distinct_inputs
from jobferry.describe.quoting import SHELLS, Quoting, quoting_of, read_again
from jobferry.model.errors import InputError, suggestion
from jobferry.model.job import Input, Job, Output, Streams
from jobferry.model.script import JOB_NAME, spelt_out
from jobferry.model.sweep import Axis, Sweep, fill, slot, slots_in

_AWK_STATEMENTS = frozenset({"print", "next", "nextfile", "exit", "getline"})
_VARIABLE = "JOBFERRY_VALUE_{}"
_SHELL_SYNTAX = re.compile(r"[^\w./:,+=@%-]")
_BRACES = re.compile(r"(?<![$\\])(?:\{(\{[^{}\n]+\})\}|\{([^{}\n]+)\})")


class _Templating:
    def __init__(self, parameters: list[str], origin: str) -> None:
        self._positions = {name: position for position, name in enumerate(parameters)}
        self._origin = origin
        self.in_scripts: set[int] = set()
        self.read_twice: set[int] = set()

    def _replace(self, text: str, suspect: Callable[[int], bool], place: Callable[[int, int], str]) -> str:
        """Braces around an unknown word are an error where they are `suspect`, or the word is nearly a parameter."""

        def replacement(found: re.Match[str]) -> str:
            escaped, name = found.groups()
            if name in self._positions:
                return place(self._positions[name], found.start())
            if escaped:
                return escaped if escaped[1:-1] in self._positions or suspect(found.start()) else found[0]
            if re.fullmatch(r"[^\W\d][\w-]*", name) and name not in _AWK_STATEMENTS:
                advice = suggestion(name, self._positions)
                if suspect(found.start()) or (advice and len(name) > 2):
                    advice = advice or f"; there are: {', '.join(self._positions)}."
                    cause = f"{{{name}}} is not a parameter or column{advice}"
                    raise InputError(
                        cause + f" For plain braces, write {{{{{name}}}}}" * suspect(found.start()), self._origin
                    )
            return found[0]

        return _BRACES.sub(replacement, text)

    def name(self, text: str) -> str:
        return self._replace(text, lambda _: True, lambda position, _: slot(position))

    def optional(self, text: str | None) -> str | None:
        return text and self.name(text)

    def argument(self, text: str) -> str:
        """One that looks like a program may have braces of its own."""
        plain = re.search(r"[\s'\"();\\%@^]", text) is None
        return self._replace(text, lambda _: plain, lambda position, _: slot(position))

    def script(self, text: str) -> str:
        quoting = quoting_of(text)
        handed_on: set[int] = set()
        for part in read_again(text, quoting):
            # A value that is all of such a text is meant to be run.
            if not _BRACES.fullmatch(text[part.start : part.stop].strip("'\" \t\n")):
                handed_on.update(part)
        plain: list[bool] = []  # Bare, or in quotes that hold no program of another language.
        for kind, run in groupby(quoting):
            length = len(list(run))
            inside = text[len(plain) : len(plain) + length - 1]
            plain += [kind is Quoting.BARE or not re.search(r"[();'\"\n]", inside)] * length

        def variable(position: int, at: int) -> str:
            if quoting[at] is Quoting.LITERAL:
                raise InputError("a value cannot stand in a here-document whose word is quoted", self._origin)
            self.in_scripts.add(position)
            if at in handed_on:
                self.read_twice.add(position)
            return str(quoting[at].value % _VARIABLE.format(position + 1))

        def suspect(at: int) -> bool:
            return plain[at] and text[at - 1 : at] not in ("%", "@", "^")

        return self._replace(text, suspect, variable)

    def input(self, entry: Input) -> Input:
        if not entry.written:
            return entry
        location, base, name = entry.written
        written = (self.name(location), base, self.optional(name))
        if written == entry.written and "\0" not in location + (name or ""):
            return structs.replace(entry, written=None)
        return structs.replace(entry, written=written)

    def form(self, job: Job) -> Job:
        self.in_scripts = set()
        shell, script = _script_position(job.command)
        own_words = job.script.own_words if job.script else 0
        command = tuple(
            word if at < own_words else self.script(word) if at == script else self.argument(word)
            for at, word in enumerate(job.command)
        )
        environment = [(name, self.argument(value)) for name, value in job.environment]
        carriers = [(_VARIABLE.format(position + 1), slot(position)) for position in sorted(self.in_scripts)]
        if carriers and shell and command[shell - 1] not in ("-s", "--shell"):
            # A wrapper such as sudo, docker or `env -i` passes no variables on, so they are set behind it.
            command = (*command[:shell], "env", *map("=".join, carriers), *command[shell:])
        else:
            environment += carriers
        job = _with_texts(job, self.name, self.name)
        return structs.replace(
            job,
            command=command,
            environment=tuple(environment),
            inputs=tuple(map(self.input, job.inputs)),
            alternatives=tuple(map(self.form, job.alternatives)),
        )


def _script_position(command: Sequence[str]) -> tuple[int, int | None]:
    """Of the shell and the script in `sh -c SCRIPT`, also behind a wrapper such as `env` or `srun`."""
    for at, word in enumerate(command):
        if word.rpartition("/")[2] in SHELLS:
            for later in range(at + 1, len(command) - 1):
                if re.fullmatch(r"-[abd-zA-Z]*c[a-zA-Z]*", command[later]):
                    return at, later + 1
                if not command[later].startswith("-") and not command[later - 1].endswith("o"):
                    break
    return 0, None


def _with_texts(
    job: Job, text: Callable[[str], str], file: Callable[[str], str], escaped: Callable[[str], str] | None = None
) -> Job:
    """Applies `text` to its name and URLs, `file` to the names of its outputs, and `escaped` to patterns."""

    def output(entry: Output) -> Output:
        name = (escaped or file if entry.pattern else file)(entry.name)
        return structs.replace(
            entry, name=name, url=entry.url and text(entry.url), keep=entry.keep and text(entry.keep)
        )

    stdin, stdout, stderr = (name and file(name) for name in structs.astuple(job.streams)[:3])
    return structs.replace(
        job,
        name=text(job.name),
        outputs=job.outputs and tuple(map(output, job.outputs)),
        streams=Streams(stdin, stdout, stderr, job.streams.joined),
    )


def make_sweep(job: Job, axes: Sequence[Axis], first: int, base: Path) -> Sweep:
    """Raises InputError for an unknown {name}, or a value that makes a bad file name."""
    if not axes:
        return Sweep(job, (), first)
    parameters = Sweep(job, tuple(axes)).parameters
    if twice := next((name for name, count in Counter(parameters).items() if count > 1), None):
        raise InputError(f"the parameter '{twice}' is given twice", job.origin)
    if any(f"{{{name}}}" in (form.chdir or "") + (form.checkpoint or "") for form in job.forms for name in parameters):
        raise InputError("a parameter cannot stand in chdir or checkpoint", job.origin)
    templating = _Templating(parameters, job.origin)
    sweep = Sweep(templating.form(_with_matched_files(job, axes, base)), tuple(axes), first)
    _check_names(sweep)
    for position in sorted(templating.read_twice):
        _require_plain(sweep, position)
    return sweep


def _require_plain(sweep: Sweep, position: int) -> None:
    """Of a parameter that stands in text for a second shell, which would split or run its value."""
    name, column = sweep.parameters[position], [column for axis in sweep.axes for column in axis.columns][position]
    if value := next(filter(_SHELL_SYNTAX.search, column), None):
        cause = f"a second shell would read {{{name}}} again, and not keep the value {value[:60]!r} as it is"
        advice = f"""pass it as an argument: sh -c '... "$1"' sh {{{name}}}"""
        splitting = f"if it is meant to be split into words, write o={{{name}}}; ... $o"
        raise InputError(f"{cause}; {advice}; {splitting}", sweep.job.origin)


def _with_matched_files(job: Job, axes: Sequence[Axis], base: Path) -> Job:
    """The files that a pattern matched go along, unless the job says itself what it needs of them."""
    for axis in axes:
        braces, paths = f"{{{axis.names[0]}}}", axis.columns[0]
        if axis.of_files and not job.chdir and not any(path.startswith("/") for path in paths):
            covered = any(
                braces in entry.location or entry.name == "." or paths[0].startswith(f"{entry.name}/")
                for entry in job.inputs
            )
            if not covered:
                job = structs.replace(job, inputs=(*job.inputs, names.input_from(braces, base, origin=job.origin)))
    return structs.replace(job, alternatives=tuple(_with_matched_files(form, axes, base) for form in job.alternatives))


def _check_names(sweep: Sweep) -> None:
    for form in sweep.job.forms:
        files = [*(output.name for output in form.outputs or ()), form.streams.stdout or "", form.streams.stderr or ""]
        kept = [output.keep for output in form.outputs or () if output.keep]
        try:
            for template in filter(slots_in, files):
                for name in {fill(template, values) for values in sweep.rows(sweep.numbers)}:
                    names.inner_name(name)
            for template in kept:
                entries = {names.entry_name(fill(template, values)) for values in sweep.rows(sweep.numbers)}
                if len(entries) < sweep.count:
                    raise ValueError("keep: each job of a sweep needs a name of its own, such as model-{seed}")
        except ValueError as error:
            raise InputError(str(error), form.origin) from None


def job_at(sweep: Sweep, number: int) -> Job:
    """Raises InputError for a value that makes a bad input; a sweep that was submitted has none."""
    return _filled(sweep.job, sweep.values(number)) if sweep.axes else sweep.job


def jobs_of(sweep: Sweep) -> Iterator[Job]:
    if not sweep.axes:
        return iter([sweep.job])
    return (_filled(sweep.job, values) for values in sweep.rows(sweep.numbers))


def _filled(job: Job, values: Sequence[str]) -> Job:
    def filled_input(entry: Input) -> Input:
        if not entry.written:
            return entry
        location, base, name = entry.written
        made = names.input_from(fill(location, values), base, name and fill(name, values), entry.origin)
        return structs.replace(made, executable=entry.executable, written=None)

    try:
        inputs = distinct_inputs(map(filled_input, job.inputs)) if any(e.written for e in job.inputs) else job.inputs
        job = _with_texts(
            job,
            lambda text: fill(text, values),
            lambda name: names.inner_name(fill(name, values)),
            lambda pattern: names.inner_name(fill(pattern, values, glob.escape)),
        )
    except ValueError as error:
        raise InputError(str(error), job.origin) from None
    return structs.replace(
        job,
        command=tuple(fill(word, values) for word in job.command),
        environment=tuple((name, fill(value, values)) for name, value in job.environment),
        inputs=inputs,
        script=job.script and job.script.with_texts(lambda text: fill(text, values)),
        alternatives=tuple(_filled(form, values) for form in job.alternatives),
    )


def as_shown(job: Job) -> Job:
    """For reading only: a plain value is written into its script, in place of the variable that carries it."""
    if job.script:
        script = job.script.with_texts(lambda text: spelt_out(text.replace(JOB_NAME, job.name)))
        job = structs.replace(job, command=tuple(map(spelt_out, job.command)), script=script)
    if not job.environment and not job.alternatives:
        return job
    command, environment = job.command, []
    for name, value in job.environment:
        if name.startswith(_VARIABLE.format("")) and re.fullmatch(r"[\w./:,+-]+", value):
            for quoting in (Quoting.ANSI, Quoting.SINGLE, Quoting.BARE, Quoting.DOUBLE):
                command = tuple(word.replace(quoting.value % name, value) for word in command)
        else:
            environment.append((name, value))
    return structs.replace(
        job, command=command, environment=tuple(environment), alternatives=tuple(map(as_shown, job.alternatives))
    )
