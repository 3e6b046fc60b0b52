"""The Python API, set to talk to the terminal."""

from typing import TYPE_CHECKING

from jobferry.cli.output import progress, tell

if TYPE_CHECKING:
    from jobferry.api.client import Client
    from jobferry.dispatch.workspace import Workspace


def open_client() -> "Client":
    from jobferry.api.client import Client

    return Client(tell, progress)


def open_workspace() -> "Workspace":
    """For what only a terminal does: completing words, and setting clusters up, which may prompt."""
    return open_client().connection.workspace
