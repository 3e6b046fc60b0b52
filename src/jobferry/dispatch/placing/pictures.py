"""Saved pictures of clusters: the output of `clusters --json`, or LDIF."""

import re
from pathlib import Path

import msgspec
from msgspec import structs

from jobferry.dispatch.workspace import Workspace
from jobferry.model.cluster import Cluster
from jobferry.model.errors import InputError
from jobferry.model.search import Search
from jobferry.reading.text import read_text

LARGEST_PICTURE_MB = 512
_LARGEST_NUMBER = 2**64


def read_picture(workspace: Workspace, path: Path, search: Search) -> list[Cluster]:
    text = read_text(path, LARGEST_PICTURE_MB)
    if not re.match(r"\s*[\[{]", text):
        return _from_ldif(workspace, text, str(path), search)
    try:
        clusters = msgspec.json.decode(text, type=list[Cluster])
        _check_numbers(msgspec.to_builtins(clusters))
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"is not the output of `jobferry clusters --json`: {error}", str(path)) from None
    return clusters


def _check_numbers(value: object, name: str = "") -> None:
    """The broker takes counts and times as a survey gives them. Raises ValueError."""
    if isinstance(value, dict):
        for key, member in value.items():
            _check_numbers(member, key)
    elif isinstance(value, list | tuple):
        for member in value:
            _check_numbers(member, name)
    elif (
        isinstance(value, int | float)
        and not (-_LARGEST_NUMBER if name == "priority" else 0) <= value <= _LARGEST_NUMBER
    ):
        raise ValueError(f"{name} has a number that is negative or too large")


def _from_ldif(workspace: Workspace, text: str, source: str, search: Search) -> list[Cluster]:
    """Nothing is sent to these, so it does not matter how they could be reached."""
    from jobferry.dispatch.placing.discovering import configured_name, identity_of, through_arc
    from jobferry.grid.sources import clusters_in_ldif

    if not (listed := clusters_in_ldif(text, source, identity_of(workspace, search), workspace.tell)):
        raise InputError("holds no cluster in the NorduGrid, GLUE 1.3 or GLUE 2 schema", source)
    return [
        structs.replace(
            through_arc(cluster),
            name=configured_name(workspace, cluster) or cluster.name,
            host_names=(cluster.name, *cluster.host_names),
        )
        for cluster in listed
    ]
