"""Why a poll can fail."""

from enum import StrEnum

MAX_DETAIL = 500


class Reason(StrEnum):
    """The category of a failed poll, as the API and the metrics show it."""

    DNS = "dns"
    PROXY = "proxy"
    TIMEOUT = "timeout"
    HTTP_STATUS = "http_status"
    SSRF_BLOCKED = "ssrf_blocked"
    TLS = "tls"
    REDIRECT = "redirect"
    NETWORK = "network"
    INVALID_URL = "invalid_url"
    TOO_LARGE = "too_large"
    EMPTY = "empty"
    NO_MATCH = "no_match"
    UNKNOWN = "unknown"


class PollFailure(Exception):
    """A poll's error. `detail` is shown to users, so it never quotes what the remote server sent."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail[:MAX_DETAIL]


class KindChanged(PollFailure):
    """A feed, JSON or PDF answer has turned into something else."""


class Throttled(PollFailure):
    """A 429 or 503 response with a Retry-After header."""

    def __init__(self, detail: str, host: str, until: float) -> None:
        super().__init__(Reason.HTTP_STATUS, detail)
        self.host, self.until = host, until
