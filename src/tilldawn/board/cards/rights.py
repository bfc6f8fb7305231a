"""Checks which cards and options a limited token may use."""

from tilldawn.board.records import Card
from tilldawn.config import Settings
from tilldawn.core.principal import Principal
from tilldawn.options.declaration import RUN_OPTIONS
from tilldawn.options.models import RunOptions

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
