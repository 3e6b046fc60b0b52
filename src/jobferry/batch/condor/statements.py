"""A submit file's assignments and queue statements, down to the settings of each job."""

import re
from collections.abc import Callable, Iterable, Iterator

from jobferry.batch.condor import macros
from jobferry.batch.scripts import MOST_DIRECTIVES, Setting, Source, logical_lines
from jobferry.model.script import late

MARK = re.compile(r"^[ \t]*queue(?:[ \t]*$|[ \t]+[^=\s])", re.MULTILINE | re.IGNORECASE)
MOST_JOBS = 100_000
CLUSTER = late("${jf_cluster}")

_IDS = {"cluster": CLUSTER, "clusterid": CLUSTER}
_ASSIGNMENT = re.compile(r"(\+?[A-Za-z_][\w.]*)\s*=(.*)")
_BRANCH = re.compile(r"(if|elif|else|endif)(?=\s|$)(?!\s*=)(.*)", re.IGNORECASE)
_INCLUDE = re.compile(r"include\s*:(.*)", re.IGNORECASE)
_DEEPEST_INCLUDE, _INCLUDE_CHARGE = 8, 10_000
_TRUTHS = dict.fromkeys(("true", "yes"), True) | dict.fromkeys(("false", "no", ""), False)
_LOOP = re.compile(r"(?:^|(?<=\s))(in|from|matching)(?=[\s(\[]|$)", re.IGNORECASE)
_SLICE = re.compile(r"\[(-?[0-9]{0,9}):(-?[0-9]{0,9})(?::([1-9][0-9]{0,8})?)?\]")
_COMMANDS_OFTEN_REFERRED_TO = re.compile(
    r"\+|my\.|request|require|rank$|executable$|arguments$|input$|output$|error$|initial_?dir$|transfer_|environment$"
    r"|batch_name$|accounting_group|universe$|(container|docker)_image$|priority$|args$|log$"
)

Lines = Iterator[tuple[int, str]]
Rows = dict[int, dict[str, str]]
"""By their positions before any slice was taken."""


def jobs_in(source: Source) -> Iterator[list[Setting]]:
    """The commands of each job, with their macros expanded. The user's own macros are left out."""
    defined: dict[str, Setting] = {}
    referred_to: set[str] = set()
    process, expansion = 0, macros.Expansion(source.environment)
    lines = _in_force(source, _lines(source.text), lambda text: _now(text, expansion, defined), expansion.charge)
    for number, line in lines:
        with source.blaming(number):
            expansion.charge(len(line))
            if not line or _is_comment(line):
                continue
            referred_to |= macros.references(line)
            if not MARK.match(line):
                expansion.charge(len(_assign(defined, number, line)))
                continue
            expansion.macros = values = {"submit_file": source.name} | _values(defined)
            count, rows = _queue(source, expansion, line[5:].strip(), lines)
            if process + count * len(rows) > MOST_JOBS:
                raise ValueError(f"is over the limit of {MOST_JOBS:,} jobs")
            expansion.charge(max(1, count * len(rows)) * sum(map(len, (*values, *values.values()))))
        varied = _varied_commands(source, number, next(iter(rows.values()), {}), referred_to)
        for position, row in rows.items() if count else ():
            current = defined | {name: Setting(number, name, row[name]) for name in varied}
            commands = [s for n, s in current.items() if n not in referred_to or _COMMANDS_OFTEN_REFERRED_TO.match(n)]
            for step in range(count):
                own = {"process": process, "procid": process, "step": step, "row": position, "itemindex": position}
                ids = _IDS | {"jobid": f"{CLUSTER}.{process}"}
                expansion.macros = values | row | ids | {name: str(figure) for name, figure in own.items()}
                yield _expanded(source, commands, expansion)
                process += 1


def _varied_commands(source: Source, line: int, variables: Iterable[str], referred_to: set[str]) -> list[str]:
    """A loop's variable may be a command itself, as in `queue arguments from FILE`."""
    commands = [name for name in variables if _COMMANDS_OFTEN_REFERRED_TO.match(name)]
    for name in variables:
        if name not in (*commands, *referred_to, "item"):
            source.note(line, f"queue: nothing uses $({name}); to vary a command of that name, set it from a variable")
    return commands


def _now(text: str, expansion: macros.Expansion, defined: dict[str, Setting]) -> str:
    expansion.charge(len(defined))
    expansion.macros = _values(defined)
    return expansion.of(text).strip()


def _values(defined: dict[str, Setting]) -> dict[str, str]:
    """An attribute that was set as +Name is read as $(MY.Name)."""
    return {name.replace("+", "my."): setting.value for name, setting in defined.items()}


def _lines(text: str) -> Lines:
    return ((number, line.strip()) for number, line in logical_lines(text, lambda line: not _is_comment(line)))


def _in_force(
    source: Source, lines: Lines, expand: Callable[[str], str], charge: Callable[[int], None], depth: int = 0
) -> Lines:
    """With `if` and `include` carried out. An included line has the number of the line that includes it."""
    branches: list[bool | None] = []  # For each open `if`: taken, yet to be taken (False), or over (None).
    for number, line in lines:
        with source.blaming(number):
            if found := _BRANCH.fullmatch(line):
                _branch(branches, found[1].lower(), lambda: _holds(found[2], expand))
                continue
            if branches and not branches[-1]:
                continue
            if included := _INCLUDE.fullmatch(line):
                if depth == _DEEPEST_INCLUDE or included[1].endswith("|"):
                    raise ValueError(f"include: jobferry reads only files, at most {_DEEPEST_INCLUDE} deep")
                content = source.read_file(expand(included[1]))
                charge(len(content) + _INCLUDE_CHARGE)
                inner = ((number, text) for _, text in _lines(content))
        yield from _in_force(source, inner, expand, charge, depth + 1) if included else [(number, line)]
    if branches:
        raise ValueError("an `if` has no `endif`")


def _branch(branches: list[bool | None], word: str, holds: Callable[[], bool]) -> None:
    if word == "if":
        branches.append(holds() if not branches or branches[-1] else None)
    elif not branches:
        raise ValueError(f"`{word}` has no `if`")
    elif word == "endif":
        branches.pop()
    else:
        branches[-1] = (word == "else" or holds()) if branches[-1] is False else None


def _holds(condition: str, expand: Callable[[str], str]) -> bool:
    negated, text = condition.lstrip().startswith("!"), expand(condition.lstrip().removeprefix("!")).lower()
    if found := re.fullmatch(r"defined(?:\s+(\S+))?", text):
        # What cannot be a name counts as defined, as in `defined $(count)`.
        name = found[1] or ""
        return bool(expand(f"$({name})") if re.fullmatch(r"[a-z_][\w.]*", name) else name) != negated
    if (number := macros.arithmetic(text)) is not None:
        return bool(number) != negated
    if text not in _TRUTHS:
        raise ValueError(f"if: jobferry understands only `defined NAME`, true and false, not '{text}'")
    return _TRUTHS[text] != negated


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _assign(defined: dict[str, Setting], number: int, line: str) -> str:
    if not (found := _ASSIGNMENT.fullmatch(line)):
        raise ValueError(f"'{line[:40]}' is not NAME = VALUE or a queue statement")
    name = found[1].lower()
    value = macros.with_earlier(name, found[2].strip(), defined[name].value if name in defined else "")
    defined[name] = Setting(number, found[1] if name.startswith(("+", "my.")) else name, value)
    if len(defined) > MOST_DIRECTIVES:
        raise ValueError(f"is over the limit of {MOST_DIRECTIVES} commands and macros")
    return value


def _expanded(source: Source, commands: list[Setting], expansion: macros.Expansion) -> list[Setting]:
    settings = []
    for setting in commands:
        if "$" in setting.value:
            with source.blaming(setting.line, setting.flag):
                setting = setting._replace(value=expansion.of(setting.value).strip())
        if setting.value:
            settings.append(setting)
    return settings


def _queue(source: Source, expansion: macros.Expansion, text: str, lines: Lines) -> tuple[int, Rows]:
    """How many jobs there are for each row, and the rows."""
    text = expansion.of(text)
    loop = _LOOP.search(text)
    head = text[: loop.start()] if loop else text
    written = re.match(r"[-+*/%() 0-9]*", head)
    counted, names = (head[: written.end()], head[written.end() :]) if written and loop else (head, "")
    count = macros.arithmetic(counted) if counted.strip() else 1
    if count is None or count < 0:
        raise ValueError(f"queue: '{counted.strip()}' is not a number of jobs")
    if not loop:
        return count, {0: {}}
    variables = names.lower().replace(",", " ").split() or ["item"]
    rows = {}
    for position, item in _items(source, loop[1].lower(), text[loop.end() :].strip(), lines)[: MOST_JOBS + 1]:
        expansion.charge(len(item) * max(count, 1) + len(names))
        fields = re.split(r"[ \t]*,[ \t]*|[ \t]+", item, maxsplit=len(variables) - 1) if variables[1:] else [item]
        rows[position] = dict.fromkeys(variables, "") | dict(zip(variables, fields, strict=False))
    return count, rows


def _items(source: Source, way: str, text: str, lines: Lines) -> list[tuple[int, str]]:
    kind = re.match(r"(files|dirs)\s+", text, re.IGNORECASE) if way == "matching" else None
    text = text[kind.end() :] if kind else text
    chosen = slice(None)
    if found := _SLICE.match(text):
        chosen, text = slice(*(int(part) if part else None for part in found.groups())), text[found.end() :].strip()
    elif re.match(r"\[-?[0-9]+\]\s", text):
        raise ValueError("queue: a slice needs a colon, as in [1:] or [1:2]")
    if text.startswith("("):
        listed = _bracketed(text[1:], lines)
    elif way == "from" and text.endswith("|"):
        raise ValueError("queue: jobferry runs no command for its items; write them to a file")
    else:
        listed = source.read_file(text).split("\n") if way == "from" else [text]
    items = [line.strip() for line in listed if line.strip() and not _is_comment(line)]
    if way != "from":
        items = " ".join(items).replace(",", " ").split()
    if way == "matching":
        paths = dict.fromkeys(path for pattern in items for path in source.matches(pattern))
        items = [path for path in paths if not kind or path.endswith("/") == (kind[1].lower() == "dirs")]
    return list(enumerate(items))[chosen]


def _bracketed(first: str, lines: Lines) -> list[str]:
    if first.endswith(")"):
        return [first[:-1]]
    listed = [first]
    for _, line in lines:
        if line.startswith(")"):
            return listed
        listed.append(line)
    raise ValueError("queue: its list is never closed; the ) needs a line of its own")
