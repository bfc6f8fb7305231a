from typing import Annotated

from fastapi import APIRouter
from pydantic import Field, StringConstraints

from tilldawn.api import tokens
from tilldawn.api.common import DEFAULT_LIMIT, After, Caller, Core, Limit, Page, page
from tilldawn.core.fields import Model, Name, Shape, Time

# No spaces, so that a token cannot pass in the journal for a run, a watch or a schedule.
TokenName = Annotated[
    str,
    StringConstraints(max_length=100),
    Shape(r"^\w[\w.@-]*$", "use letters and digits, and after the first also _ . @ -"),
]


class NewToken(Model):
    """The name and limits of a token to create."""

    name: TokenName
    projects: Annotated[list[Name], Field(min_length=1, max_length=100)] | None = None
    read_only: bool = False


class TokenView(Model):
    """A named token, without its secret."""

    id: int
    name: str
    projects: list[str] | None
    read_only: bool
    created_at: Time


class CreatedToken(TokenView):
    """A new token with its secret, which is shown only once."""

    token: str


def routes(core: Core) -> APIRouter:
    router = APIRouter(prefix="/api/tokens", tags=["tokens"])

    def view(token: tokens.Token) -> TokenView:
        return TokenView.model_validate(token, from_attributes=True)

    @router.post("")
    async def create_token(principal: Caller, body: NewToken) -> CreatedToken:
        token, secret = await core.journal.write(
            lambda tx: tokens.create(tx, body.name, body.projects, body.read_only), principal
        )
        return CreatedToken(**view(token).model_dump(), token=secret)

    @router.get("")
    async def list_tokens(
        principal: Caller, limit: Limit = DEFAULT_LIMIT, after: After = 0
    ) -> Page[TokenView]:
        found = await core.journal.read(lambda db: tokens.list_after(db, principal, after, limit + 1))
        return page([view(token) for token in found], limit)

    @router.delete("/{name}")
    async def revoke_token(principal: Caller, name: TokenName) -> TokenView:
        return view(await core.journal.write(lambda tx: tokens.revoke(tx, name), principal))

    return router
