"""Commits and LFS objects to and from remote runners.

A runner names only its job; the server derives paths and refs.
"""

import asyncio
import pathlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from sqlalchemy import Connection

from tilldawn.board.cards.dependencies import parents_of
from tilldawn.board.records import Card, Run
from tilldawn.board.runs import remote_commits
from tilldawn.board.runs.jobs import source_of
from tilldawn.core.errors import Conflict, Forbidden, Invalid, TooLarge
from tilldawn.core.home import Home
from tilldawn.fleet import submodule_sources
from tilldawn.fleet.report_validation import require_own_run
from tilldawn.fleet.submodule_sources import SubmoduleSource
from tilldawn.git import lfs, merge
from tilldawn.git.process import Git, GitError
from tilldawn.git.repository import Repository
from tilldawn.journal import Journal
from tilldawn.protocol.jobs import JobKind, Source
from tilldawn.relay.channel.channel import Channel
from tilldawn.relay.channel.stream import Stream
from tilldawn.runner.remote import filters, lfs_transfer, wire
from tilldawn.runner.remote.bundles import Bundles

MAX_PRIVATE = 64 << 20
MAX_CACHED_JOBS = 64
_RUN_REFS = "refs/tilldawn/runs"
_GIT_FILES = ("shallow", "info/exclude", "info/attributes")

OpenStream = Callable[[str, str], AbstractContextManager[Stream]]
"""Opens a runner's service with an argument."""


_git_errors = partial(wire.reported_as, "git_failed", GitError, OSError)


class GitTransfer:
    """Serves the `manifest`, `bundle`, `lfs` and `commits` streams from the server's repositories."""

    def __init__(self, home: Home, journal: Journal, git: Git) -> None:
        self._journal, self._git, self._bundles = journal, git, Bundles(home)
        self._submodules: dict[int, list[SubmoduleSource]] = {}
        """Those of the latest manifests, by job, since a runner asks for each in turn."""

    async def manifest(self, channel: Channel, stream: Stream) -> None:
        run = wire.JobRef.model_validate_json(stream.argument).run
        with _git_errors():
            await self._fetch_base(channel.peer, run)
            repository, source, tip, base = await self._start_of(channel.peer, run)
            config, names = await repository.write_config(), await repository.included_files()
            submodules = [
                wire.SubmoduleEntry(
                    path=str(each.repository.root.relative_to(repository.root)),
                    commits=each.commits,
                    git_files=_git_files(each.repository),
                    filters=await filters.configured(each.repository),
                )
                for each in await self._find_submodules(run, repository, [tip, *source.to_merge])
            ]
            manifest = wire.Manifest(
                tip=tip,
                base=base,
                parents=[parent.commit for parent in source.parents],
                identity={key: config[key] for key in ("user.name", "user.email")},
                git_files=_git_files(repository),
                filters=await filters.configured(repository),
                submodules=submodules,
                private=await asyncio.to_thread(_private_files, repository.root, names),
            )
        await stream.write(manifest.model_dump_json().encode())

    async def bundle(self, channel: Channel, stream: Stream) -> None:
        request = wire.BundleRequest.model_validate_json(stream.argument)
        with _git_errors():
            repository, commits = await self._requested(channel.peer, request)
            await self._bundles.send(stream, repository, commits, request.had)

    async def lfs_objects(self, channel: Channel, stream: Stream) -> None:
        """Sends only objects that the job's commits point to."""
        request = wire.RepositoryRef.model_validate_json(stream.argument)
        with _git_errors():
            repository, commits = await self._requested(channel.peer, request)
            oids = await lfs_transfer.read_request(stream)
            if others := set(oids) - {each.oid for each in await lfs.in_trees(repository, commits)}:
                raise Forbidden("not_its_object", f"Run {request.run} has no LFS object {min(others)}.")
            await lfs_transfer.send(stream, await lfs.LfsStore.of(repository), oids)

    async def commits(self, channel: Channel, stream: Stream) -> None:
        """Stores a run's commits under its own ref. Only an open run also moves the card's branch."""
        upload = wire.CommitUpload.model_validate_json(stream.argument)
        card, run = await self._journal.read(lambda db: require_own_run(db, channel.peer, upload.run))
        if run.kind != JobKind.RUN:
            raise Forbidden("no_commits", "A merge check cannot upload commits.")
        ref = f"{_RUN_REFS}/{card.folder}/{upload.run}"
        with _git_errors():
            repository = await self.receive(card, stream, upload.head, ref, channel.open)
            _, run = await self._journal.read(lambda db: require_own_run(db, channel.peer, upload.run))
            displaced = None if run.ended_at else await _move_branch(repository, card, run, upload.head)
        await self._journal.write(
            lambda tx: remote_commits.record(tx, upload.run, upload.head, ref, displaced)
        )

    async def receive(
        self, card: Card, stream: Stream, head: str, ref: str, open_stream: OpenStream
    ) -> Repository:
        """Sets `ref` only after the commits' LFS objects have arrived, so that it can be checked out."""
        repository = await self._repository(card)
        await self._bundles.receive(stream, repository, [head])
        if await repository.resolve(head) != head:
            raise Invalid("not_a_commit", f"{head} is not a commit.")
        if pointers := await lfs.added_by(repository, head):
            store = await lfs.LfsStore.of(repository)
            if wanted := store.lacking(pointers):
                with open_stream("lfs", wire.MirrorRef(repo=str(card.repo)).model_dump_json()) as objects:
                    await lfs_transfer.receive(objects, store, wanted)
        await repository.set_refs({ref: head})
        return repository

    async def drop_run_refs(self, card: Card, saved_as: str) -> None:
        """Deletes the refs of the card's runs whose commits are contained in `saved_as`."""
        repository = await self._repository(card)
        options = ("--format=%(refname)", f"--merged={saved_as}", f"{_RUN_REFS}/{card.folder}/")
        held = await self._git.run(repository.root, "for-each-ref", *options)
        await repository.delete_refs(held.text.split())

    async def _fetch_base(self, runner: str, run_id: int) -> None:
        """A pull request starts from the current base, which only the server can fetch."""
        card, run = await self._journal.read(lambda db: require_own_run(db, runner, run_id))
        if not card.options.pr or card.worktree or run.ended_at or run.kind != JobKind.RUN:
            return
        if start := await (await self._repository(card)).fresh_start(str(card.branch), str(card.base)):
            await self._journal.write(lambda tx: remote_commits.start_from(tx, card.id, start))

    async def _requested(self, runner: str, ref: wire.RepositoryRef) -> tuple[Repository, list[str]]:
        """The job's repository or one of its submodules, and the commits of it that the job may have."""
        repository, source, tip, base = await self._start_of(runner, ref.run)
        if ref.submodule is None:
            return repository, [source.base_commit, tip, base, *source.to_merge]
        found = self._submodules.get(ref.run) or await self._find_submodules(
            ref.run, repository, [tip, *source.to_merge]
        )
        if ref.submodule >= len(found):
            raise Conflict("no_submodule", f"Run {ref.run} has no submodule number {ref.submodule}.")
        return found[ref.submodule].repository, found[ref.submodule].commits

    async def _find_submodules(
        self, run: int, repository: Repository, commits: list[str]
    ) -> list[SubmoduleSource]:
        found = self._submodules[run] = await submodule_sources.find(repository, commits)
        if len(self._submodules) > MAX_CACHED_JOBS:
            del self._submodules[next(iter(self._submodules))]
        return found

    async def _start_of(self, runner: str, run_id: int) -> tuple[Repository, Source, str, str]:
        """Returns the job's repository and source, and the tips of its branch and its base."""

        def find(db: Connection) -> tuple[Card, Run, Source]:
            card, run = require_own_run(db, runner, run_id)
            if run.ended_at or (source := source_of(db, card, parents_of(db, card))) is None:
                raise Conflict("run_over", f"Run {run_id} is over, or has no repository.")
            return card, run, source

        card, run, source = await self._journal.read(find)
        repository = await self._repository(card)
        if run.kind == JobKind.MERGE_CHECK and run.head:
            return repository, Source(repo=source.repo, base_commit=run.head, branch=""), run.head, run.head
        parents = [
            each.model_copy(
                update={"commit": (each.ref and await repository.resolve(each.ref)) or each.commit}
            )
            for each in source.parents
        ]
        source = source.model_copy(update={"parents": parents})
        tip = await repository.resolve(f"refs/heads/{source.branch}")
        base = await repository.resolve(f"refs/heads/{card.base}") or await repository.resolve(
            card.base or ""
        )
        return repository, source, tip or card.head or source.base_commit, base or source.base_commit

    async def _repository(self, card: Card) -> Repository:
        if card.repo is None:
            raise Conflict("no_repository", f"Card {card.id} has no repository.")
        return await Repository.discover(self._git, pathlib.Path(card.repo))


async def _move_branch(repository: Repository, card: Card, run: Run, head: str) -> str | None:
    """Returns the ref that keeps the branch's old tip, if that is neither in `head` nor the run's own."""
    assert card.branch
    if (old := await repository.resolve(f"refs/heads/{card.branch}")) is None:
        await repository.set_refs({f"refs/heads/{card.branch}": head})
    if old is None or old == head:
        return None
    displaced = None
    if old != run.head and not await repository.holds(head, old):
        displaced = f"refs/tilldawn/displaced/{card.folder}/{old[:12]}"
        await repository.set_refs({displaced: old})
    try:
        await merge.advance(repository, card.branch, old, head)
    except (merge.InUse, merge.Moved) as why:
        raise Conflict("branch_in_use", str(why) or f"{card.branch} has just moved") from None
    return displaced


def _git_files(repository: Repository) -> dict[str, bytes]:
    files = {name: repository.common_dir / name for name in _GIT_FILES}
    return {name: file.read_bytes() for name, file in files.items() if file.is_file()}


def _private_files(root: pathlib.Path, names: list[str]) -> dict[str, wire.PrivateFile]:
    found = {name: (root / name).stat() for name in names if (root / name).is_file()}
    if sum(stat.st_size for stat in found.values()) > MAX_PRIVATE:
        message = f"The files that .worktreeinclude lists have more than {MAX_PRIVATE >> 20} MiB."
        raise TooLarge("too_much_included", f"{message} Have --setup fetch or build the large ones.")
    return {
        name: wire.PrivateFile(data=(root / name).read_bytes(), mode=stat.st_mode & 0o777)
        for name, stat in found.items()
    }
