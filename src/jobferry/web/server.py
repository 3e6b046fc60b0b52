"""Listening on loopback, and handing the token to its owner alone."""

import os
import secrets
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from jobferry.folders import private_folder, state_folder
from jobferry.model.errors import JobferryError
from jobferry.web.app import make_app
from jobferry.web.rounds import opened

_HOST = "127.0.0.1"


class Dashboard:
    """It takes connections from the start, and answers them in `serve`. Port 0 is any that is free."""

    def __init__(self, port: int) -> None:
        with opened() as workspace:
            workspace.configured  # noqa: B018  # Faulty settings are refused at once, as by any command.
        try:
            self._listener = socket.create_server((_HOST, port))
            # asyncio does not set this on such a socket, and each page would wait 40 ms for an acknowledgement.
            self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            raise JobferryError(
                f"cannot listen on port {port}: {reason}; choose another, or leave out --port"
            ) from None
        self._token = secrets.token_urlsafe(24)
        self.port = self._listener.getsockname()[1]
        self.address = f"http://{_HOST}:{self.port}/"
        # A browser sends the part after # nowhere.
        self.link = f"{self.address}#token={self._token}"

    @contextmanager
    def link_file(self) -> Iterator[Path]:
        """A private page that leads to the link. Given the link itself, a browser would show it in the process list."""
        folder = private_folder(state_folder() / "dashboard")
        with tempfile.NamedTemporaryFile("w", dir=folder, prefix=f"{self.port}-", suffix=".html") as file:
            print(f'<!doctype html><meta http-equiv="refresh" content="0;url={self.link}">', file=file, flush=True)
            yield Path(file.name)

    def serve(self) -> None:
        """Until a signal ends it. The server's threads are daemons, so none that awaits a cluster delays the end."""
        for ending in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(ending) is signal.SIG_DFL:
                signal.signal(ending, lambda number, _: sys.exit(128 + number))
        options = uvicorn.Config(
            make_app(self._token),
            ws="none",
            lifespan="off",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
        )
        thread = threading.Thread(target=uvicorn.Server(options).run, args=([self._listener],), daemon=True)
        thread.start()
        thread.join()
