"""Runs a job on a remote runner. Its commits and log reach the server before its result does."""

import asyncio
import logging
import time
from contextlib import suppress

from tilldawn.core.clock import backoff
from tilldawn.core.errors import UserError, is_disk_full
from tilldawn.core.text import tail
from tilldawn.git.process import GitError
from tilldawn.protocol.jobs import Source
from tilldawn.protocol.messages import Ended, Outcome, Stop
from tilldawn.runner.executor import Executor
from tilldawn.runner.remote import filters, wire
from tilldawn.runner.remote.lease import EXPIRED_MARKER, Lease
from tilldawn.runner.remote.mirror import Mirrors
from tilldawn.runner.remote.server_connection import ServerConnection
from tilldawn.runner.steps.commit import BEFORE, CommitResult
from tilldawn.runner.steps.score import ScoreResult
from tilldawn.runner.transport import Transport

log = logging.getLogger(__name__)

POLL_EVERY = 0.25
CHECKPOINT_EVERY = 3.0
MAX_CHECKPOINT_GAP = 60.0
_FAILURES = (UserError, GitError, OSError)


class RemoteTransport(Transport):
    """Fetches a job's commits before it, enforces its lease, and uploads its commits after it."""

    def __init__(self, connection: ServerConnection, mirrors: Mirrors, lease: Lease) -> None:
        super().__init__(self._upload)
        self._connection, self._mirrors, self._lease = connection, mirrors, lease

    async def _run(self, executor: Executor) -> Ended:
        job = executor.job
        log.info("Started %s %d of card %d", job.purpose, job.run, job.card)
        ended = await self._under_lease(executor)
        log.info("Ended %s %d: %s", job.purpose, job.run, ended.outcome)
        return ended

    async def _upload(self, run: int, since: int, until: int, data: bytes) -> int:
        return int(await self._connection.ask("log", wire.LogChunk(run=run, since=since, until=until), data))

    async def _under_lease(self, executor: Executor) -> Ended:
        job = executor.job
        if not (executor.context.is_sandboxed or job.sandbox.may_be_off):
            message = (
                f"The agent {job.options.agent} has `sandbox = false` on this runner but not on the server, "
                f"which shows the card as sandboxed. Set the same under [agents.{job.options.agent}] on both."
            )
            return Ended(run=job.run, at=time.time(), outcome=Outcome.FATAL, error=message)
        marker = executor.context.files / EXPIRED_MARKER

        async def stop_on_expiry() -> None:
            while not marker.exists() and not self._lease.has_expired():
                await asyncio.sleep(POLL_EVERY)
            executor.stop(Stop(run=job.run))
            marker.touch()

        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(stop_on_expiry())
            await asyncio.sleep(0)  # so that no command starts on an expired lease
            source = job.workspace.source
            ended = await (self._with_commits(executor, source) if source else executor.run())
            watching.cancel()
        if ended.outcome is Outcome.STOPPED and marker.exists():
            # Reported sooner, the server would refill the slot, and each new run would be lost at once.
            await self._connection.wait_until_renewed()
            how = "its runner heard from no server until its lease ended, and stopped it"
            return ended.model_copy(update={"outcome": Outcome.LOST, "ending": how})
        return ended

    async def _with_commits(self, executor: Executor, source: Source) -> Ended:
        job = executor.job
        early = None if executor.context.recall("fetched") else await self._fetch(executor, source)
        if job.workspace.is_disposable:
            ended = early or await executor.run()
            # A ref that stays behind must not change the job's result.
            with suppress(*_FAILURES):
                await self._mirrors.delete_refs(
                    source.repo, job.workspace.folder, f"refs/heads/{source.branch}"
                )
            return ended
        if early:
            return early
        async with asyncio.TaskGroup() as tasks:
            checkpoints = tasks.create_task(self._checkpoints(executor, source))
            ended = await executor.run()
            checkpoints.cancel()
        try:
            if ended.last(CommitResult).head:
                await self._upload_commits(executor, source)
        except _FAILURES as error:
            message = tail(f"The commits of run {job.run} stay in {ended.worktree} on its runner: {error}")
            unscored = [result for result in ended.results if not isinstance(result, ScoreResult)]
            return ended.model_copy(
                update={"outcome": _outcome(error), "error": message, "results": unscored}
            )
        return ended

    async def _fetch(self, executor: Executor, source: Source) -> Ended | None:
        """Returns the job's result if the fetch failed or was stopped, and None otherwise."""
        job, context = executor.job, executor.context
        fetching = asyncio.create_task(self._mirrors.fetch(job, source))
        try:
            while not fetching.done():
                if context.is_stopping:
                    return Ended(run=job.run, at=time.time(), outcome=Outcome.STOPPED)
                await asyncio.wait([fetching], timeout=POLL_EVERY)
            fetching.result()
            context.note("fetched", True)
        except _FAILURES as error:
            message = tail(f"The repository could not be copied to the runner: {error}")
            return Ended(run=job.run, at=time.time(), outcome=_outcome(error), error=message)
        finally:
            fetching.cancel()
        return None

    async def _checkpoints(self, executor: Executor, source: Source) -> None:
        """Uploads commits during the run, so that another runner can continue if this one is lost."""
        sent, failures = None, 0
        while True:
            await asyncio.sleep(backoff(failures + 1, CHECKPOINT_EVERY, MAX_CHECKPOINT_GAP))
            try:
                before = executor.context.recall(BEFORE)
                if before and (tip := await self._tip(source)) not in (before[0], sent):
                    await self._mirrors.upload_commits(executor.job, source, tip)
                    sent = tip
                failures = 0
            except _FAILURES as error:
                failures += 1
                log.warning("The commits of run %d are not on the server yet: %s", executor.job.run, error)

    async def _upload_commits(self, executor: Executor, source: Source) -> None:
        """Retries while the branch is in use or the server's disk is full, so that no work is redone."""
        last_error = None
        while True:
            try:
                return await self._mirrors.upload_commits(executor.job, source, await self._tip(source))
            except UserError as error:
                if executor.context.is_stopping or not (error.code == "branch_in_use" or is_disk_full(error)):
                    raise
                if error.detail != last_error:
                    last_error = error.detail
                    executor.context.say(f"waiting to hand in the commits: {last_error}")
            await asyncio.sleep(CHECKPOINT_EVERY)

    async def _tip(self, source: Source) -> str:
        if tip := await self._mirrors.repository(source.repo).resolve(f"refs/heads/{source.branch}"):
            return tip
        raise GitError(f"The branch {source.branch} is gone.")


def _outcome(error: Exception) -> Outcome:
    if isinstance(error, UserError) and error.code in (filters.UNSUPPORTED, "lfs_corrupt"):
        return Outcome.FATAL
    is_transient = is_disk_full(error) or (isinstance(error, UserError) and error.code == "fetch_failed")
    return Outcome.TRANSIENT if is_transient else Outcome.ERROR
