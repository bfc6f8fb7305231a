import time

from fastapi import APIRouter, Request
from fastapi.responses import RedirectResponse, Response

from tilldawn.api.common import Caller, Empty
from tilldawn.api.signin import LINK_PATH, SignInLinks, cookie_name, split, token_of
from tilldawn.config import Settings
from tilldawn.core.clock import DAY
from tilldawn.core.errors import Conflict
from tilldawn.core.fields import Model, Time

COOKIE_LIFETIME = int(90 * DAY)
COOKIE_PATH = "/api"


class LinkRequest(Model):
    """Where a sign-in link should lead."""

    public: bool = False
    """To `public_url`, for another device, and not to the address that this request used."""


class LinkView(Model):
    """A single-use sign-in link."""

    url: str
    expires_at: Time


class Viewer(Model):
    """The caller's name and rights."""

    name: str
    projects: list[str] | None
    read_only: bool
    is_owner: bool
    zones: dict[str, int]
    """The names of the server's time zone, which its messages use, with their seconds east of UTC."""


def routes(links: SignInLinks, settings: Settings) -> APIRouter:
    router = APIRouter(tags=["access"])

    @router.post("/api/sign-in")
    async def create_link(request: Request, body: LinkRequest | None = None) -> LinkView:
        """A link that signs one browser in, with the caller's rights."""
        own = f"{_scheme(request)}://{request.headers['host']}"
        if not (origin := settings.public_url if body and body.public else own):
            raise Conflict(
                "no_public_url", "Set `public_url` in config.toml to the address that the phone uses."
            )
        link = links.issue(origin, token_of(request))
        return LinkView(url=link.url, expires_at=link.expires_at)

    @router.get(LINK_PATH, include_in_schema=False)
    async def redeem_link(request: Request, code: str = "") -> Response:
        headers = {"Cache-Control": "no-store"}
        if (token := links.redeem(code)) is None:
            return RedirectResponse("/#spent", 303, headers)
        cookie, key = split(token)
        response = RedirectResponse(f"/#key={key}", 303, headers)
        response.set_cookie(
            cookie_name(request),
            cookie,
            max_age=COOKIE_LIFETIME,
            path=COOKIE_PATH,
            secure=_scheme(request) == "https",
            httponly=True,
            samesite="strict",
        )
        return response

    @router.post("/api/sign-out")
    async def sign_out(request: Request, response: Response, body: Empty | None = None) -> Empty:
        response.delete_cookie(cookie_name(request), COOKIE_PATH)
        return Empty()

    @router.get("/api/viewer")
    async def get_viewer(principal: Caller) -> Viewer:
        projects = None if principal.projects is None else sorted(principal.projects)
        return Viewer(
            name=principal.actor,
            projects=projects,
            read_only=principal.read_only,
            is_owner=principal.is_owner,
            zones={time.tzname[1]: -time.altzone, time.tzname[0]: -time.timezone},
        )

    return router


def _scheme(request: Request) -> str:
    return "https" if request.headers.get("x-forwarded-proto") == "https" else "http"
