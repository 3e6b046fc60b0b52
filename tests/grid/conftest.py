import contextlib
import socket

import pytest

from testbed import grid
from tests.grid.samples import ng_site
from tests.prerequisites import unavailable
from tests.provider.conftest import glue_ce  # noqa: F401


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Records name real hosts, and reading them must never look one up."""
    look_up, asked = socket.getaddrinfo, []

    def guarded(host, *arguments, **options):
        if host != "127.0.0.1":
            asked.append(host)
            raise socket.gaierror
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert asked == []


@pytest.fixture(scope="session")
def installed():
    if absent := grid.not_installed():
        unavailable(f"not installed: {', '.join(absent)}")


@pytest.fixture
def start(installed):
    """Starts a server, which stops after the test."""
    with contextlib.ExitStack() as servers:
        yield servers.enter_context


@pytest.fixture(scope="session")
def north(installed):
    with grid.Gris(ng_site("north")) as gris:
        yield gris.registration("north")


@pytest.fixture(scope="session")
def south(installed):
    with grid.Gris(ng_site("south")) as gris:
        yield gris.registration("south")
