"""The specification's preprocessing: requests are split, and the cluster options become cluster attributes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from jobferry.describe.options import read_flags
from jobferry.describe.read import Description, description_of
from jobferry.describe.xrsl.jobs import read_xrsl
from jobferry.model.errors import InputError
from jobferry.model.job import AnyOf, Attribute, Condition, Requirement
from jobferry.reading import values
from jobferry.reading.text import read_text


def cluster_requirements(choices: Sequence[tuple[str, bool]]) -> tuple[Requirement, ...]:
    """Each choice is a name or, if marked, a file of names; a leading "-" rejects. Selections are alternatives."""
    selected, rejected = [], []
    for written, is_file in choices:
        name = written.removeprefix("-").strip()
        names = _names_in(Path(name)) if is_file and name else [name]
        if not all(names) or not (names or written.startswith("-")):
            raise InputError(f"'{written}' names no cluster")
        if written.startswith("-"):
            rejected += [Condition(Attribute.CLUSTER, "!=", each) for each in names]
        else:
            selected += [(Condition(Attribute.CLUSTER, "=", each),) for each in names]
    return (*([AnyOf(tuple(selected))] if selected else []), *rejected)


def _names_in(path: Path) -> list[str]:
    return [name for line in read_text(path).splitlines() for name in line.partition("#")[0].split()]


def describe_request(
    sources: Sequence[str | Path],
    choices: Sequence[tuple[str, bool]],
    flags: Mapping[str, object],
    dry_run: bool = False,
    unknown_attributes: bool = False,
) -> Description:
    """Each source is xRSL text, or a file of it."""
    if not sources:
        raise InputError("no job description was given; name a file, or use -e")
    base, notes, drafts = Path.cwd(), list[str](), []
    overrides = read_flags(flags, base)
    overrides.requires, overrides.dry_run = cluster_requirements(choices), dry_run or None
    for source in sources:
        try:
            text, name = (read_text(source), str(source)) if isinstance(source, Path) else (values.text(source), "xrsl")
        except ValueError as error:
            raise InputError(str(error), "-e") from None
        drafts += read_xrsl(text, name, base, notes, unknown_attributes)
    return description_of(drafts, overrides, base, notes)
