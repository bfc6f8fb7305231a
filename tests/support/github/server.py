"""The HTTP side of the loopback GitHub: routing, validation, ETags, pages and rate limits."""

import hashlib
import json
import re
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass
from socketserver import ThreadingUnixStreamServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import graphql

from tests.support.github import schemas
from tests.support.ports import QuietHandler

TOKEN = "made-up-github-token"
ROUTES = {}


def route(method, path):
    """Names the method that answers this route of GitHub's description."""

    def register(answer):
        ROUTES[method, "/repos/{owner}/{repo}" + path] = answer
        return answer

    return register


class Refused(Exception):
    def __init__(self, status, message, headers=None):
        self.answer = status, {"message": message}, headers or {}


class AnswerLost(Exception):
    """The connection is closed without an answer."""


@dataclass
class Request:
    host: str
    method: str
    path: str
    query: dict
    body: dict | None
    status: int | None = None

    def __str__(self):
        return f"{self.method} {self.path}"


class Api(ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, path, site):
        super().__init__(str(path), _Handler)
        self.site, self.lock = site, threading.RLock()
        self.requests, self.problems = [], []
        self.before, self.after = {}, {}
        """Functions by a pattern for the request. They may raise `Refused` or `AnswerLost`."""
        self.page_size, self.remaining, self.reset_at = 100, 5000, 0

    def respond(self, request, etag):
        self._call(self.before, request)
        with self.lock:
            if self.remaining == 0 and self.site.now() < self.reset_at:
                raise Refused(403, "API rate limit exceeded for user ID 1.")
            self.remaining = self.remaining or 5000
            status, value, headers = (
                self._graphql(request) if request.path == "/graphql" else self._rest(request)
            )
            if request.method == "GET" and status == 200:
                headers["ETag"] = (
                    f'W/"{hashlib.sha1(json.dumps(value, sort_keys=True).encode()).hexdigest()}"'
                )
                if headers["ETag"] == etag:
                    return 304, None, {"ETag": etag}
            self.remaining -= 1
        self._call(self.after, request)
        return status, value, headers

    def _call(self, hooks, request):
        for pattern, hook in list(hooks.items()):
            if re.search(pattern, str(request)):
                hook(request)

    def _graphql(self, request):
        query, variables = request.body["query"], request.body["variables"]
        result = graphql.graphql_sync(schemas.graphql_schema(), query, self.site, variable_values=variables)
        assert not result.errors, result.errors
        return 200, {"data": result.data}, {}

    def _rest(self, request):
        [(template, found)] = [
            (template, found)
            for method, template in ROUTES
            if method == request.method and (found := schemas.pattern(template).fullmatch(request.path))
        ]
        operation = schemas.operation(request.method, template)
        operation.check_request(request.query, request.body)
        owner, name, *arguments = map(unquote, found.groups())
        if f"{owner}/{name}" != "acme/shop":
            raise Refused(404, "Not Found")
        value = ROUTES[request.method, template](self.site, request, *arguments)
        if isinstance(value, str):
            return 302, None, {"Location": value}
        value, headers = self._page(request, value)
        status = 201 if request.method == "POST" else 200
        return status, operation.answer(status, value), headers

    def _page(self, request, value):
        key = isinstance(value, dict) and next(iter(value.keys() & {"check_runs", "statuses"}), None)
        if not isinstance(items := value[key] if key else value, list):
            return value, {}
        number, size = int(request.query.get("page", 1)), int(request.query.get("per_page", 30))
        size = min(size, self.page_size)
        part = items[(number - 1) * size : number * size]
        query = urlencode(request.query | {"page": number + 1})
        link = {"Link": f'<https://{request.host}/repositories/1/more?{query}>; rel="next"'}
        return value | {key: part} if key else part, link if len(items) > number * size else {}


class _Handler(QuietHandler):
    def _handle(self):
        api, url = self.server, urlsplit(self.path)
        if self.headers["Host"] == "logs.example":
            if "Authorization" in self.headers:
                api.problems.append("The token went to the host of the logs.")
            return self.answer(200, api.site.logs[int(url.path[1:])])
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or self._chunks()
        path = re.sub(r"^/api(/v3)?", "", url.path)
        query = dict(parse_qsl(url.query))
        request = Request(self.headers["Host"], self.command, path, query, json.loads(body) if body else None)
        try:
            assert self.headers["Authorization"] == f"token {TOKEN}"
            request.status, value, headers = api.respond(request, self.headers["If-None-Match"])
        except Refused as refused:
            request.status, value, headers = refused.answer
        except AnswerLost:
            return None
        except Exception:
            api.problems.append(f"{request}: {traceback.format_exc()}")
            request.status, value, headers = 500, {"message": "Server Error"}, {}
        finally:
            api.requests.append(request)
        limits = {"X-RateLimit-Remaining": api.remaining, "X-RateLimit-Reset": int(api.reset_at)}
        return self._send(
            request.status, b"" if value is None else json.dumps(value).encode(), limits | headers
        )

    do_GET = do_POST = do_PATCH = _handle  # noqa: N815

    def _chunks(self):
        data = b""
        while self.headers["Transfer-Encoding"] == "chunked":
            size = int(self.rfile.readline(), 16)
            data += self.rfile.read(size + 2)[:size]
            if not size:
                break
        return data

    def _send(self, status, data, headers):
        headers |= {"Content-Type": "application/json; charset=utf-8", "Content-Length": len(data)}
        with suppress(ConnectionError):  # gh was killed
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)
