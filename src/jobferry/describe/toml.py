"""TOML job files. Relative paths start at the file's folder."""

from functools import partial
from pathlib import Path

from jobferry.describe.draft import Draft
from jobferry.describe.options import OPTIONS, Context
from jobferry.reading.toml import Table

_WHOLE_JOB_ONLY = frozenset(
    {"name", "cluster", "policy", "seed", "giis", "subject", "vo", "each", "table", "keep_going"}
)


def read_toml(text: str, path: Path) -> Draft:
    table = Table.parse(text, path)
    table.allow_only([*OPTIONS, "on"])
    draft = _draft(table)
    draft.origin, draft.default_name = str(path), path.stem
    overrides = table.table("on")
    for cluster in overrides.values:
        override = overrides.table(cluster)
        override.allow_only(OPTIONS.keys() - _WHOLE_JOB_ONLY)
        draft.on[cluster] = _draft(override)
    return draft


def _draft(table: Table) -> Draft:
    draft = Draft()
    for key, value in table.values.items():
        if key in OPTIONS:
            with table.blaming(key):
                OPTIONS[key](draft, value, Context(table.path.absolute().parent, partial(table.origin, key)))
    return draft
