"""Removes what this runner no longer needs: folders when the server says so, and old logs."""

import asyncio
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tilldawn.core.errors import Conflict
from tilldawn.relay.channel.channel import Channel
from tilldawn.relay.channel.stream import Stream
from tilldawn.runner.remote import wire
from tilldawn.runner.remote.mirror import Mirrors, base_ref, given_ref
from tilldawn.runner.runner import Runner
from tilldawn.runner.workspace.cleanup import KEEP_ERRORS, FinishedFolder, LocalRemover


class CleanupService:
    def __init__(self, runner: Runner, mirrors: Mirrors) -> None:
        self._runner, self._machine, self._mirrors = runner, runner.machine, mirrors

    async def save(self, path: Channel, stream: Stream) -> None:
        """Answers with nothing, or with the commit that holds the folder's work and then its bundle."""
        asked = wire.SaveRequest.model_validate_json(stream.argument)
        spent = self._here(asked.spent)
        with _doubts_as_refusals():
            ref = await (await asyncio.to_thread(LocalRemover, self._machine)).save(spent)
            if (
                ref
                and spent.repo
                and (head := await (mirror := self._mirrors.repository(spent.repo)).resolve(ref))
            ):
                await stream.write(head.encode())
                async with self._mirrors.packed(mirror, head, asked.had) as file:
                    await wire.write_file(stream, file)

    async def erase(self, path: Channel, stream: Stream) -> None:
        spent = self._here(FinishedFolder.model_validate_json(stream.argument))
        with _doubts_as_refusals():
            await (await asyncio.to_thread(LocalRemover, self._machine)).erase(spent)
            if spent.repo and spent.saved_as:
                refs = [
                    f"refs/heads/{spent.branch}",
                    given_ref(spent.folder),
                    base_ref(spent.folder),
                    spent.ref,
                ]
                await self._mirrors.repository(spent.repo).delete_refs(refs)

    async def drop_old_logs(self) -> None:
        before = time.time() - self._machine.settings.oversight.log_retention
        needed = {held.executor.context.log_folder for held in self._runner.held.values()}
        for log in set(self._machine.home.logs.glob("*")) - needed:
            if log.stat().st_mtime < before:
                await asyncio.to_thread(shutil.rmtree, log)

    def _here(self, spent: FinishedFolder) -> FinishedFolder:
        if any(
            held.executor.job.workspace.folder == spent.folder and not held.ended
            for held in self._runner.held.values()
        ):
            raise Conflict("kept", "a run is still ending in it")
        return spent.model_copy(update={"repo": spent.repo and str(self._mirrors.place_of(spent.repo))})


@contextmanager
def _doubts_as_refusals() -> Iterator[None]:
    try:
        yield
    except KEEP_ERRORS as doubt:
        raise Conflict("kept", str(doubt)) from None
