"""A TCP proxy on loopback that counts the connections through it."""

import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


class Doorway(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Passage)
        self.behind = ("127.0.0.1", urlsplit(url).port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.open, self.most, self.requests = set(), 0, []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Passage(BaseRequestHandler):
    def handle(self):
        door = self.server
        door.open.add(self)
        door.most = max(door.most, len(door.open))
        with socket.create_connection(door.behind) as inner:
            threading.Thread(target=self.pass_on, args=(inner, self.request), daemon=True).start()
            self.pass_on(self.request, inner)

    def pass_on(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if data.startswith((b"GET ", b"POST ")):
                    self.server.requests.append(data.split()[1].decode())
                sink.sendall(data)
        self.server.open.discard(self)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
