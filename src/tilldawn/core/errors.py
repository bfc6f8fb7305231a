"""Refusals: errors meant for the person who asked, with the cause and the way on."""

import errno
import os


class UserError(Exception):
    status = 400

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail


class Unauthorized(UserError):
    status = 401


class Forbidden(UserError):
    status = 403


class NotFound(UserError):
    status = 404


class Conflict(UserError):
    """Not allowed now."""

    status = 409


class TooLarge(UserError):
    status = 413


class Invalid(UserError):
    status = 422


class Unavailable(UserError):
    status = 503


def is_disk_full(error: Exception) -> bool:
    """By its words, since it may come from Python, from git or from another machine."""
    return os.strerror(errno.ENOSPC) in str(error)
