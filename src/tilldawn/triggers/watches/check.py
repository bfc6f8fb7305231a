"""Fetches a watched URL, compares it with the baseline and decides the outcome. Nothing is written here."""

import asyncio
import hashlib
import importlib
import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tilldawn.board.cards.validation import CardValidator
from tilldawn.config.watches import WatchesSettings
from tilldawn.core.errors import Conflict, Invalid, UserError
from tilldawn.core.principal import Principal
from tilldawn.journal import Journal
from tilldawn.triggers.watches import baselines, lifecycle, rules
from tilldawn.triggers.watches.failure import KindChanged, PollFailure, Reason
from tilldawn.triggers.watches.options import NewWatch, Target, WatchEdit
from tilldawn.triggers.watches.parsing.content import Preview
from tilldawn.triggers.watches.parsing.pool import ParserPool
from tilldawn.triggers.watches.polls import PollResult
from tilldawn.triggers.watches.records import PollStatus, Watch

if TYPE_CHECKING:
    from tilldawn.triggers.watches.fetching.fetch import HttpFetcher

log = logging.getLogger(__name__)

MAX_PREVIEW_GAP = 5.0
MAX_PREVIEWS = 8


class WatchChecker:
    """Performs polls and previews, and validates new or edited watches."""

    def __init__(self, journal: Journal, validator: CardValidator, settings: WatchesSettings) -> None:
        self._journal, self._validator, self._settings = journal, validator, settings
        self._parsers = ParserPool(settings.parse_budget)
        self._fetcher: HttpFetcher | None = None
        self._previews = asyncio.Semaphore(MAX_PREVIEWS)

    async def close(self) -> None:
        await self._parsers.close()
        if self._fetcher:
            await self._fetcher.close()

    async def fetcher(self) -> "HttpFetcher":
        """Imports aiohttp on first use and in a thread, because the import is slow."""
        if self._fetcher is None:
            fetch = await asyncio.to_thread(
                importlib.import_module, "tilldawn.triggers.watches.fetching.fetch"
            )
            self._fetcher = self._fetcher or fetch.HttpFetcher(self._settings, self._journal.clock)
        return self._fetcher

    async def draft(self, principal: Principal, requests: Sequence[NewWatch]) -> list[Watch]:
        """Builds the watches, and rejects what would fail at the first change, which may be weeks away."""
        hosts = await self._validate_targets(requests)
        wanted = [
            each.card.model_copy(update={"project": each.project or each.card.project}) for each in requests
        ]
        cards = await self._validator.prepare(principal, wanted)
        limited = not principal.is_owner
        return [
            lifecycle.build(request, validated.card.project, host, limited=limited).with_warnings(
                validated.warnings
            )
            for request, validated, host in zip(requests, cards, hosts, strict=True)
        ]

    async def draft_edit(self, principal: Principal, watch: Watch, edit: WatchEdit) -> Watch:
        """Builds the watch as the edit would leave it."""
        request = lifecycle.with_changes(watch, edit)
        if principal.is_owner and request.card.model_dump(exclude_unset=True) == watch.template:
            # A card that can no longer be made, as when its repository has moved, blocks no other edit.
            [host] = await self._validate_targets([request])
            draft = lifecycle.build(request, watch.project, host, limited=watch.limited)
        else:
            [draft] = await self.draft(watch.rights_for_edit(principal), [request])
        if "headers" not in edit.changes:
            lifecycle.require_headers_for_new_url(principal, watch, draft)
        return draft

    async def preview(self, target: Target | Watch) -> tuple[Preview, float]:
        """Fetches twice, as a watch would, and keeps nothing. Also returns the seconds between the two."""
        await self._validate_targets([target])
        fetcher = await self.fetcher()
        async with self._previews:
            began = time.monotonic()
            first = await fetcher.fetch(target)
            await asyncio.sleep(min(self._settings.host_gap, MAX_PREVIEW_GAP))
            apart = time.monotonic() - began
            second = await fetcher.fetch(target)
            assert first and second, "only a conditional request gets no body"
            return await self._parsers.preview(first.body, second.body, target.selector), apart

    async def poll(self, watch: Watch) -> PollResult:
        """Any error becomes a failed poll of this watch, and affects no other."""
        try:
            return await self._poll(watch)
        except KindChanged as changed:
            detail = (
                f"{changed.detail} If that is intended, run `tilldawn watch edit {watch.id} --new-baseline`."
            )
            return PollResult(watch, PollStatus.FAILED, failure=PollFailure(changed.reason, detail))
        except PollFailure as failure:
            return PollResult(watch, PollStatus.FAILED, failure=failure)
        except UserError as error:
            return card_failure(watch, error)
        except Exception as error:
            log.exception("The poll of watch %d failed", watch.id)
            detail = f"The poll failed with {type(error).__name__}. The server's log says more."
            return PollResult(watch, PollStatus.FAILED, failure=PollFailure(Reason.UNKNOWN, detail))

    async def _poll(self, watch: Watch) -> PollResult:
        clock, fetcher = self._journal.clock, await self.fetcher()
        if watch.token_digest:
            try:
                await self._journal.read(watch.require_valid_token)
            except Conflict as revoked:
                raise PollFailure(Reason.UNKNOWN, revoked.detail) from None
        page = await fetcher.fetch(watch, rules.trusted_validators(watch, clock.now()))
        if page is None:
            return PollResult(watch, PollStatus.UNCHANGED)
        digest = hashlib.sha256(page.body.data).hexdigest()
        accepted = digest, page.validators
        if digest == watch.digest:
            return PollResult(watch, PollStatus.UNCHANGED, accepted)

        baseline = None
        if watch.polled_at is not None:
            baseline = await self._journal.read(lambda db: baselines.load(db, watch))
        comparison = await self._parsers.read(page.body, watch.selector, baseline)
        if not (change := comparison.change):
            status = PollStatus.UNCHANGED if watch.digest else PollStatus.BASELINE
            return PollResult(watch, status, accepted, comparison.baseline)
        if change.is_collapse and watch.status != PollStatus.UNCONFIRMED:
            return PollResult(watch, PollStatus.UNCONFIRMED, change=change)
        if not change.wanted:
            return PollResult(watch, PollStatus.UNMATCHED, accepted, comparison.baseline, change)
        # The claim keeps other polls out, so the limits can only loosen before this one commits.
        if delay := watch.delay(self._settings, clock.now()):
            status = PollStatus.CAPPED if delay.is_capped else PollStatus.COOLDOWN
            return PollResult(watch, status, change=change, delay=delay)
        card = await watch.validate_card(self._validator)
        return PollResult(watch, PollStatus.CHANGED, accepted, comparison.baseline, change, card=card)

    async def _validate_targets(self, targets: Sequence[Target | Watch]) -> list[str]:
        """Returns their hosts."""
        fetcher = await self.fetcher()
        try:
            hosts = [fetcher.checked_host(target.url) for target in targets]
        except PollFailure as failure:
            raise Invalid(failure.reason, failure.detail) from None
        for selector in {target.selector for target in targets}:
            await self._parsers.require_valid(selector)
        return hosts


def card_failure(watch: Watch, error: UserError) -> PollResult:
    """The baseline stays, so the change is reported once the cause is fixed."""
    detail = f"The change could not be made into a card: {watch.explain(error)}"
    return PollResult(watch, PollStatus.FAILED, failure=PollFailure(Reason.UNKNOWN, detail))
