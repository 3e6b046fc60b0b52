"""Text files as editors save them."""

import os
from itertools import islice
from pathlib import Path

from jobferry.model.errors import InputError

LARGEST_FILE_MB = 64


def read_text(path: Path, largest_mb: int = LARGEST_FILE_MB) -> str:
    """UTF-8, with or without a byte-order mark, and any line ends."""
    limit = largest_mb * 2**20
    too_large = InputError(f"is larger than the limit of {largest_mb} MB", str(path))
    try:
        with path.open(encoding="utf-8-sig") as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise too_large
            # A pipe has no size. One read would reserve the whole limit, which `ulimit -v` may not allow.
            text = "".join(islice(iter(lambda: file.read(2**20), ""), largest_mb + 1))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", str(path)) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError("is not UTF-8 text; save it as UTF-8", f"{path}:{line}") from None
    if len(text) > limit:
        raise too_large
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError("holds a NUL character, so it is not UTF-8 text; save it as UTF-8", f"{path}:{line}")
    return text
