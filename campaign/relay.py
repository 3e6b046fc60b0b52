"""A TCP relay on loopback that can break a connection in the middle of a transfer."""

import contextlib
import select
import socket
import threading

_BLOCK_BYTES = 2**16


class Relay:
    def __init__(self, target_port: int) -> None:
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.cuts = 0
        self._left_bytes: int | None = None
        threading.Thread(target=self._accept, daemon=True).start()

    def cut_after(self, size_bytes: int | None) -> None:
        """Once; None calls it off."""
        self._left_bytes = size_bytes

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=(self._listener.accept()[0],), daemon=True).start()

    def _carry(self, near: socket.socket) -> None:
        with contextlib.suppress(OSError), near, socket.create_connection(self._target) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([near, far], [], [])[0][0]
                if not (block := source.recv(_BLOCK_BYTES)) or self._is_cut_at(len(block)):
                    return
                (far if source is near else near).sendall(block)

    def _is_cut_at(self, size_bytes: int) -> bool:
        if (left_bytes := self._left_bytes) is None:
            return False
        cut = size_bytes > left_bytes
        self._left_bytes = None if cut else left_bytes - size_bytes
        self.cuts += cut
        return cut
