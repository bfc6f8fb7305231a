"""Looking at a URL: fetch it, have it parsed, and work out what follows. Nothing is written here."""

import asyncio
import hashlib
import importlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sqlalchemy import Connection, bindparam, select

from tilldawn.board.intake import Intake
from tilldawn.board.sponsors import is_revoked
from tilldawn.config.watches import WatchesSettings
from tilldawn.db.tables.watches import baselines
from tilldawn.errors import Invalid, Refusal
from tilldawn.journal import Journal
from tilldawn.options import NewCard
from tilldawn.scope import Scope
from tilldawn.watches import lifecycle, rules
from tilldawn.watches.content import Lens, Preview
from tilldawn.watches.failure import Failure, Reason
from tilldawn.watches.options import NewWatch, Target
from tilldawn.watches.parsers import Parsers
from tilldawn.watches.polls import Look
from tilldawn.watches.records import PollStatus, Watch

if TYPE_CHECKING:
    from tilldawn.watches.fetch import Fetcher

log = logging.getLogger(__name__)

LONGEST_PREVIEW_GAP = 5.0
PREVIEWS_AT_ONCE = 8
_BASELINE = select(baselines.c.document).where(baselines.c.watch == bindparam("watch"))


class Scout:
    def __init__(self, journal: Journal, intake: Intake, settings: WatchesSettings) -> None:
        self._journal, self._intake, self._settings = journal, intake, settings
        self._parsers = Parsers(settings.parse_budget)
        self._fetcher: Fetcher | None = None
        self._previews = asyncio.Semaphore(PREVIEWS_AT_ONCE)

    async def close(self) -> None:
        await self._parsers.close()
        if self._fetcher:
            await self._fetcher.close()

    async def fetcher(self) -> "Fetcher":
        """A server without watches never pays for importing aiohttp, and no request waits for it."""
        if self._fetcher is None:
            fetch = await asyncio.to_thread(importlib.import_module, "tilldawn.watches.fetch")
            self._fetcher = self._fetcher or fetch.Fetcher(self._settings, self._journal.clock)
        return self._fetcher

    async def draft(self, scope: Scope, requests: Sequence[NewWatch]) -> list[Watch]:
        """Refuses now what would otherwise fail at the first change, which may be weeks away."""
        hosts = await self._vet(requests)
        wanted = [
            each.card.model_copy(update={"project": each.project or each.card.project}) for each in requests
        ]
        prepared = await self._intake.prepare(scope, wanted)
        return [
            lifecycle.drafted(asked, made.card.project, host, limited=not scope.is_owner)
            for asked, made, host in zip(requests, prepared, hosts, strict=True)
        ]

    async def preview(self, target: Target) -> Preview:
        """Fetches twice, as a watch would, and keeps nothing."""
        await self._vet([target])
        fetcher = await self.fetcher()
        async with self._previews:
            first = await fetcher.fetch(target)
            await asyncio.sleep(min(self._settings.host_gap, LONGEST_PREVIEW_GAP))
            second = await fetcher.fetch(target)
            assert first and second, "only a conditional request gets no body"
            return await self._parsers.preview(first.body, second.body, target.lens)

    async def look(self, watch: Watch) -> Look:
        """Whatever goes wrong is this watch's failed poll, and touches no other."""
        try:
            return await self._look(watch)
        except Failure as failure:
            return Look(watch, PollStatus.FAILED, failure=failure)
        except Refusal as refusal:
            return unreported(watch, refusal)
        except Exception as error:
            log.exception("The poll of watch %d failed", watch.id)
            said = f"The poll failed with {type(error).__name__}. The server's log says more."
            return Look(watch, PollStatus.FAILED, failure=Failure(Reason.UNKNOWN, said))

    async def _look(self, watch: Watch) -> Look:
        clock, fetcher = self._journal.clock, await self.fetcher()
        if watch.token_digest:
            await self._journal.read(lambda db: _require_rights(db, watch))
        answer = await fetcher.fetch(watch, rules.trusted_validators(watch, clock.now()))
        if answer is None:
            return Look(watch, PollStatus.UNCHANGED)
        digest = hashlib.sha256(answer.body.data).hexdigest()
        accepted = digest, answer.validators
        if digest == watch.digest:
            return Look(watch, PollStatus.UNCHANGED, accepted)

        baseline = None
        if watch.digest:
            baseline = await self._journal.read(lambda db: db.scalar(_BASELINE, {"watch": watch.id}))
        reading = await self._parsers.read(answer.body, watch.lens, baseline)
        if not (change := reading.change):
            return Look(
                watch, PollStatus.UNCHANGED if baseline else PollStatus.BASELINE, accepted, reading.baseline
            )
        if not change.wanted:
            return Look(watch, PollStatus.UNMATCHED, accepted, reading.baseline, change)
        # The claim keeps other polls out, so the limits can only loosen before this one commits.
        if delay := rules.delay(watch, self._settings, clock.now()):
            return Look(watch, delay.status, change=change, delay=delay)
        [card] = await self._intake.prepare(watch.scope, [NewCard.model_validate(watch.card)])
        return Look(watch, PollStatus.CHANGED, accepted, reading.baseline, change, card=card)

    async def _vet(self, targets: Sequence[Target]) -> list[str]:
        """Returns their hosts."""
        fetcher = await self.fetcher()
        with _as_refusal():
            hosts = [fetcher.vetted_host(target.url) for target in targets]
            for lens in {target.lens for target in targets} - {Lens()}:
                if flaw := await self._parsers.flaw(lens):
                    raise Invalid("bad_expression", flaw)
        return hosts


def unreported(watch: Watch, refusal: Refusal) -> Look:
    """The baseline stays, so the change is reported once the cause is mended."""
    said = f"The change could not be made into a card: {refusal.detail}"
    return Look(watch, PollStatus.FAILED, failure=Failure(Reason.UNKNOWN, said))


def _require_rights(db: Connection, watch: Watch) -> None:
    if is_revoked(db, watch.token_digest):
        said = "The token that made or last edited it is revoked. Edit it to take it over, or end it."
        raise Failure(Reason.UNKNOWN, said)


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise Invalid(failure.reason, failure.detail) from None
