import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.night import Night


class Receiver(ThreadingHTTPServer):
    """A real HTTP server on loopback, for notifications and heartbeat pings."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.notifications, self.pings, self.status, self.clock = [], 0, 200, None
        self.channel = f"json://127.0.0.1:{self.server_port}/s3cret-path"
        self.url = f"http://127.0.0.1:{self.server_port}/s3cret-path"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.pings += 1
        self._answer()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 200:
            self.server.notifications.append(body | {"at": self.server.clock and self.server.clock.now()})
        self._answer()

    def _answer(self):
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.05], daemon=True).start()
        yield receiver
        receiver.shutdown()


@pytest.fixture
def sqlite_night(tmp_path, empty_sqlite):
    """As `begin_night`, for long tests whose queries others try on both databases."""
    nights = []

    def begin(*args, **options):
        db = f"sqlite:///{shutil.copy(empty_sqlite, tmp_path / 'only.db')}"
        nights.append(Night(tmp_path / "night", db, *args, **options))
        return nights[-1]

    yield begin
    for night in nights:
        night.close()
