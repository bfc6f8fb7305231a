"""Tokens: the owner's, named ones, and those of open runs."""

import hmac
import secrets
from dataclasses import dataclass

from sqlalchemy import Connection, select

from tilldawn.board.records import Run
from tilldawn.core.errors import Conflict, NotFound, Unauthorized
from tilldawn.core.principal import OWNER, SYSTEM, Principal, digest, run_of
from tilldawn.db import Record
from tilldawn.db.tables.access import tokens
from tilldawn.journal import Journal, Tx


@dataclass(kw_only=True)
class Token(Record):
    """A named token. Only the digest of its secret is stored."""

    table = tokens

    id: int = 0
    name: str
    digest: str
    projects: list[str] | None
    read_only: bool
    created_at: float


def new_secret() -> str:
    return f"td_{secrets.token_urlsafe(32)}"


def create(tx: Tx, name: str, projects: list[str] | None, read_only: bool) -> tuple[Token, str]:
    """Returns the token and its secret, which cannot be read again."""
    tx.principal.require_owner("create tokens")
    if name in (OWNER.actor, SYSTEM.actor) or _find_by_name(tx.db, name):
        raise Conflict(
            "name_taken", f"The name {name!r} is taken. Choose another, or revoke that token first."
        )
    secret = new_secret()
    token = Token(name=name, digest=digest(secret), projects=projects, read_only=read_only, created_at=tx.now)
    token.save(tx.db)
    tx.emit("token.created", name=name, projects=projects, read_only=read_only)
    return token, secret


def list_after(db: Connection, principal: Principal, after: int, limit: int) -> list[Token]:
    principal.require_owner("list tokens")
    return Token.fetch(db, select(tokens).where(tokens.c.id > after).order_by(tokens.c.id).limit(limit))


def revoke(tx: Tx, name: str) -> Token:
    tx.principal.require_owner("revoke tokens")
    if (token := _find_by_name(tx.db, name)) is None:
        raise NotFound("unknown_token", f"There is no token named {name!r}.")
    token.delete(tx.db)
    tx.emit("token.revoked", name=name)
    return token


def _find_by_name(db: Connection, name: str) -> Token | None:
    return next(iter(Token.fetch(db, select(tokens).where(tokens.c.name == name))), None)


class Authenticator:
    """Authenticates a token, and finds the principal that it stands for."""

    def __init__(self, journal: Journal, owner_token: str) -> None:
        self._journal, self._owner = journal, digest(owner_token)

    async def authenticate(self, secret: str) -> Principal:
        if hmac.compare_digest(digest(secret), self._owner):
            return OWNER
        if secret and (principal := await self._journal.read(lambda db: _find_principal(db, secret))):
            return principal
        raise Unauthorized("bad_token", "Send a valid token as `Authorization: Bearer TOKEN`.")


def _find_principal(db: Connection, secret: str) -> Principal | None:
    if run_id := run_of(secret):
        run = Run.get(db, run_id)
        if run and run.ended_at is None:
            for known, is_reviewer in ((run.token_digest, False), (run.reviewer_digest, True)):
                if hmac.compare_digest(known or "", digest(secret)):
                    return Principal(f"run {run.id}", frozenset({run.project}), False, run.id, is_reviewer)
    for token in Token.fetch(db, select(tokens).where(tokens.c.digest == digest(secret))):
        return Principal(
            token.name, None if token.projects is None else frozenset(token.projects), token.read_only
        )
    return None
