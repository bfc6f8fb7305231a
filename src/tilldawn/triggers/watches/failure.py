"""Why a poll can fail."""

from enum import StrEnum

MAX_DETAIL = 500


class Reason(StrEnum):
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
    """`detail` is shown to people, so it never quotes what a server sent."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail[:MAX_DETAIL]


class Throttled(PollFailure):
    """The server named a time to come back."""

    def __init__(self, detail: str, host: str, until: float) -> None:
        super().__init__(Reason.HTTP_STATUS, detail)
        self.host, self.until = host, until
