"""Checks which cards, options and repositories a limited token may use."""

from pathlib import Path

from sqlalchemy import Connection, select

from tilldawn.board.records import Card
from tilldawn.config import Settings
from tilldawn.core.errors import Forbidden
from tilldawn.core.principal import Principal
from tilldawn.db.tables.board import cards
from tilldawn.options.declaration import RUN_OPTIONS
from tilldawn.options.models import CardEdit, NewCard, RunOptions

GRANTS = [name for name, option in RUN_OPTIONS.items() if option.is_grant]


def require_grants(principal: Principal, asked: RunOptions) -> None:
    if wanted := [name for name in GRANTS if getattr(asked, name)]:
        principal.require_owner(f"grant {wanted[0]}")


def require_rights_over(principal: Principal, card: Card, settings: Settings) -> None:
    """A limited token may change only a card that it could have added, or it would gain its grants."""
    defaults = settings.projects.get(card.project, RunOptions())
    granted = [
        name
        for name in GRANTS
        if getattr(card.options, name) not in (False, None, [], getattr(defaults, name))
    ]
    if granted or not card.runs_sandboxed(settings):
        principal.require_owner("change a card that has grants or runs without a sandbox")


def require_repository(db: Connection, project: str, root: Path, settings: Settings) -> None:
    """A limited token may use only a checkout that the owner has tied to the project.

    Only that exact path counts: a card's worktree, or a repository inside one, holds what an agent wrote.
    """
    listed = settings.projects[project].repos if project in settings.projects else []
    if any(Path(path).resolve() == root for path in listed):
        return
    users = select(cards.c.id).where(cards.c.project == project, cards.c.repo == str(root))
    if not db.scalar(users.limit(1)):
        raise Forbidden(
            "other_project",
            f"{root} does not belong to the project {project!r}. The owner can list it in `repos` "
            f"under [projects.{project}] in config.toml, or add one of the project's cards for it.",
        )


def distrusts_new_setup(principal: Principal, asked: NewCard, project: str, settings: Settings) -> bool:
    """Whether a limited token decides what the setup runs. The base may be a branch that it has written."""
    by_default = settings.projects.get(project, RunOptions()).untrusted_setup
    return not principal.is_owner and bool(asked.setup or asked.base or by_default)


def distrusts_edited_setup(principal: Principal, card: Card, edit: CardEdit) -> bool:
    """The same for an edit. Only the owner can trust a setup again."""
    given = edit.model_fields_set
    if card.options.untrusted_setup and "untrusted_setup" in given and not edit.untrusted_setup:
        principal.require_owner("trust a card's setup")
    choices = {"setup"} if "setup" in card.default_commands else {"setup", "dir"}
    is_changed = any(getattr(edit, name) != getattr(card.options, name) for name in choices & given)
    return not principal.is_owner and is_changed
