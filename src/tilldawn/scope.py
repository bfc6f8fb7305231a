"""Who is asking, and which projects they may see."""

import hashlib
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, true

from tilldawn.errors import Forbidden


@dataclass(frozen=True)
class Scope:
    actor: str
    projects: frozenset[str] | None = None
    """None: every project, and what belongs to no project."""
    read_only: bool = False
    run: int | None = None
    """Set for the token that a run's agent holds."""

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


RUN_TOKEN = "tdr_"
"""How a run's token begins; the run's id follows."""
OWNER = Scope("owner")
SYSTEM = Scope("tilldawn")


def digest(token: str) -> str:
    """What is stored in place of a token. Tokens are long and random, so a fast hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
