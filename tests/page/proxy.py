"""A TCP proxy on loopback that counts the connections through it."""

import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


class CountingProxy(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = ("127.0.0.1", urlsplit(url).port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.open, self.peak, self.requests = set(), 0, []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseRequestHandler):
    def handle(self):
        proxy = self.server
        proxy.open.add(self)
        proxy.peak = max(proxy.peak, len(proxy.open))
        with socket.create_connection(proxy.upstream) as inner:
            threading.Thread(target=self.forward, args=(inner, self.request), daemon=True).start()
            self.forward(self.request, inner)

    def forward(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if data.startswith((b"GET ", b"POST ")):
                    self.server.requests.append(data.split()[1].decode())
                sink.sendall(data)
        self.server.open.discard(self)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
