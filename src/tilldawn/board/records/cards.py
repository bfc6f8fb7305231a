"""A card, its agent's session and its runs."""

import json
import re
import secrets
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from tilldawn.board.records.breaker import ProbeLimits
from tilldawn.config import Settings
from tilldawn.config.agents import AgentSettings
from tilldawn.core.errors import NotFound
from tilldawn.core.principal import Principal
from tilldawn.db import Record
from tilldawn.db.tables import board as tables
from tilldawn.options.models import RunOptions, parse_run_options
from tilldawn.protocol.jobs import JobKind

OTHER_PREFIX = "tilldawn-"
COMMAND, SANDBOXED_COMMAND = "(command)", "(confined command)"
"""Stored in place of an agent's name. They differ so that a missing sandbox holds only sandboxed cards."""


@dataclass(kw_only=True)
class Card(ProbeLimits, Record):
    """One piece of work, with its options, state and circuit breaker counters."""

    table = tables.cards

    id: int = 0
    project: str
    key: str | None = None
    title: str
    prompt: str
    stored_options: dict[str, Any]
    """Only those that differ from their defaults. Read them through `options`."""
    agent: str = ""
    placement: str = ""
    """Equal for cards that the same runners can take at the same times."""
    confined: bool
    priority: int = 0
    created_at: float = 0
    created_by: str = ""
    author: str | None = None
    """Of its commit, as `NAME <EMAIL>`."""
    added_by_card: int | None = None
    origin: str | None = None
    """The trigger that created it, such as `watch:3`."""
    has_parents: bool = False
    has_attachments: bool = False

    state: str = "draft"
    why: str | None = None
    """Why it is in this state. What a ready card waits for is worked out when read."""
    moved_at: float = 0
    not_before: float | None = None
    run: int | None = None
    """The open run. A paused or cancelled card has one until its processes are dead."""

    tag: str = field(default_factory=lambda: secrets.token_hex(2))
    """Keeps its branch and folder apart from those of another board's card with the same id."""
    repo: str | None = None
    base: str | None = None
    base_commit: str | None = None
    branch: str | None = None
    head: str | None = None
    pending_merge: str | None = None
    """A commit to merge into the branch before the next run."""
    runner: str | None = None
    """The runner that holds its folder."""
    worktree: str | None = None
    git_dir: str | None = None
    has_work: bool = False

    summary: str | None = None
    feedback: str | None = None
    """Why the last run was not enough. The next run is told."""
    follow_ups_sent: int = 0
    follow_ups_answered: int = 0

    starts: int = 0
    failures: int = 0
    trips: int = 0
    resets: int = 0
    revivals: int = 0
    """Since the last follow-up from a person."""
    idle_revivals: int = 0
    transients: int = 0
    losses: int = 0
    streak: int = 0
    """Failures since it last finished."""
    cause: str | None = None
    error: str | None = None
    probation: str | None = None
    """The cause that it was reset for, until it finishes or trips again."""
    follows_probe: bool = False
    """Tripped, and reset while another card probes its cause."""
    edited: bool = False
    """What is run has changed since it last failed."""
    suspect_run: int | None = None
    """A run that ended in an unknown API error, which may be the account's fault and is not yet counted."""
    check_cause: str | None = None
    """The fingerprint of its check's latest failure, until the check passes."""
    check_repeated: bool = False
    """The check had failed in the same way just before."""
    check_only: bool = False
    """Its check was edited after failing, so its next run only checks."""
    released_from: int | None = None
    """The shift whose budget does not apply to it."""
    default_commands: list[str] = field(default_factory=list)
    """Which of its commands came from the project's defaults. Those run at the top, and not in its `dir`."""
    untrusted_commands: list[str] = field(default_factory=list)
    """The texts of the commands that came from tilldawn.toml or a plan. Those are always sandboxed."""
    plan: int | None = None
    """The plan that it belongs to, which has the id of its planner's card."""
    blocked_hosts: list[str] = field(default_factory=list)

    @classmethod
    def find(cls, db: Connection, principal: Principal, card_id: int) -> "Card":
        card = cls.get(db, card_id)
        if card is None or not principal.sees(card.project):
            raise NotFound("unknown_card", f"There is no card {card_id}. `tilldawn ls` lists the cards.")
        return card

    @property
    def options(self) -> RunOptions:
        parsed: tuple[object, RunOptions] | None = vars(self).get("_parsed")
        if parsed is None or parsed[0] is not self.stored_options:
            parsed = vars(self)["_parsed"] = (
                self.stored_options,
                parse_run_options(json.dumps(self.stored_options)),
            )
        return parsed[1]

    @property
    def needs_agent(self) -> bool:
        """Whether its next run starts the agent, and does not only check."""
        return not self.check_only or self.follow_ups_sent > self.follow_ups_answered

    @property
    def is_from_stranger(self) -> bool:
        """Whether text from outside the team started it. Every trigger but a schedule brings such text."""
        return self.origin is not None and not self.origin.startswith("schedule:")

    @property
    def may_spend(self) -> bool:
        return bool(self.options.agent or self.options.reviewer)

    @property
    def needs_shift(self) -> bool:
        return (self.options.keep_going or self.options.shift_only) and not self.is_planner

    @property
    def is_planner(self) -> bool:
        return self.plan == self.id

    @property
    def sandboxed_commands(self) -> dict[str, str]:
        """The `untrusted_commands` that it still has, by their options' names."""
        options = self.stored_options.items()
        return {name: text for name, text in options if name != "run" and text in self.untrusted_commands}

    @property
    def folder(self) -> str:
        return f"{self.id}-{self.tag}"

    @property
    def can_move(self) -> bool:
        """Its folder holds no work that another runner could not get."""
        return bool(self.repo) or not self.has_work

    def passes_check(self, db: Connection) -> bool | None:
        """Of its work as it stands; None if that has not been checked."""
        last = Run.latest(db, self, tables.runs.c.changed | tables.runs.c.passed.is_not(None))
        # The head also moves between runs' work: by a merge, or by what a lost run left.
        return last.passed if last and last.head == self.head else None

    def runs_sandboxed(self, settings: Settings) -> bool:
        return self.confined and settings.agents.get(self.agent, AgentSettings()).sandbox

    def subfolder_of(self, command: str) -> str | None:
        """Where its "setup", "check", "score" or "run" starts."""
        return None if command in self.default_commands else self.options.dir

    @property
    def branch_prefix(self) -> str:
        """Git cannot have both a branch `tilldawn` and branches under `tilldawn/`."""
        return OTHER_PREFIX if (self.branch or "").startswith(OTHER_PREFIX) else "tilldawn/"

    def name_branch(self) -> None:
        slug = "-".join(re.findall(r"[a-z0-9]+", self.title.lower())[:6])[:40].rstrip("-")
        self.branch = self.branch_prefix + "-".join(filter(None, (str(self.id), slug, self.tag)))

    def save(self, db: Connection) -> None:
        self.agent = self.options.agent or (SANDBOXED_COMMAND if self.confined else COMMAND)
        needs = self.agent, self.options.model, self.options.on, self.needs_shift, sorted(self.stored_options)
        history = self.runner, self.can_move, self.has_work, self.released_from, bool(self.suspect_run)
        self.placement = json.dumps(
            [*needs, bool(self.repo), *history, self.needs_agent, *self.options.fallback]
        )
        super().save(db)


@dataclass(kw_only=True)
class Session(Record):
    """The agent's session that a card's next run continues, and what it has used so far."""

    table = tables.sessions

    card: int
    session: str
    tokens: int = 0
    cost_usd: float = 0
    agent: str | None = None
    """None stands for the card's own agent."""


@dataclass(kw_only=True)
class Run(Record):
    """The stored state of a job: a card's run, unless `kind` says otherwise."""

    table = tables.jobs

    id: int = 0
    kind: str = JobKind.RUN
    card: int
    project: str
    agent: str
    runner: str
    started_at: float
    agent_started_at: float | None = None
    ended_at: float | None = None
    seconds: float = 0
    """Time at work, without time asleep or waiting for the server."""
    working: bool = False
    """Its agent has completed a tool call, or its plain command has run for a while."""
    outcome: str | None = None
    exit_code: int | None = None
    error: str | None = None
    failure: bool = False
    """It counted toward the breaker."""
    cause: str | None = None
    changed: bool = False
    passed: bool | None = None
    head: str | None = None
    tokens: int | None = None
    cost_usd: float | None = None
    is_estimate: bool = False
    model: str | None = None
    """As the card named it."""
    follow_ups_given: int = 0
    urgent_follow_ups: int = 0
    """Its agent is interrupted until it has been given this many."""
    stop: str | None = None
    """Why it was asked to stop: `person`, `server`, `budget` or `shift`."""
    token_digest: str | None = None
    reviewer_digest: str | None = None
    verdict: dict[str, Any] | None = None
    """What its reviewer gave to `verdict`."""
    declared: str | None = None
    """The summary that its agent gave to `finish`."""
    no_change: bool = False
    """Its agent told `finish` that the task needs no change."""
    question: str | None = None

    @classmethod
    def latest(cls, db: Connection, card: Card, *where: ColumnElement[bool]) -> "Run | None":
        query = select(tables.runs).where(tables.runs.c.card == card.id, *where)
        return next(iter(cls.fetch(db, query.order_by(tables.runs.c.id.desc()).limit(1))), None)
