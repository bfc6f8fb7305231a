"""Which of a runner's folders were left behind by cards that moved on, and may now go."""

from sqlalchemy import Connection, select

from tilldawn.board.records import Card
from tilldawn.board.states import CLOSED
from tilldawn.config.review import ReviewSettings
from tilldawn.core.fields import MAX_ID
from tilldawn.db.tables.board import brief_cards, cards, jobs
from tilldawn.runner.workspace.cleanup import FinishedFolder


def removable(
    db: Connection, runner: str, folders: list[str], now: float, settings: ReviewSettings
) -> list[FinishedFolder]:
    """A folder that its card still has is left to the server's clean-up, which fetches its unsaved work."""
    numbers = (name.partition("-")[0] for name in folders)
    ids = [int(each) for each in numbers if each.isdecimal() and int(each) <= MAX_ID]
    query = brief_cards.where(
        cards.c.id.in_(select(jobs.c.card).where(jobs.c.card.in_(ids), jobs.c.runner == runner)),
        cards.c.state.in_(sorted(CLOSED)),
        cards.c.moved_at <= now - settings.clean_after,
        cards.c.runner.is_distinct_from(runner) | cards.c.worktree.is_(None),
    )
    return [
        FinishedFolder(folder=card.folder, repo=card.repo, git_dir=None, branch=card.branch, unsaved="keep")
        for card in (Card.fetch(db, query) if settings.clean else ())
        if card.folder in folders
    ]
