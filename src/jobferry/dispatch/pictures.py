"""Saved pictures of clusters."""

from pathlib import Path

import msgspec

from jobferry.model.cluster import Cluster
from jobferry.model.errors import InputError
from jobferry.reading.text import read_text

LARGEST_PICTURE_MB = 512


def read_picture(path: Path) -> list[Cluster]:
    try:
        return msgspec.json.decode(read_text(path, LARGEST_PICTURE_MB), type=list[Cluster])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"is not the output of `jobferry clusters --json`: {error}", str(path)) from None
