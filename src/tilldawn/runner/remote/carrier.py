"""A run far from its server: commits come before it, and its own and its log go back before its ending."""

import asyncio
import time
from contextlib import suppress

from tilldawn.agents.program import words
from tilldawn.errors import Refusal, is_disk_full
from tilldawn.git.process import GitError
from tilldawn.messages import Ended, Outcome, Source, Stop
from tilldawn.runner.execution import Execution
from tilldawn.runner.remote import wire
from tilldawn.runner.remote.lease import LAPSED, Lease
from tilldawn.runner.remote.mirror import Mirrors
from tilldawn.runner.remote.uplink import Uplink
from tilldawn.runner.spool import with_log_copied

LOOK_EVERY = 0.25
CHECKPOINT_EVERY = 3.0
_FAILURES = (Refusal, GitError, OSError)


class Carrier:
    def __init__(self, uplink: Uplink, mirrors: Mirrors, lease: Lease) -> None:
        self._uplink, self._mirrors, self._lease = uplink, mirrors, lease

    async def carry_out(self, execution: Execution) -> Ended:
        return await with_log_copied(execution, self._under_lease(execution), self._store)

    async def _store(self, run: int, since: int, until: int, data: bytes) -> int:
        return int(await self._uplink.ask("log", wire.LogPart(run=run, since=since, until=until), data))

    async def _under_lease(self, execution: Execution) -> Ended:
        order = execution.order
        if not (execution.site.confined or order.may_run_free):
            said = (
                f"The agent {order.recipe.agent} has `sandbox = false` on this runner but not on the server, "
                f"which shows the card as confined. Set the same under [agents.{order.recipe.agent}] on both."
            )
            return Ended(run=order.run, at=time.time(), outcome=Outcome.FATAL, error=said)
        mark = execution.site.files / LAPSED

        async def fence() -> None:
            while not mark.exists() and not self._lease.has_lapsed():
                await asyncio.sleep(LOOK_EVERY)
            execution.stop(Stop(run=order.run))
            mark.touch()

        async with asyncio.TaskGroup() as tasks:
            fencing = tasks.create_task(fence())
            await asyncio.sleep(0)  # so that no command starts after a lapse
            source = order.source
            ended = await (self._with_commits(execution, source) if source else execution.carry_out())
            fencing.cancel()
        if ended.outcome is Outcome.STOPPED and mark.exists():
            # Told sooner, the server would fill the slot again, and each new run would be lost at once.
            await self._uplink.renewed()
            how = "its runner heard from no server until its lease ended, and stopped it"
            return ended.model_copy(update={"outcome": Outcome.LOST, "ending": how})
        return ended

    async def _with_commits(self, execution: Execution, source: Source) -> Ended:
        order, site = execution.order, execution.site
        if not site.recall("fetched") and (early := await self._fetch(execution, source)):
            return early
        async with asyncio.TaskGroup() as tasks:
            checkpoints = tasks.create_task(self._checkpoints(execution, source))
            ended = await execution.carry_out()
            checkpoints.cancel()
        try:
            if ended.head:
                await self._hand_in(execution, source)
        except _FAILURES as error:
            said = words(f"The commits of run {order.run} stay in {ended.worktree} on its runner: {error}")
            return ended.model_copy(update={"outcome": _outcome(error), "error": said, "scores": []})
        return ended

    async def _fetch(self, execution: Execution, source: Source) -> Ended | None:
        """Returns the run's ending, if it has one already."""
        order, site = execution.order, execution.site
        fetching = asyncio.create_task(self._mirrors.fetch(order, source))
        try:
            while not fetching.done():
                if site.refusing:
                    return Ended(run=order.run, at=time.time(), outcome=Outcome.STOPPED)
                await asyncio.wait([fetching], timeout=LOOK_EVERY)
            fetching.result()
            site.note("fetched", True)
        except _FAILURES as error:
            said = words(f"The repository could not be brought to the runner: {error}")
            return Ended(run=order.run, at=time.time(), outcome=_outcome(error), error=said)
        finally:
            fetching.cancel()
        return None

    async def _checkpoints(self, execution: Execution, source: Source) -> None:
        """Hands in what is committed on the way, for another runner to go on from if this one is lost."""
        sent = None
        while True:
            await asyncio.sleep(CHECKPOINT_EVERY)
            # Whatever fails here is tried again, and reported, when the run ends.
            with suppress(*_FAILURES):
                before = execution.site.recall("before")
                if before and (tip := await self._tip(source)) not in (before[0], sent):
                    sent = tip
                    await self._mirrors.hand_in(execution.order, source, tip)

    async def _hand_in(self, execution: Execution, source: Source) -> None:
        """Waits for a person who is in the way, or for room on the server, so that no work is redone."""
        told = None
        while True:
            try:
                return await self._mirrors.hand_in(execution.order, source, await self._tip(source))
            except Refusal as refusal:
                if execution.site.refusing or not (refusal.code == "branch_in_use" or is_disk_full(refusal)):
                    raise
                if refusal.detail != told:
                    told = refusal.detail
                    execution.site.say(f"waiting to hand in the commits: {told}")
            await asyncio.sleep(CHECKPOINT_EVERY)

    async def _tip(self, source: Source) -> str:
        if tip := await self._mirrors.repository(source.repo).resolve(f"refs/heads/{source.branch}"):
            return tip
        raise GitError(f"The branch {source.branch} is gone.")


def _outcome(error: Exception) -> Outcome:
    may_pass = is_disk_full(error) or (isinstance(error, Refusal) and error.code == "fetch_failed")
    return Outcome.TRANSIENT if may_pass else Outcome.ERROR
