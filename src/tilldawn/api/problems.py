"""Every error as an RFC 9457 problem."""

from http import HTTPStatus
from json import JSONDecodeError

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from tilldawn.core.errors import UserError
from tilldawn.core.fields import Model, by_field, describe
from tilldawn.core.text import encodable

MEDIA_TYPE = "application/problem+json"
_INTERNAL_LOCATIONS = ("body", "query", "path", "(one)", "(list)")


class Problem(Model):
    """The body of an error response: `code` is for programs, and `detail` for people."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str
    fields: dict[str, str] | None = None
    """For invalid input: what is wrong, by field."""


def problem(status: int, code: str, detail: str, fields: dict[str, str] | None = None) -> Response:
    fields = fields and {encodable(key): encodable(text) for key, text in fields.items()}
    title = HTTPStatus(status).phrase
    body = Problem(title=title, status=status, code=code, detail=encodable(detail), fields=fields)
    headers = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else None
    return Response(body.model_dump_json(exclude_none=True), status, headers, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    @app.exception_handler(UserError)
    async def user_error(_: Request, error: UserError) -> Response:
        return problem(error.status, error.code, error.detail, error.fields)

    @app.exception_handler(RequestValidationError)
    async def validation_error(_: Request, error: RequestValidationError) -> Response:
        if isinstance(error.body, bytes):
            return problem(422, "invalid", "Send the body as JSON, with `Content-Type: application/json`.")
        if isinstance(error.__cause__, JSONDecodeError):
            return problem(422, "invalid", f"The body is not JSON: {error.__cause__}.")
        if error.errors()[0]["type"] == "missing" and error.errors()[0]["loc"] == ("body",):
            return problem(422, "invalid", "This request needs a JSON body.")
        found = [
            each | {"loc": [key for key in each["loc"] if key not in _INTERNAL_LOCATIONS]}
            for each in error.errors()
        ]
        return problem(422, "invalid", describe(found), by_field(found))

    @app.exception_handler(HTTPException)
    async def http_error(_: Request, error: HTTPException) -> Response:
        if error.status_code == HTTPStatus.BAD_REQUEST:
            return problem(422, "invalid", "The body is not JSON in UTF-8, or is nested too deeply.")
        response = problem(error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(Exception)
    async def internal_error(_: Request, error: Exception) -> Response:
        return problem(500, "internal", "Internal error. See the server's log.")
