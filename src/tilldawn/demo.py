"""A short night in a scratch repository. Plain commands stand in for agents; all else is the real engine."""

import tempfile
from pathlib import Path

from sqlalchemy import Connection, select

from tilldawn.board.cards import editing
from tilldawn.board.cards.validation import CardValidator, ValidatedCard
from tilldawn.board.shifts import shifts
from tilldawn.board.states import LIVE, State
from tilldawn.core.clock import MINUTE
from tilldawn.core.errors import Conflict
from tilldawn.core.fields import Model, Time
from tilldawn.core.principal import Principal
from tilldawn.db.tables.board import cards as table
from tilldawn.git.repository import Repository
from tilldawn.journal import Journal, Tx
from tilldawn.options.models import NewCard
from tilldawn.runner.machine import Machine

PROJECT = "demo"
MARGIN = 16.0
"""Added to the revival gap, so that the failing card has time for its second attempt."""
MAX_WAIT = 2 * MINUTE

_CARDS: list[dict[str, object]] = [
    {
        "prompt": "Demo: write a greeting",
        "run": "echo 'Writing hello.txt'; sleep 1; echo 'Good morning' > hello.txt",
        "check": "test -s hello.txt",
    },
    {
        "prompt": "Demo: shout the greeting, once it is written",
        "run": "echo 'Reading hello.txt'; sleep 1; tr a-z A-Z < hello.txt > loud.txt",
        "check": "grep MORNING loud.txt",
    },
    {
        "prompt": "Demo: count sheep until the shift ends",
        "run": "echo 'Counting one more'; sleep 1; echo sheep >> flock.txt",
        "score": "wc -l < flock.txt",
        "keep_going": True,
    },
    {
        "prompt": "Demo: fail until the breaker trips",
        "run": "echo 'Demo failure: the skill deploy is not installed' >&2; exit 1",
    },
]
_WAITS_FOR_SHIFT = select(table.c.id).where(
    table.c.state.in_([State.READY, *LIVE]),
    table.c.stored_options["keep_going"].as_boolean() | table.c.stored_options["shift_only"].as_boolean(),
)


class Demo(Model):
    """What the demo created: its repository, shift and cards."""

    repo: str
    project: str
    shift: int
    deadline: Time
    cards: list[int]


async def start(machine: Machine, journal: Journal, validator: CardValidator, principal: Principal) -> Demo:
    principal.require_owner("start the demo")
    await journal.read(_require_unused_board)
    repo = str(await _scratch_repository(machine))
    requests = [NewCard.model_validate(card | {"repo": repo, "project": PROJECT}) for card in _CARDS]
    prepared = await validator.prepare(principal, requests)
    length = min(machine.settings.shifts.revive_gap, MAX_WAIT) + MARGIN

    def begin(tx: Tx) -> Demo:
        _require_unused_board(tx.db)
        shift = shifts.start(tx, tx.now + length)
        first = editing.add(tx, prepared[0])
        rest = [ValidatedCard(prepared[1].card, after=[first.id], draft=False), *prepared[2:]]
        added = [first.id, *(editing.add(tx, each).id for each in rest)]
        return Demo(repo=repo, project=PROJECT, shift=shift.id, deadline=shift.deadline, cards=added)

    return await journal.write(begin, principal)


def _require_unused_board(db: Connection) -> None:
    """The demo's shift would start real cards that wait for one, and end them a minute later."""
    if shifts.current_shift(db) or db.scalar(_WAITS_FOR_SHIFT.limit(1)):
        raise Conflict(
            "board_in_use",
            "The demo needs a shift of its own, but one is open or cards are waiting for one. "
            "Run it in a separate home: TILLDAWN_HOME=$(mktemp -d) tilldawn demo",
        )


async def _scratch_repository(machine: Machine) -> Path:
    git, path = machine.git, Path(tempfile.mkdtemp(prefix="demo-", dir=machine.home.root))
    (path / "README.md").write_text("A scratch repository for `tilldawn demo`. It can be deleted.\n")
    (path / "flock.txt").touch()
    await git.run(path, "init", "--initial-branch=main")
    config = await (await Repository.discover(git, path)).write_config()
    await git.run(path, "add", "--all", "--force")
    await git.run(path, "commit", "--message=Begin the demo", config=config)
    return path
