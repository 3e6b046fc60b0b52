"""The options that flags and TOML files share. Each reader takes a value and sets it on a draft."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import Struct, structs

from jobferry.batch.table import SYSTEMS
from jobferry.describe import names
from jobferry.describe.axes import each_axis, rows_axis
from jobferry.describe.draft import Draft
from jobferry.describe.tables import table_axis
from jobferry.model.errors import InputError
from jobferry.model.job import Attribute, Condition, Input, Output
from jobferry.reading import values

_texts = values.list_of(values.text)
_words = values.list_of(values.word)


class Context(Struct):
    base: Path  # Relative paths start here.
    origin: Callable[[str], str]  # Of the option, near the given text.


Reader = Callable[[Draft, object, Context], None]


def _plain(attribute: str, check: Callable[[object], object]) -> Reader:
    return lambda draft, value, _: setattr(draft, attribute, check(value))


def _command(draft: Draft, value: object, context: Context) -> None:
    if isinstance(value, str):
        draft.command = ("sh", "-c", values.word(value))
        draft.default_name = draft.default_name or value.split()[0]
        program = re.match(r"\s*(\./[\w./-]+)(\s|$)", value)
        first = program[1] if program else ""
    else:
        draft.command = values.list_of(values.scalar)(value)
        first = draft.command[0] if draft.command else ""
    if "/" in first and not first.startswith(("/", "../")) and (context.base / first).is_file():
        program_file = names.input_from(first, context.base, origin=context.origin(first))
        draft.implied_inputs += (structs.replace(program_file, executable=True),)


def _gpus(value: object) -> tuple[str | None, int]:
    kind, _, count = values.scalar(value).strip().rpartition(":")
    if not re.fullmatch(r"[\w.-]*", kind) or not count.strip().isdecimal():
        raise ValueError(f"'{value}' is not a count of GPUs, such as 2 or a100:2")
    return kind or None, values.natural(count)


def _input(value: object, context: Context) -> Input:
    if not isinstance(value, dict):
        location = values.text(value)
        return names.input_from(location, context.base, origin=context.origin(location))
    if set(value) != {"source", "name"}:
        raise ValueError("an input that is a table has the keys source and name")
    location = values.text(value["source"])
    return names.input_from(location, context.base, values.text(value["name"]), context.origin(location))


def _inputs(draft: Draft, value: object, context: Context) -> None:
    draft.inputs = values.list_of(lambda entry: _input(entry, context))(value)


def _stdin(draft: Draft, value: object, context: Context) -> None:
    entry = _input(value, context)
    draft.stdin = entry.name
    draft.implied_inputs += (entry,)


def _variable(written: str) -> tuple[str, str]:
    name, equals, value = written.partition("=")
    if not equals and name not in os.environ:
        raise ValueError(f"'{name}' is not NAME=VALUE, nor a variable that is set here")
    return values.variable_name(name), value if equals else values.text(os.environ[name])


def _environment(value: object) -> tuple[tuple[str, str], ...]:
    if isinstance(value, dict):
        return tuple((values.variable_name(name), values.scalar(setting)) for name, setting in value.items())
    return tuple(map(_variable, _texts(value)))


def _need(written: str) -> Condition:
    need = re.fullmatch(r"([^\s<>=!]+)(?:\s*(==?|!=|[<>]=?)\s*([0-9][^\s<>=!,]*))?", written)
    if not need:
        raise ValueError(f"'{written}' is not an environment, such as PYTHON, PYTHON-3.12 or PYTHON>=3.11")
    name, operator, version = need.groups()
    if operator:
        return Condition(Attribute.ENVIRONMENT, "=" if operator == "==" else operator, f"{name}-{version}")
    return Condition(Attribute.ENVIRONMENT, "=" if re.search(r"-[0-9]", name) else ">=", name)


def _chdir(draft: Draft, value: object, context: Context) -> None:
    place = re.fullmatch(r"(?:([\w.-]+):)?(.*)", values.text(value), re.DOTALL)
    if not place or not place[2]:
        raise ValueError("names no folder")
    draft.chdir = place[2]
    if place[1]:
        draft.requires += (Condition(Attribute.CLUSTER_NAME, "=", place[1]),)
    elif not place[2].startswith("~"):
        draft.chdir = os.path.normpath(context.base / place[2])


def _needs(draft: Draft, value: object, _: Context) -> None:
    draft.requires += tuple(map(_need, _words(value)))


def _outputs(read: Callable[[str], Output]) -> Reader:
    def add(draft: Draft, value: object, _: Context) -> None:
        if isinstance(value, dict) and read is names.kept_output:
            value = [f"{path}={values.text(name)}" for path, name in value.items()]
        draft.outputs += tuple(map(read, _texts(value)))

    return add


def _each(draft: Draft, value: object, context: Context) -> None:
    pairs = value.items() if isinstance(value, dict) else [written.partition("=")[::2] for written in _texts(value)]
    draft.each = tuple(each_axis(name.strip(), given, context.base) for name, given in pairs)


def _table(draft: Draft, value: object, context: Context) -> None:
    if isinstance(value, list):
        draft.table = rows_axis(value)
        return
    path = context.base / values.word(value)
    draft.table = table_axis(Path(str(value)) if context.base == Path.cwd() else path)


def _switch(value: object) -> bool | None:
    if not isinstance(value, bool):
        raise ValueError("is true or false")
    return value or None


def _names(value: object) -> list[str] | None:
    return [values.word(name) for listed in _words(value) for name in listed.split(",")] or None


def _seed(value: object) -> int:
    if not re.fullmatch(r"-?[0-9]{1,18}", str(value)):
        raise ValueError(f"'{value}' is not a whole number")
    return int(str(value))


def _system(value: object) -> str:
    if (name := values.word(value).lower()) not in SYSTEMS:
        raise ValueError(f"'{value}' is not one of {', '.join(SYSTEMS)}")
    return name


OPTIONS: dict[str, Reader] = {
    "name": _plain("name", lambda value: values.scalar(value) or None),
    "command": _command,
    "cpus": _plain("cpus", values.positive),
    "nodes": _plain("nodes", values.positive),
    "tasks": _plain("tasks", values.positive),
    "memory": _plain("memory_mb", values.megabytes),
    "gpus": _plain("gpus", _gpus),
    "time": _plain("walltime_s", values.duration),
    "inputs": _inputs,
    "exclude": _plain("excludes", _texts),
    "outputs": _outputs(names.output_from),
    "keep": _outputs(names.kept_output),
    "checkpoint": _plain("checkpoint", lambda value: names.inner_subname(values.text(value))),
    "each": _each,
    "table": _table,
    "keep_going": _plain("keep_going", _switch),
    "stdin": _stdin,
    "env": _plain("environment", _environment),
    "needs": _needs,
    "chdir": _chdir,
    "retries": _plain("retries", values.natural),
    "cluster": _plain("clusters", _names),
    "queue": _plain("queues", _names),
    "directives": _plain("directives", values.list_of(values.directive)),
    "policy": _plain("policy", values.word),
    "giis": _plain("indexes", _words),
    "subject": _plain("subject", values.word),
    "vo": _plain("vo", values.word),
    "seed": _plain("seed", _seed),
}
_FLAGS_ONLY: dict[str, Reader] = {"any_queue": _plain("any_queue", _switch), "system": _plain("system", _system)}
_FLAG_NAMES = {"inputs": "--input", "outputs": "--output", "directives": "--directive", "command": "the command"}


def read_flags(given: Mapping[str, object], base: Path) -> Draft:
    """`given` has the keys of OPTIONS; None and () are flags that were not given."""
    draft = Draft()
    for key, value in given.items():
        if value not in (None, ()):
            flag = _FLAG_NAMES.get(key, f"--{key}")
            try:
                (OPTIONS | _FLAGS_ONLY)[key](draft, value, Context(base, lambda _, flag=flag: flag))  # type: ignore[misc]
            except ValueError as error:
                raise InputError(str(error), flag) from None
    return draft
