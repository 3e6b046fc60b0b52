"""Authorised users, from a grid-mapfile."""

import os
import re
from pathlib import Path

from jobferry.model.errors import InputError
from jobferry.provider.options import Warn
from jobferry.reading.text import read_text

_USUAL_PLACE = "/etc/grid-security/grid-mapfile"
_MAPPING = re.compile(r'(?:"((?:[^"\\]|\\.)*)"|([^\s"]+))(?:\s+[\w.@$+-]+(?:\s*,\s*[\w.@$+-]+)*,?)?\s*(?:\s#.*)?')


def read_subjects(path: Path | None, warn: Warn) -> list[str]:
    path = path or Path(os.environ.get("GRIDMAP") or _USUAL_PLACE)
    subjects = []
    for number, written in enumerate(read_text(path).split("\n"), 1):
        line = written.strip()
        if not line or line.startswith("#"):
            continue
        mapping = _MAPPING.fullmatch(line)
        subject = (mapping[1] or mapping[2] or "") if mapping else ""
        # Anything else could pass for another kind of rule, such as VO:atlas.
        if not names_a_person(subject):
            cause = f'expected a subject in plain quotes and a user, as in "/O=Grid/CN=A B" ab, not {line[:100]!r}'
            raise InputError(cause, f"{path}:{number}")
        subjects.append(re.sub(r'\\(["\\])', r"\1", subject))
    if not subjects:
        warn(f"{path}: it names no users")
    return subjects


def names_a_person(rule: str) -> bool:
    """A subject is written /O=Grid/CN=A, or CN=A,O=Grid."""
    return re.match(r"/.|[\w.]+ ?=", rule) is not None
