"""Errors that are shown to the user. Each message says what is wrong and what to do."""

import errno
import os


class UserError(Exception):
    """A rejected request, with a stable code for scripts and a message for people."""

    status = 400

    def __init__(self, code: str, detail: str, fields: dict[str, str] | None = None) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.fields = fields


class Unauthorized(UserError):
    """The token is missing or not valid."""

    status = 401


class Forbidden(UserError):
    """The token is valid but lacks the right."""

    status = 403


class NotFound(UserError):
    """The thing does not exist, or the token may not see it."""

    status = 404


class Conflict(UserError):
    """The request is not allowed in the current state."""

    status = 409


class TooLarge(UserError):
    """The input is over a size limit."""

    status = 413


class Invalid(UserError):
    """The input is malformed or out of range."""

    status = 422


class TooManyRequests(UserError):
    """A queue is full. A later retry may succeed."""

    status = 429


class Unavailable(UserError):
    """A dependency such as the database is down. A retry may succeed."""

    status = 503


def is_disk_full(error: Exception) -> bool:
    """Goes by the message, since the error may come from Python, from git or from another machine."""
    return os.strerror(errno.ENOSPC) in str(error)
