"""Finds problems that would make unattended work fail."""

import asyncio
from collections.abc import Iterator

from sqlalchemy import Connection, func, select

from tilldawn.agents import ADAPTERS
from tilldawn.board.cards.validation import CardValidator
from tilldawn.board.scheduling.holds import all_holds
from tilldawn.board.shifts.budgets import budgets
from tilldawn.board.states import CLOSED
from tilldawn.config.agents import missing
from tilldawn.config.reload import Reloader
from tilldawn.core.clock import local_time
from tilldawn.core.fields import Model
from tilldawn.core.principal import Principal, digest
from tilldawn.core.text import counted
from tilldawn.db.tables.board import cards, runs
from tilldawn.doctor.agents import try_agents
from tilldawn.doctor.dry_run import DryRun, dry_run
from tilldawn.doctor.findings import Diagnosis, Finding, ok, problem, warning
from tilldawn.doctor.machine import billing, check_machine
from tilldawn.journal import Journal
from tilldawn.notifications.notifier import Message, channel_name, deliver
from tilldawn.notifications.outbox import ChannelCursor
from tilldawn.protocol.messages import Outcome
from tilldawn.runner.disk import free_mb
from tilldawn.runner.runner import Runner
from tilldawn.usage.prices import has_price

DISK_WARNING_FACTOR = 4
"""Warn when the free space is less than this multiple of `min_free_mb`."""
TEST_MESSAGE = Message("tilldawn: a test", "Alerts and reports will arrive here.", "info")


class DoctorRequest(Model):
    """The optional checks for the doctor to run."""

    notify: bool = False
    """Send a test message to each channel."""
    agents: bool = False
    """Make one tiny request with each agent. It is billed like any other."""
    rehearse: DryRun | None = None


class Doctor:
    """Checks a server's machine, database, settings and notification channels."""

    def __init__(
        self, runner: Runner, journal: Journal, reloader: Reloader, validator: CardValidator
    ) -> None:
        self.runner, self.machine, self.journal = runner, runner.machine, journal
        self._reloader, self._validator = reloader, validator

    async def diagnose(self, principal: Principal, request: DoctorRequest) -> Diagnosis:
        cautions = await self.cautions(principal)
        tried = (
            await dry_run(self.runner, self.journal, self._validator, request.rehearse)
            if request.rehearse
            else []
        )
        tried += await try_agents(self.runner) if request.agents else []
        return Diagnosis.of(
            [*await self._examine(TEST_MESSAGE if request.notify else None), *cautions, *tried]
        )

    async def cautions(self, principal: Principal) -> list[Finding]:
        """The warnings to show before a shift: mistakes that are easy to miss and expensive."""
        principal.require_owner("examine the server's machine")
        await self._validator.reload()
        return await self.journal.read(self._cautions)

    async def _examine(self, message: Message | None) -> list[Finding]:
        """`message` is sent to each channel; without one, their URLs are only read."""
        urls = enumerate(self.machine.settings.notify.urls, 1)
        return [
            *await check_machine(self.machine),
            *await self.journal.read(lambda db: list(self._board(db))),
            self._disk(),
            *await asyncio.gather(*(self._channel(number, url, message) for number, url in urls)),
        ]

    def _cautions(self, db: Connection) -> list[Finding]:
        return [
            *self._unapplied_settings(),
            *billing(self.machine),
            *self._uncountable_budget(db),
            *self._missing_channel(),
        ]

    def _unapplied_settings(self) -> Iterator[Finding]:
        if self._reloader.error:
            yield problem("settings", self._reloader.error)
        if names := self._reloader.needs_restart:
            yield warning(
                "settings", f"Restart the server for the changes to {', '.join(names)}; runs go on meanwhile."
            )

    def _uncountable_budget(self, db: Connection) -> Iterator[Finding]:
        units = {budget.unit for budget in budgets(db, self.journal.clock.now(), self.machine.settings)}
        if units == {"usd"} and (unpriced := sorted(set(self._unpriced(db)))):
            text = f"There is no price for {', '.join(unpriced)}, so a budget in dollars cannot count that. "
            yield warning("budget", f"{text}Limit it with --budget-tokens, or `daily_tokens` in [budget].")

    def _unpriced(self, db: Connection) -> Iterator[str]:
        """The models in use that are not on the price list."""
        machine = self.machine
        named = select(cards.c.agent, cards.c.stored_options["model"].as_string()).where(
            cards.c.state.not_in(CLOSED)
        )
        in_use = {*db.execute(named.distinct()), *((name, None) for name in machine.agents)}
        in_use |= {(project.agent, project.model) for project in machine.settings.projects.values()}
        for name, model in in_use:
            agent = machine.agents.get(name) or missing(name or "")
            program = ADAPTERS[agent.kind or "command"]
            model = model or program.default_model(agent, machine.env | agent.env)
            if program.progress and model and model not in program.model_aliases and not has_price(model):
                yield f"the model {model} of {name}"
        last = select(func.max(runs.c.id)).where(runs.c.tokens > 0).group_by(runs.c.agent)
        for name in db.scalars(select(runs.c.agent).where(runs.c.id.in_(last), runs.c.cost_usd.is_(None))):
            yield f"the model that {name} used last"

    def _missing_channel(self) -> Iterator[Finding]:
        if not self.machine.settings.notify.urls:
            text = "No notification channel is set, so alerts are not sent anywhere. "
            yield warning("notifications", f"{text}Add `urls` under [notify] in {self.machine.home.config}.")

    def _board(self, db: Connection) -> Iterator[Finding]:
        size = counted(db.scalar(select(func.count()).select_from(cards)) or 0, "card")
        version = ".".join(map(str, db.dialect.server_version_info or ()))
        yield ok("database", f"{db.dialect.name} {version}, with {size}")
        for hold in all_holds(db):
            if hold.kind == Outcome.DENIED or hold.until > self.journal.clock.now():
                yield warning(f"agent {hold.agent}", f"It is held: {hold.reason}")

    def _disk(self) -> Finding:
        free, least = free_mb(self.machine.home.work), self.machine.settings.oversight.min_free_mb
        level = problem if free < least else warning if free < DISK_WARNING_FACTOR * least else ok
        return level("disk", f"{free:,} MB are free; starts pause below {least:,} MB.")

    async def _channel(self, number: int, url: str, message: Message | None) -> Finding:
        name = channel_name(number, url)
        if why := await deliver(url, message):
            return problem(name, why)
        if message:
            return ok(name, "A test message was sent.")
        known = await self.journal.read(lambda db: ChannelCursor.get(db, digest(url)))
        if known and known.error:
            return problem(name, f"Its last message failed: {known.error}")
        sent_at = known and known.sent_at
        state = f"Its last message went out at {local_time(sent_at)}" if sent_at else "The URL is valid"
        return ok(name, f"{state}; `tilldawn doctor --notify` sends a test message.")
