"""Requests to one GitHub host through `gh api`: conditional, paged, and within the rate limits."""

import asyncio
import json
import re
from collections import OrderedDict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.message import Message
from http import HTTPStatus
from http.client import parse_headers
from tempfile import TemporaryFile
from typing import IO, Any, TypeVar
from urllib.parse import urlencode, urlsplit

from pydantic import BaseModel, ValidationError

from tilldawn.core.clock import HOUR, MINUTE, Clock, backoff, local_time
from tilldawn.core.fields import describe
from tilldawn.core.text import quote, tail
from tilldawn.forge.interface import ForgeError, Missing, RateLimited
from tilldawn.git.process import spawn

TIMEOUT = 60
PER_PAGE = 100
MAX_PAGES = 100
MAX_ANSWER = 32 << 20
MAX_CACHED = 8 << 20
BURST = 20
"""Writes in one minute. After that they are a second apart, as GitHub asks."""

_QUIET = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1", "CLICOLOR_FORCE": "0"}
_QUIET |= {"GH_FORCE_TTY": "", "GH_DEBUG": "0"}
_NEXT = re.compile(r'<([^>]*)>;\s*rel="next"')
_ALLOW_ESCAPES = "--allow-escape-sequences"

M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")


@dataclass(frozen=True)
class _Response:
    status: int
    headers: Message
    body: bytes


@dataclass(frozen=True)
class _Page:
    value: Any
    next_query: str | None
    etag: str | None
    size: int


class GitHubApi:
    """Sends one request at a time, and none while a rate limit lasts."""

    def __init__(self, program: str, host: str, env: Mapping[str, str], clock: Clock) -> None:
        self.host = host
        self._program, self._env, self._clock = program, {**env, **_QUIET}, clock
        self._turn = asyncio.Lock()
        self._cache: OrderedDict[str, _Page] = OrderedDict()
        self._cached_bytes = 0
        self._limited_until, self._refusals = 0.0, 0
        self._writes: deque[float] = deque(maxlen=BURST)

    async def get(self, path: str, model: type[M]) -> M:
        value: M = (await self._page(path, model, lambda value: True)).value
        return value

    async def pages(self, path: str, model: type[M], items: Callable[[M], list[T]], **query: str) -> list[T]:
        """The items of every page."""
        found: list[T] = []
        next_query: str | None = urlencode({**query, "per_page": PER_PAGE})
        for _ in range(MAX_PAGES):
            # A full last page keeps its ETag when a page is added after it.
            page = await self._page(f"{path}?{next_query}", model, lambda last: len(items(last)) < PER_PAGE)
            found += items(page.value)
            if not (next_query := page.next_query):
                return found
        raise ForgeError(f"{path} on {self.host} has over {MAX_PAGES} pages.")

    async def send(self, method: str, path: str, fields: Mapping[str, object], model: type[M]) -> M:
        await self._pace_write()
        return self._parse(await self._request(method, path, fields=fields), model)

    async def graphql(self, query: str, model: type[M], **variables: object) -> M:
        if query.lstrip().startswith("mutation"):
            await self._pace_write()
        response = await self._request("POST", "graphql", fields={"query": query, "variables": variables})
        return self._parse(response, model)

    async def download_tail(self, path: str, size: int) -> bytes:
        try:
            return (await self._request("GET", path, last=size)).body
        except ForgeError as error:
            # From 2.97 on, gh prints a coloured log only with this flag. Earlier ones reject the flag.
            if _ALLOW_ESCAPES not in str(error):
                raise
        return (await self._request("GET", path, _ALLOW_ESCAPES, last=size)).body

    async def _page(self, path: str, model: type[M], may_cache_last: Callable[[M], bool]) -> _Page:
        """An unchanged page is answered with 304, which does not count against the rate limit."""
        cached = self._cache.get(path)
        condition = [f"--header=If-None-Match: {cached.etag}"] if cached else []
        response = await self._request("GET", path, *condition)
        if cached and response.status == HTTPStatus.NOT_MODIFIED:
            page = cached
        else:
            value, link = self._parse(response, model), _NEXT.search(response.headers.get("Link", ""))
            etag = response.headers.get("ETag") if link or may_cache_last(value) else None
            # Only the link's query is used, so that the login goes to no other address.
            page = _Page(value, link and urlsplit(link[1]).query, etag, len(value.model_dump_json()) + 1000)
        self._remember(path, page)
        return page

    def _remember(self, path: str, page: _Page) -> None:
        if earlier := self._cache.pop(path, None):
            self._cached_bytes -= earlier.size
        if page.etag:
            self._cache[path] = page
            self._cached_bytes += page.size
        while self._cached_bytes > MAX_CACHED:
            self._cached_bytes -= self._cache.popitem(last=False)[1].size

    async def _pace_write(self) -> None:
        if len(self._writes) == BURST and self._clock.awake() - self._writes[0] < MINUTE:
            async with self._turn:
                await asyncio.sleep(1)
        self._writes.append(self._clock.awake())

    async def _request(
        self, method: str, path: str, *flags: str, fields: Mapping[str, object] | None = None, last: int = 0
    ) -> _Response:
        argv = [self._program, "api", f"--hostname={self.host}", f"--method={method}", "--include", *flags]
        argv += ["--input=-", path] if fields else [path]
        async with self._turn:
            self._require_no_limit()
            response, error = await self._run(argv, json.dumps(fields).encode() if fields else None, last)
            if response is None:
                raise ForgeError(error or "gh printed no answer.")
            if self._note_limit(response, error):
                self._require_no_limit()
        if error and response.status != HTTPStatus.NOT_MODIFIED:
            kind = Missing if response.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE) else ForgeError
            raise kind(f"{method} {path.partition('?')[0]} on {self.host}: {_explained(response, error)}")
        return response

    async def _run(self, argv: list[str], stdin: bytes | None, last: int) -> tuple[_Response | None, str]:
        """Returns the answer, if one came, and the error, if gh failed."""
        try:
            with TemporaryFile() as output:  # a log can be larger than the memory
                done = await spawn(argv, stdin, self._env, TIMEOUT, stdout=output)
                response = _read_response(output, last)
        except TimeoutError:
            raise ForgeError(f"{self.host} did not answer within {TIMEOUT} s.") from None
        except OSError as error:
            hint = "Install the GitHub CLI, or set `gh` under [review]."
            raise ForgeError(f"{self._program} cannot be started: {error.strerror}. {hint}") from None
        return response, (tail(done.error) or f"gh exited with status {done.code}.") if done.code else ""

    def _note_limit(self, response: _Response, error: str) -> bool:
        """Follows GitHub's rules for how long to wait. Returns whether this request was refused."""
        headers, now = response.headers, self._clock.now()
        retry_after, reset = headers.get("Retry-After", ""), headers.get("X-RateLimit-Reset", "")
        is_spent = headers.get("X-RateLimit-Remaining") == "0"
        is_refused = response.status == HTTPStatus.TOO_MANY_REQUESTS or "rate limit" in error.lower()
        is_refused |= response.status == HTTPStatus.FORBIDDEN and (is_spent or retry_after.isdecimal())
        self._refusals = self._refusals + 1 if is_refused else 0
        if is_refused and retry_after.isdecimal():
            wait = max(1.0, float(retry_after))
        elif is_spent and reset.isdecimal() and float(reset) > now:
            wait = float(reset) - now
        else:
            wait = backoff(self._refusals, MINUTE, HOUR) if is_refused else 0
        self._limited_until = now + min(wait, HOUR) if wait else 0
        return is_refused

    def _require_no_limit(self) -> None:
        if (until := self._limited_until) > self._clock.now():
            raise RateLimited(f"The rate limit of {self.host} is reached until {local_time(until)}.", until)

    def _parse(self, response: _Response, model: type[M]) -> M:
        try:
            return model.model_validate_json(response.body)
        except ValidationError as error:
            raise ForgeError(f"{self.host} gave an unexpected answer: {describe(error.errors())}") from None


def _read_response(output: IO[bytes], last: int) -> _Response | None:
    """Reads what `--include` prints. With `last`, only that many bytes from the end of the body."""
    size = output.seek(0, 2)
    output.seek(0)
    if not (status := re.match(rb"HTTP/\S+ (\d{3})", output.readline(1000))):
        return None
    headers = parse_headers(output)
    if last:
        output.seek(max(output.tell(), size - last))
    elif size > MAX_ANSWER:
        raise ForgeError(f"An answer of GitHub is over {MAX_ANSWER >> 20} MiB.")
    return _Response(int(status[1]), headers, output.read())


def _explained(response: _Response, error: str) -> str:
    """For a rejected field gh prints only "Validation Failed", and the reason is in the body."""
    is_invalid = response.status == HTTPStatus.UNPROCESSABLE_ENTITY
    return error.removeprefix("gh: ") + f" {quote(response.body.decode(errors='replace'))}" * is_invalid
