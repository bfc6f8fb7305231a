"""Removes what this runner no longer needs: folders when the server says so, old logs and merge worktrees."""

import asyncio
import shutil
import time

from tilldawn.core.errors import Conflict
from tilldawn.relay.channel.channel import Channel
from tilldawn.relay.channel.stream import Stream
from tilldawn.runner.remote import wire
from tilldawn.runner.remote.bundles import Bundles
from tilldawn.runner.remote.mirror import Mirrors
from tilldawn.runner.runner import Runner
from tilldawn.runner.workspace import merge_folders
from tilldawn.runner.workspace.cleanup import KEEP_ERRORS, FinishedFolder, LocalRemover


class CleanupService:
    """Serves the `save` and `erase` streams with the remover that a local runner uses."""

    def __init__(self, runner: Runner, mirrors: Mirrors, bundles: Bundles) -> None:
        self._runner, self._machine, self._mirrors, self._bundles = runner, runner.machine, mirrors, bundles

    async def save(self, channel: Channel, stream: Stream) -> None:
        """Answers with nothing, or with the commit that holds the folder's work and then its bundle."""
        request = wire.SaveRequest.model_validate_json(stream.argument)
        finished = self._localize(request.spent)
        with wire.reported_as("kept", *KEEP_ERRORS):
            ref = await (await asyncio.to_thread(LocalRemover, self._machine)).save(finished)
            if ref and finished.repo:
                mirror = self._mirrors.repository(finished.repo)
                if head := await mirror.resolve(ref):
                    await stream.write(head.encode())
                    await self._bundles.send(stream, mirror, [head], request.had)

    async def erase(self, channel: Channel, stream: Stream) -> None:
        finished = self._localize(FinishedFolder.model_validate_json(stream.argument))
        with wire.reported_as("kept", *KEEP_ERRORS):
            await (await asyncio.to_thread(LocalRemover, self._machine)).erase(finished)
            if finished.repo and finished.saved_as:
                branch = f"refs/heads/{finished.branch}"
                await self._mirrors.delete_refs(finished.repo, finished.folder, branch, finished.ref)

    async def drop_old_logs(self) -> None:
        before = time.time() - self._machine.settings.oversight.log_retention
        needed = {held.executor.context.log_folder for held in self._runner.held.values()}
        for log in set(self._machine.home.logs.glob("*")) - needed:
            if log.stat().st_mtime < before:
                await asyncio.to_thread(shutil.rmtree, log)

    async def drop_merge_folders(self) -> None:
        async def is_checking() -> bool:
            return any(held.executor.job.workspace.is_warm for held in self._runner.held.values())

        if (review := self._machine.settings.review).clean:
            await merge_folders.remove_unused(self._machine, time.time() - review.clean_after, is_checking)

    def _localize(self, finished: FinishedFolder) -> FinishedFolder:
        """Replaces the server's repository by this runner's mirror. Refuses a folder that is in use."""
        in_use = {held.executor.job.workspace.folder for held in self._runner.held.values() if not held.ended}
        if finished.folder in in_use:
            raise Conflict("kept", "a run is still ending in it")
        return finished.model_copy(
            update={"repo": finished.repo and str(self._mirrors.path_of(finished.repo))}
        )
