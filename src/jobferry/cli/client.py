"""The Python API, set to talk to the terminal."""

from typing import TYPE_CHECKING

from jobferry.cli.output import progress, tell

if TYPE_CHECKING:
    from jobferry.api.client import Client


def open_client() -> "Client":
    from jobferry.api.client import Client

    return Client(tell, progress)
