"""Software tags. VOs write these themselves, so a bad one is left out and does not stop the site from publishing."""

import re
from collections.abc import Iterator
from pathlib import Path

from jobferry.model.errors import InputError
from jobferry.provider.options import Warn
from jobferry.reading.text import read_text

_LARGEST_FILE_MB = 4
_TAG = re.compile(r"[!-~]{1,1024}")


def read_tags(path: Path, warn: Warn) -> list[str]:
    """From a file, or from a folder that holds a file or a folder for each VO."""
    if not path.is_dir():
        return list(_tags_in(path, warn))
    tags: list[str] = []
    for member in sorted([*path.glob("[!.]*"), *path.glob("[!.]*/[!.]*")]):
        # A link could publish any file that this user can read.
        if member.is_symlink() or (member.parent != path and member.parent.is_symlink()):
            warn(f"{member}: left out, as it is a link")
        elif member.is_file() and not member.name.endswith("~"):
            try:
                tags += _tags_in(member, warn)
            except InputError as error:
                warn(f"{error}; its tags are left out")
    return tags


def _tags_in(path: Path, warn: Warn) -> Iterator[str]:
    for number, line in enumerate(read_text(path, _LARGEST_FILE_MB).split("\n"), 1):
        for tag in re.sub(r"(^|\s)#.*", "", line).replace(",", " ").split():
            if _TAG.fullmatch(tag):
                yield tag
            else:
                warn(f"{path}:{number}: the tag {tag[:100]!r} is left out: too long, or not printable ASCII")
