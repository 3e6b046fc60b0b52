import os
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from jobferry.sites.arc.credentials import read_proxy
from testbed import arc
from testbed.certificates import Authority
from tests.prerequisites import need_programs, unavailable


@pytest.fixture(scope="session")
def arc_ce():
    need_programs(*arc.PROGRAMS)
    if os.geteuid() != 0:
        unavailable("an ARC computing element needs root")
    with arc.ArcBed(environments={"APPS/DEMO-1.0": 'export DEMO="$2 $LEVEL"\n'}) as bed:
        yield bed


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    need_programs("openssl")
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def proxy(authority):
    return read_proxy(authority.proxy(authority.trusted.with_name("proxy.pem")))


class _Scripted(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # A-REX waits for 100 Continue before it uploads.

    def respond(self):
        self.close_connection = True
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, self.headers, body))
        if reply := self.server.answer(self.path):
            status, content, *headers = reply
            self.send_response(status)
            for header in (("Content-Length", len(content)), ("Connection", "close"), *headers):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(authority, tmp_path):
    """Starts a server on loopback. `answer` maps a path to a status, content and headers, or to None to hang up."""
    servers = []

    def start(answer, certified_as="localhost"):
        server = ThreadingHTTPServer(("127.0.0.1", 0), _Scripted)
        server.answer, server.requests = answer, []
        server.handle_error = lambda *_: None  # Clients hang up on purpose.
        server.url = f"{'https' if certified_as else 'http'}://localhost:{server.server_port}"
        if certified_as:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(authority.host(tmp_path / "host.pem", certified_as))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
