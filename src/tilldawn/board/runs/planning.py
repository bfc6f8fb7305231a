"""What sets a planner's run apart: what its agent is told, and where its card then goes."""

from sqlalchemy import ColumnElement, Connection, func, select

from tilldawn.board.records import Card, Run
from tilldawn.board.states import State, move
from tilldawn.core.text import counted
from tilldawn.db.tables.board import cards
from tilldawn.journal import Tx

NO_PLAN = (
    "The agent stopped without a plan. Call the tool `propose_plan`. If the goal needs no work, call "
    "`finish` with `no_change: true`."
)


def rules(planner: Card) -> str:
    folder = planner.subfolder_of("check")
    lines = [
        "The task above is a goal. Do not work on it: read the repository, and plan cards for other agents.",
        "Nothing that you change in this folder is used.",
        "Give the whole plan to the tool `propose_plan`. Calling it again replaces the plan, so repeat word "
        "for word the cards that stay.",
        "A card is one change that can be reviewed and merged. Use no more cards than the goal needs.",
        "A card's agent sees only its prompt and the summaries of the cards before it. Name the files, the "
        "behaviour and the tests in the prompt.",
        "A card starts on the work of the cards in its `after`. Cards that do not wait for each other run at "
        "once, so order those that change the same code.",
        "Give a card a `check` if a shell command can show that it is done: one that fails now and passes "
        f"then. It runs without the network, in {f'the folder {folder}' if folder else 'the top folder'}.",
    ]
    if planner.options.check:
        lines.append(f"Every card must also pass this check, so do not repeat it: {planner.options.check}")
    lines.append(
        "Then call the tool `finish` with a short summary. If the goal is unclear, call `ask` and stop."
    )
    return "\n".join(["Notes from tilldawn:", *(f"- {line}" for line in lines)])


def lacks_plan(db: Connection, planner: Card, run: Run) -> bool:
    return not (run.no_change or _count(db, planner, cards.c.id != planner.id))


def present(tx: Tx, planner: Card) -> None:
    """The planner asks, so that a follow-up can have the plan revised. Starting the plan closes it."""
    if drafts := _count(tx.db, planner, cards.c.state == State.DRAFT):
        hint = f"Run `tilldawn plan start {planner.id}`, or say what to change."
        move(tx, planner, State.ASKING, f"The plan has {counted(drafts, 'card')}. {hint}")
    else:
        move(tx, planner, State.DONE, "no cards to start")


def _count(db: Connection, planner: Card, condition: ColumnElement[bool]) -> int:
    return db.scalar(select(func.count()).where(cards.c.plan == planner.id, condition)) or 0
