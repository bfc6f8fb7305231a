"""Looks for what would spoil a night, before it begins."""

import asyncio
import re
import shutil
from collections.abc import Iterator
from typing import Literal, Self

from sqlalchemy import Connection, func, select

from tilldawn.agents import PROGRAMS
from tilldawn.board.budgets import budgets
from tilldawn.board.holds import all_holds
from tilldawn.clock import local_time
from tilldawn.db.tables.board import cards
from tilldawn.fields import Model
from tilldawn.git.process import GitError
from tilldawn.journal import Journal
from tilldawn.messages import Outcome
from tilldawn.oversight.courier import Message, channel_name, deliver
from tilldawn.oversight.outbox import Channel
from tilldawn.oversight.telling import counted
from tilldawn.oversight.vitals import free_mb
from tilldawn.runner.machine import Machine
from tilldawn.scope import digest

OLDEST_GIT = (2, 31)
ROOMY = 4
"""Times the space at which starts pause."""
TEST_MESSAGE = Message("tilldawn: a test", "Alerts and reports will arrive here.", "info")

_API_KEYS = {
    "claude": {"ANTHROPIC_API_KEY": "will", "ANTHROPIC_AUTH_TOKEN": "will"},
    "codex": {"CODEX_API_KEY": "will", "OPENAI_API_KEY": "may"},
}


class Finding(Model):
    name: str
    level: Literal["ok", "warning", "problem"]
    detail: str


class Diagnosis(Model):
    ok: bool
    """No finding is a problem."""
    findings: list[Finding]

    @classmethod
    def of(cls, findings: list[Finding]) -> Self:
        return cls(ok=all(finding.level != "problem" for finding in findings), findings=findings)


def ok(name: str, detail: str) -> Finding:
    return Finding(name=name, level="ok", detail=detail)


def warning(name: str, detail: str) -> Finding:
    return Finding(name=name, level="warning", detail=detail)


def problem(name: str, detail: str) -> Finding:
    return Finding(name=name, level="problem", detail=detail)


class Doctor:
    def __init__(self, machine: Machine, journal: Journal) -> None:
        self.machine, self.journal = machine, journal
        self._config_at_start = self._config()

    async def examine(self, message: Message | None) -> list[Finding]:
        """`message` is sent to each channel; without one, their URLs are only read."""
        urls = enumerate(self.machine.settings.notify.urls, 1)
        return [
            await self._git(),
            *self._agents(),
            await self._sandbox(),
            *await self.journal.read(lambda db: list(self._board(db))),
            self._disk(),
            *await asyncio.gather(*(self._channel(number, url, message) for number, url in urls)),
            *await self.journal.read(self.cautions),
        ]

    def cautions(self, db: Connection) -> list[Finding]:
        """What is easily missed, and costs dearly by the morning."""
        return [*self._unread_settings(), *self._billing(), *self._blind_budget(db), *self._silence()]

    def _config(self) -> bytes:
        path = self.machine.home.config
        return path.read_bytes() if path.exists() else b""

    def _unread_settings(self) -> Iterator[Finding]:
        if self._config() != self._config_at_start:
            said = f"{self.machine.home.config} has changed since the server started. "
            yield warning("settings", f"{said}Restart the server to use it; runs go on meanwhile.")

    def _billing(self) -> Iterator[Finding]:
        for name, agent in self.machine.agents.items():
            env = self.machine.env | agent.env
            for key, surely in _API_KEYS.get(agent.kind or "", {}).items():
                if env.get(key):
                    said = f"{key} is set, so runs of {name} {surely} be billed to that API key in place of "
                    said += "a subscription. To use a subscription, unset it and restart the server."
                    yield warning("billing", said)

    def _blind_budget(self, db: Connection) -> Iterator[Finding]:
        units = {budget.unit for budget in budgets(db, self.journal.clock.now(), self.machine.settings)}
        unseen = [
            name
            for name, agent in self.machine.agents.items()
            if PROGRAMS[agent.kind or "command"].hides_cost
        ]
        if units == {"usd"} and unseen:
            said = f"A budget in dollars does not count the runs of {', '.join(unseen)}, which name no cost. "
            yield warning("budget", f"{said}Bound them with --budget-tokens, or `daily_tokens` in [budget].")

    def _silence(self) -> Iterator[Finding]:
        if not self.machine.settings.notify.urls:
            said = "No notification channel is set, so nobody hears of trouble. "
            yield warning("notifications", f"{said}Add `urls` under [notify] in {self.machine.home.config}.")

    async def _git(self) -> Finding:
        try:
            said = (await self.machine.git.run(self.machine.home.root, "version")).text
        except GitError as error:
            return problem("git", f"{error}. Install git.")
        if tuple(map(int, re.findall(r"\d+", said)[:2])) < OLDEST_GIT:
            return problem("git", f"{said} is too old; install {'.'.join(map(str, OLDEST_GIT))} or newer.")
        return ok("git", said)

    def _agents(self) -> Iterator[Finding]:
        if not self.machine.agents:
            said = "None was found, so only --run cards work here. Put claude or codex on the PATH."
            yield warning("agents", said)
        for name, agent in self.machine.agents.items():
            if found := shutil.which(agent.program or name, path=(self.machine.env | agent.env).get("PATH")):
                yield ok(f"agent {name}", found + ("" if agent.sandbox else ", not confined"))
            else:
                way_on = f"Install it, or set `program` under [agents.{name}]."
                yield problem(f"agent {name}", f"The program {agent.program!r} was not found. {way_on}")

    async def _sandbox(self) -> Finding:
        confined = [agent for agent in self.machine.agents.values() if agent.sandbox]
        needs = sorted({need for agent in confined for need in PROGRAMS[agent.kind or ""].sandbox_needs})
        if why := await self.machine.why_no_sandbox(tuple(needs), self.machine.env.get("PATH")):
            return (problem if confined else warning)("sandbox", why)
        return ok("sandbox", "A confined command ran.")

    def _board(self, db: Connection) -> Iterator[Finding]:
        size = counted(db.scalar(select(func.count()).select_from(cards)) or 0, "card")
        version = ".".join(map(str, db.dialect.server_version_info or ()))
        yield ok("database", f"{db.dialect.name} {version}, with {size}")
        for hold in all_holds(db):
            if hold.kind == Outcome.DENIED or hold.until > self.journal.clock.now():
                yield warning(f"agent {hold.agent}", f"It is held: {hold.reason}")

    def _disk(self) -> Finding:
        free, least = free_mb(self.machine.home.work), self.machine.settings.oversight.min_free_mb
        level = problem if free < least else warning if free < ROOMY * least else ok
        return level("disk", f"{free:,} MB are free; starts pause below {least:,} MB.")

    async def _channel(self, number: int, url: str, message: Message | None) -> Finding:
        name = channel_name(number, url)
        if why := await deliver(url, message):
            return problem(name, why)
        if message:
            return ok(name, "A test message was sent.")
        known = await self.journal.read(lambda db: Channel.get(db, digest(url)))
        if known and known.error:
            return problem(name, f"Its last message failed: {known.error}")
        sent_at = known and known.sent_at
        state = f"Its last message went out at {local_time(sent_at)}" if sent_at else "The URL is valid"
        return ok(name, f"{state}; `tilldawn doctor --notify` sends a test message.")
