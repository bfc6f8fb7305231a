"""Removes what this runner no longer needs: folders when the server says so, old logs and mirrors."""

import asyncio
import logging
import os
import shutil
import time

from tilldawn.core.errors import Conflict, UserError
from tilldawn.relay.channel.channel import Channel
from tilldawn.relay.channel.stream import Stream
from tilldawn.runner.remote import wire
from tilldawn.runner.remote.bundles import Bundles
from tilldawn.runner.remote.mirror import Mirrors
from tilldawn.runner.remote.server_connection import ServerConnection
from tilldawn.runner.runner import Runner
from tilldawn.runner.workspace import merge_folders
from tilldawn.runner.workspace.cleanup import KEEP_ERRORS, FinishedFolder, LocalRemover
from tilldawn.runner.workspace.folders import FolderState

log = logging.getLogger(__name__)

BATCH = 200


class CleanupService:
    """Serves the `save` and `erase` streams with the remover that a local runner uses."""

    def __init__(
        self, runner: Runner, mirrors: Mirrors, bundles: Bundles, connection: ServerConnection
    ) -> None:
        self._runner, self._machine, self._mirrors, self._bundles = runner, runner.machine, mirrors, bundles
        self._connection = connection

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
        for folder in set(self._machine.home.logs.glob("*")) - needed:
            if folder.stat().st_mtime < before:
                await asyncio.to_thread(shutil.rmtree, folder)

    async def drop_merge_folders(self) -> None:
        async def is_checking() -> bool:
            return any(held.executor.job.workspace.is_warm for held in self._runner.held.values())

        if (review := self._machine.settings.review).clean:
            await merge_folders.remove_unused(self._machine, time.time() - review.clean_after, is_checking)

    async def drop_leftovers(self) -> None:
        """The folders of closed cards that had moved to another runner."""
        names = sorted(folder.name for folder in self._machine.home.work.glob("[0-9]*-*"))
        for start in range(0, len(names), BATCH):
            try:
                answer = await self._connection.ask(
                    "leftovers", wire.FolderNames(folders=names[start : start + BATCH])
                )
            except UserError:  # such as a server of an older release
                return
            for finished in wire.Leftovers.model_validate_json(answer).folders:
                try:
                    await self._drop_leftover(finished)
                except (UserError, *KEEP_ERRORS) as error:
                    log.info("Kept the folder %s: %s", finished.folder, error)

    async def drop_mirrors(self) -> None:
        def is_needed(repo: str) -> bool:
            sources = (held.executor.job.workspace.source for held in self._runner.held.values())
            return any(source and source.repo == repo for source in sources)

        if (review := self._machine.settings.review).clean:
            await self._mirrors.remove_unused(time.time() - review.keep_refs, is_needed)

    async def _drop_leftover(self, finished: FinishedFolder) -> None:
        """Its card went on without what is here, so that is saved only in the mirror."""
        git_dir = FolderState.read(self._machine.home, finished.folder).git_dir
        finished = self._localize(finished.model_copy(update={"git_dir": git_dir}))
        if not git_dir:  # a half-made worktree can go only if it is empty, like a scratch folder
            finished = finished.model_copy(update={"repo": None})
        remover = await asyncio.to_thread(LocalRemover, self._machine)
        saved_as = await remover.save(finished)
        await remover.erase(finished)
        if finished.repo:
            await self._mirrors.delete_refs(finished.repo, finished.folder, f"refs/heads/{finished.branch}")
            os.utime(finished.repo)  # so that the mirror stays for `keep_refs` from now
            log.info(
                "Removed the folder %s. Its work is in %s of %s", finished.folder, saved_as, finished.repo
            )

    def _localize(self, finished: FinishedFolder) -> FinishedFolder:
        """Replaces the server's repository by this runner's mirror. Refuses a folder that is in use."""
        in_use = {held.executor.job.workspace.folder for held in self._runner.held.values() if not held.ended}
        if finished.folder in in_use:
            raise Conflict("kept", "a run is still ending in it")
        return finished.model_copy(
            update={"repo": finished.repo and str(self._mirrors.path_of(finished.repo))}
        )
