import json
from http.server import ThreadingHTTPServer

import pytest

from tests.support.ports import QuietHandler, serving


class Receiver(ThreadingHTTPServer):
    """A real HTTP server on loopback, for notifications and heartbeat pings."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.notifications, self.pings, self.status, self.clock = [], 0, 200, None
        self.channel = f"json://127.0.0.1:{self.server_port}/s3cret-path"
        self.url = f"http://127.0.0.1:{self.server_port}/s3cret-path"


class _Handler(QuietHandler):
    def do_GET(self):  # noqa: N802
        self.server.pings += 1
        self.answer(self.server.status)

    def do_POST(self):  # noqa: N802
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 200:
            self.server.notifications.append(body | {"at": self.server.clock and self.server.clock.now()})
        self.answer(self.server.status)


@pytest.fixture
def receiver():
    with serving(Receiver()) as receiver:
        yield receiver
