"""How LSF prints tables, sizes and groups."""

import re

from jobferry.batch.answers import read_each, unreadable, whole_number

SIZE = re.compile(r"(?<![\d.])(\d{1,18}(?:\.\d{1,18})?) ?([KMGTP])")
GROUP_NAME_WIDTH = 12


def table(command: str, output: str, *needed: str, lenient: bool = False) -> list[dict[str, str]]:
    """Rows by heading. Only the last column may hold spaces, or be empty."""
    heading, *lines = output.strip().splitlines() or [""]
    columns = heading.split()
    if not set(needed) <= set(columns):
        raise unreadable(command, heading)

    def read(line: str) -> dict[str, str]:
        row = dict(zip(columns, line.split(None, len(columns) - 1), strict=False))
        if not row.keys() >= set(needed):
            raise unreadable(command, line)
        return row

    return read_each(read, filter(str.strip, lines), lenient)


def limit(command: str, text: str) -> int | None:
    """A number, or "-" for none."""
    return None if text.strip() == "-" else whole_number(command, text.strip())


def megabytes(text: str) -> int | None:
    size = SIZE.fullmatch(text)
    return int(float(size[1]) * 1024.0 ** ("KMGTP".index(size[2]) - 1)) if size else None


class Groups:
    """Of hosts or users, from `bmgroup` or `bugroup`."""

    def __init__(self, command: str, output: str) -> None:
        self._command = command
        self._members: dict[str, list[str]] = {}
        self.ambiguous = False  # Two names were cut to the same letters; their members are joined.
        if output.strip() and not output.lstrip().startswith("GROUP_NAME"):
            raise unreadable(command, output)
        # In brackets are the group's administrators.
        for line in re.sub(r"\([^()\n]*\)", "", output).strip().splitlines()[1:]:
            if words := line.split():
                self.ambiguous |= words[0] in self._members
                self._members.setdefault(words[0], []).extend(words[1:])

    def expand(self, words: list[str], everyone: set[str], within: tuple[str, ...] = ()) -> set[str]:
        """The names in a list such as `all ~slow/ fast/+2 wn01`."""
        chosen: set[str] = set()
        excluded: set[str] = set()
        for word in words:
            name = word.lstrip("~").partition("+")[0].rstrip("!")
            (excluded if word.startswith("~") else chosen).update(self._names(name, everyone, within))
        return chosen - excluded

    def _names(self, name: str, everyone: set[str], within: tuple[str, ...]) -> set[str]:
        if name in ("all", "others"):
            return everyone
        if not name.endswith("/"):
            return {name}
        if name in within:
            return set()
        members = self._members.get(name[:-1], self._members.get(name[:-1][:GROUP_NAME_WIDTH]))
        if members is None:
            raise unreadable(self._command, f"it does not list the group {name[:-1]}")
        return self.expand(members, everyone, (*within, name))
