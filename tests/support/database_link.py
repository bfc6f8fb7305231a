"""A TCP proxy in front of a test's PostgreSQL, which counts round trips and can be slow or stall."""

import queue
import socket
import threading
import time
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


class DatabaseLink(ThreadingTCPServer):
    """Use it with `serving`. `url` leads through it to the database."""

    daemon_threads = True

    def __init__(self, url, delay=0.0):
        """`delay` is added to each round trip."""
        super().__init__(("127.0.0.1", 0), _Connection)
        self.upstream, self.delay = urlsplit(url).port, delay
        self.url = url.replace(f":{self.upstream}/", f":{self.server_address[1]}/")
        self.round_trips = 0
        """How often a client has spoken after hearing from the database."""
        self._flowing = threading.Event()
        self._flowing.set()

    def stall(self):
        """Connections stay open and the system acknowledges their data, but nothing arrives."""
        self._flowing.clear()

    def resume(self):
        self._flowing.set()

    def server_close(self):
        self.resume()
        super().server_close()


class _Connection(BaseRequestHandler):
    def handle(self):
        self.has_heard = True
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.upstream)) as inner:
            for each in (inner, self.request):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            held = queue.SimpleQueue()
            for work, arguments in ((self.from_client, [held]), (self.to_database, [held, inner])):
                threading.Thread(target=work, args=arguments, daemon=True).start()
            while data := inner.recv(1 << 16):
                self.server._flowing.wait()
                self.has_heard = True
                self.request.sendall(data)
        self.server._flowing.wait()

    def from_client(self, held):
        with suppress(OSError):
            while data := self.request.recv(1 << 16):
                self.server.round_trips += self.has_heard
                self.has_heard = False
                held.put((time.monotonic() + self.server.delay, data))
        held.put((0, b""))

    def to_database(self, held, inner):
        with suppress(OSError):
            while True:
                due, data = held.get()
                time.sleep(max(0, due - time.monotonic()))
                self.server._flowing.wait()
                if not data:
                    return inner.shutdown(socket.SHUT_RDWR)
                inner.sendall(data)
