"""A relay on loopback that makes a port seem far away."""

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator


def _in_background(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _carry(source: socket.socket, sink: socket.socket, delay_s: float) -> None:
    under_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def deliver() -> None:
        with contextlib.suppress(OSError):
            while (packet := under_way.get())[1]:
                time.sleep(max(0, packet[0] - time.monotonic()))
                sink.sendall(packet[1])
            sink.shutdown(socket.SHUT_WR)

    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    _in_background(deliver)
    with contextlib.suppress(OSError):
        while data := source.recv(2**18):
            under_way.put((time.monotonic() + delay_s, data))
    under_way.put((0, b""))


@contextlib.contextmanager
def far_away(port: int, round_trip_s: float) -> Iterator[int]:
    """Gives the port to use in its place."""

    def serve() -> None:
        with contextlib.suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                _in_background(_carry, near, far, round_trip_s / 2)
                _in_background(_carry, far, near, round_trip_s / 2)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        _in_background(serve)
        yield listener.getsockname()[1]
