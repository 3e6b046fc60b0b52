"""Patterns for file names, as in sh, with ** for any number of folders."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase


def within(name: str, folder: str) -> bool:
    """Whether the name is the folder, or lies below it."""
    return folder in (".", name) or name.startswith(f"{folder}/")


def covers(pattern: str, name: str) -> bool:
    """Whether the pattern matches the name, or a folder that holds it."""
    return pattern == "." or _covers([part for part in pattern.split("/") if part], name.split("/"))


def _covers(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    reached = {0}
    for piece in pattern:
        if piece == "**":
            reached = set(range(min(reached, default=len(parts) + 1), len(parts) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and _matches(piece, parts[at])}
    return bool(reached)


def _matches(piece: str, part: str) -> bool:
    hidden = part.startswith(".") and not piece.startswith(".")
    return piece == part or (not hidden and fnmatchcase(part, piece))


def as_ere(pattern: str) -> str:
    """For `grep -E` on the names that `find .` prints. It does not pass over hidden names."""

    def translated(found: re.Match[str]) -> str:
        if len(found[0]) > 1:
            return re.sub(r"^\[!", "[^", found[0])
        return {"*": "[^/]*", "?": "[^/]"}.get(found[0]) or f"\\{found[0]}"

    pieces = (
        "(/[^/]+)*" if piece == "**" else "/" + re.sub(r"\[!?\]?[^\]]{0,255}\]|[*?.\[\\^$+(){|]", translated, piece)
        for piece in pattern.split("/")
        if piece
    )
    return f"^\\.{''.join(pieces)}$"


def fixed_start(pattern: str) -> str:
    """The folder below which all matches lie."""
    parts = pattern.split("/")
    wild = next((index for index, part in enumerate(parts) if any(char in part for char in "*?[")), len(parts))
    return "/".join(parts[:wild]) or "."
