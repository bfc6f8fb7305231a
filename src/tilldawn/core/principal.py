"""Who is asking, and which projects they may see."""

import hashlib
import re
import secrets
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, true

from tilldawn.core.errors import Forbidden


@dataclass(frozen=True)
class Principal:
    """The caller of a request, and the limits of its token."""

    actor: str
    projects: frozenset[str] | None = None
    """None: every project, and what belongs to no project."""
    read_only: bool = False
    run: int | None = None
    """Set for the token that a run's agent holds."""
    is_reviewer: bool = False
    """That agent reviews the run's work, and did not write it."""

    @property
    def is_owner(self) -> bool:
        return self.projects is None and not self.read_only

    def sees(self, project: str | None) -> bool:
        return self.projects is None or project in self.projects

    def filter(self, project: ColumnElement[Any]) -> ColumnElement[bool]:
        """`sees`, as a condition on a project column."""
        return true() if self.projects is None else project.in_(self.projects)

    def require(self, project: str) -> None:
        if not self.sees(project):
            raise Forbidden("other_project", f"This token may not use the project {project!r}.")

    def require_owner(self, to: str) -> None:
        if not self.is_owner:
            raise Forbidden("owner_only", f"Only a token without limits may {to}.")


OWNER = Principal("owner")
SYSTEM = Principal("tilldawn")


def digest(token: str) -> str:
    """What is stored in place of a token. Tokens are long and random, so a fast hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def run_token(run: int) -> str:
    return f"tdr_{run}_{secrets.token_urlsafe(24)}"


def run_of(token: str) -> int | None:
    """The run whose token this claims to be."""
    found = re.match(r"tdr_([0-9]{1,15})_", token)
    return int(found[1]) if found else None
