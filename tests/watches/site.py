"""A web site on loopback, whose pages the test sets."""

import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    body: str | bytes = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    type: str | None = "text/html; charset=utf-8"


@dataclass
class Request:
    path: str
    headers: dict


def redirect(location):
    return Reply(status=302, headers={"Location": location})


def atom(*entries, updated="2030-01-01T00:00:00Z"):
    """Each entry is a title, or a title and its text."""
    pairs = [(entry, "") if isinstance(entry, str) else entry for entry in entries]
    listed = "".join(
        f"<entry><id>urn:{title}</id><title>{title}</title><updated>{updated}</updated>"
        f"<content type='html'>&lt;p&gt;{text}&lt;/p&gt;</content></entry>"
        for title, text in pairs
    )
    head = f"<?xml version='1.0'?><feed xmlns='http://www.w3.org/2005/Atom'><updated>{updated}</updated>"
    return Reply(f"{head}{listed}</feed>", type="application/atom+xml")


class Site(ThreadingHTTPServer):
    """A page is text, a `Reply`, or a function of the handler that returns one or answers by itself."""

    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages, self.requests = {}, []
        self.port, self.scheme = self.server_address[1], "https" if tls else "http"
        self.opened = threading.Event()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def url(self, path="/", host="127.0.0.1"):
        return f"{self.scheme}://{host}:{self.port}{path}"

    def __setitem__(self, path, page):
        self.pages[path] = page

    def gated(self, page):
        """Answers only once the test sets `opened`."""
        return lambda handler: self.opened.wait() and page

    def handle_error(self, request, client_address):
        pass  # clients hang up on purpose

    def close(self):
        self.opened.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(Request(self.path, dict(self.headers)))
        page = self.server.pages.get(self.path, Reply("Not here", 404))
        if (page := page(self) if callable(page) else page) is None:
            return
        reply = page if isinstance(page, Reply) else Reply(page)
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self.send_response_only(reply.status)
        for name, value in (
            {"Content-Type": reply.type, "Content-Length": len(body)} | reply.headers
        ).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_CONNECT = do_GET  # noqa: N815
