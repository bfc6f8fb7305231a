"""Listening on loopback, on ports that belong to the test."""

import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler


@contextmanager
def reserved_port(port=0):
    """A server that names this port can listen on it, but the system gives it to nobody who asks for any.

    So that server can start again, and whoever dials it while it is down reaches no stranger.
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", port))
        yield holder.getsockname()[1]


@contextmanager
def serving(server):
    """Runs a `socketserver` in a thread."""
    with server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, text=""):
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())
