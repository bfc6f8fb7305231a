"""Serves the web page's static files."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

from tilldawn.core.errors import NotFound

STATIC = Path(__file__).parents[1] / "static"
ASSETS = "/assets/"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.api_route("/", methods=["GET", "HEAD"])
    async def get_page() -> FileResponse:
        return FileResponse(STATIC / "index.html", headers=_HEADERS | {"Cache-Control": "no-cache"})

    @router.api_route(ASSETS + "{name}", methods=["GET", "HEAD"])
    async def get_asset(name: str) -> FileResponse:
        for path in (STATIC / "assets").iterdir():
            if path.name == name:
                # Its name holds a hash of its content.
                return FileResponse(path, headers=_HEADERS | {"Cache-Control": "max-age=31536000, immutable"})
        raise NotFound("unknown_file", "The page has no such file. Reload it.")

    return router
