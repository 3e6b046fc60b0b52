"""Names of files in a job's folder, and where they come from. Each function raises ValueError."""

import re
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from jobferry.model.job import Input, Output, Source

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_LONGEST_PART_BYTES = 255


@lru_cache(maxsize=1024)
def inner_name(written: str) -> str:
    """A path that stays inside the job's folder, in its plainest form. "." is the folder itself."""
    if not written.strip():
        raise ValueError("a file name is empty")
    if written.startswith("/"):
        raise ValueError(f"'{written}' is absolute, but it must name a file in the job's folder")
    parts = [part for part in written.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise ValueError(f"'{written}' has '..' in it, which would lead out of the job's folder")
    if any(len(part.encode()) > _LONGEST_PART_BYTES for part in parts):
        raise ValueError(f"'{written[:40]}...' is too long for a file name, whose limit is {_LONGEST_PART_BYTES} bytes")
    return "/".join(parts) or "."


def url_scheme(location: str) -> str | None:
    url = _URL.match(location)
    return url[1].lower() if url else None


def entry_name(written: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]*", written):
        raise ValueError(f"'{written}' is not a name for a catalogue entry: use letters, digits, '.', '_', '+' and '-'")
    return written


def input_from(
    location: str, base: Path | str, name: str | None = None, origin: str = "", executable: bool = False
) -> Input:
    """Without `name`, a relative path keeps its whole name and anything else its last part."""
    written = (location, str(base), name) if re.search("[{\0]", location + (name or "")) else None
    inner, place, source = _resolve(location, str(base), name)
    return Input(inner, place, source, executable, origin, written)


@lru_cache(maxsize=1024)
def _resolve(location: str, base: str, name: str | None) -> tuple[str, str, Source]:
    scheme = url_scheme(location)
    if scheme == "file":
        location, scheme = unquote(urlsplit(location).path), None
    if location.startswith("rc:"):
        entry = inner_name(location.rstrip("/").rpartition("/")[2] if scheme else location[3:])
        return inner_name(name or entry.rpartition("/")[2]), entry, Source.CATALOGUE
    if scheme:
        name = name or unquote(urlsplit(location).path).rpartition("/")[2]
        if not name or inner_name(name) == ".":
            raise ValueError(f"'{location}' does not end in a file name")
        return inner_name(name), location, Source.URL
    if location == "~" or location.startswith("~/"):
        location = str(Path.home()) + location[1:]
    if name is None:
        name = Path(location).name if location.startswith("/") else location
        if ".." in name.split("/"):
            raise ValueError(
                f"'{location}' has '..' in it, which would lead out of the job's folder; give its absolute path"
            )
    return inner_name(name), _joined(base, location), Source.LOCAL


def _joined(base: str, location: str) -> str:
    """As a Path would spell it, which takes five times as long for each file of a sweep."""
    path = location if location.startswith("/") else f"{base}/{location}"
    return "/" * path.startswith("/") + "/".join(part for part in path.split("/") if part not in ("", ".")) or "."


def output_from(written: str) -> Output:
    return Output(inner_name(written), pattern=re.search(r"[*?\[]", written) is not None)


def kept_output(written: str) -> Output:
    """From PATH=NAME."""
    path, equals, name = written.rpartition("=")
    if not equals:
        raise ValueError(f"'{written}' is not PATH=NAME")
    entry_name(re.sub(r"\{[^{}]+\}", "x", name := name.removeprefix("rc:")))
    return Output(inner_subname(path), keep=name)


def inner_subname(written: str) -> str:
    if (name := inner_name(written)) == ".":
        raise ValueError("name a file or folder inside the job's folder, not the whole of it")
    return name
