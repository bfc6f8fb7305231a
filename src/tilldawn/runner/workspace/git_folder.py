"""The folder of a card with a repository: a git worktree on the card's branch."""

import asyncio
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tilldawn.core.errors import Invalid
from tilldawn.core.home import Home
from tilldawn.git import private, removal, submodules
from tilldawn.git.process import Git
from tilldawn.git.repository import Repository
from tilldawn.git.review import pins
from tilldawn.git.review.change import Change
from tilldawn.git.worktree import Worktree
from tilldawn.protocol.jobs import Job, Source
from tilldawn.runner.check_files.names import matches
from tilldawn.runner.workspace import large_files, leftovers, manifests
from tilldawn.runner.workspace.folders import Folder, FolderState, Saved


class GitFolder(Folder):
    """Opens a card's worktree, commits its work, and puts its files back after other commands."""

    worktree: Worktree
    _settings: dict[str, str] | None = None
    _change: Change | None = None

    def __init__(self, home: Home, job: Job, git: Git, source: Source) -> None:
        super().__init__(home, job)
        self._git, self.source = git, source

    async def open(self) -> None:
        await super().open()
        repository, state = await Repository.discover(self._git, Path(self.source.repo)), self.state
        await self._fetch_base(repository)
        if not (state.git_dir and self.path.is_dir()):
            await self._create(repository)
        elif self._is_attached(state, repository):
            self.worktree = Worktree(repository, self.path, Path(state.git_dir), self.source.branch)
        else:
            # The repository was moved or cloned again. The files here may be the only copy of the work.
            start = await self._start(repository)
            self.worktree = await Worktree.adopt(repository, self.path, self.source.branch, start)
            state.git_dir, state.began_as = str(self.worktree.git_dir), await self._base_tree()
            self.remember()
        self.worktree.private, self.worktree.left_out = state.private, state.left_out
        self.git_paths, self.origin = private.readable(self.worktree), repository.root

    @staticmethod
    def _is_attached(state: FolderState, repository: Repository) -> bool:
        git_dir = Path(state.git_dir or "")
        return git_dir.is_dir() and git_dir.resolve().parent.parent == repository.common_dir

    async def _create(self, repository: Repository) -> None:
        # Until the end of this, a folder found here is half made and holds no work.
        if self.state.git_dir:
            self.state.git_dir = None
            self.remember()
        start = await self._start(repository)
        self.worktree = await Worktree.create(repository, self.path, self.source.branch, start)
        await self.copy_private_files()
        self.state.git_dir, self.state.set_up = str(self.worktree.git_dir), None
        # A board from a backup does not know of the commits that its branches have gained since.
        if self.state.began_as is None and (await self.worktree.tip()).commit != self.source.base_commit:
            self.state.began_as = await self._base_tree()
        self.remember()
        # A private file may lie over one that the base has committed.
        self.is_fresh = self.worktree.was_clean and not self.state.private

    async def _start(self, repository: Repository) -> str:
        """Where the branch is made, if it is missing."""
        return (self.source.head and await repository.resolve(self.source.head)) or self.source.base_commit

    async def copy_private_files(self) -> None:
        repository = self.worktree.repository
        self.state.private = self.worktree.private = await repository.included_files()
        # An agent that obeys a stranger could encode them into its pull request, which no scan would see.
        sandbox = self.job.sandbox
        if self.job.options.included_files or not (sandbox.is_wanted and sandbox.only_granted_hosts):
            await asyncio.to_thread(_copy_into, self.path, repository.root, self.state.private)

    async def _fetch_base(self, repository: Repository) -> None:
        source = self.source
        if source.fetch and (start := await repository.fresh_start(source.branch, source.fetch)):
            self.state.fetched_base = start
        # Once the board knows where the card started, its word counts: the base may have changed since.
        if self.state.fetched_base and source.fetch:
            self.source = source.model_copy(update={"base_commit": self.state.fetched_base})
        else:
            self.state.fetched_base = None

    async def start_job(self) -> None:
        if self.job.options.included_files and not any((self.path / n).exists() for n in self.state.private):
            await self.copy_private_files()  # they were granted after the folder was made
        if self.state.is_swapped:
            await self.swap_back()
            await self.tidy()

    def private_files(self) -> list[Path]:
        """The user's own files: the copies may have been swapped for anything."""
        return [self.worktree.repository.root / name for name in self.state.private]

    async def git_filters(self) -> dict[str, str]:
        return private.outside_filters(await self._git_settings())

    async def create_private_git(self, folder: Path, filters: dict[str, str]) -> None:
        await private.create(self.worktree, folder, await self._git_settings() | filters)

    async def _git_settings(self) -> dict[str, str]:
        if self._settings is None:
            await submodules.fill(self.worktree)
            self._settings = await private.settings(self.worktree, await submodules.names(self.worktree))
        return self._settings

    async def import_commits(self, folder: Path, in_sandbox: Sequence[str]) -> bool:
        return await private.import_commits(self.worktree, folder, in_sandbox)

    async def is_untouched(self) -> bool:
        return await super().is_untouched() and (await self.worktree.tip()).commit == self.source.base_commit

    async def manifests(self) -> str | None:
        listed = await self.worktree.run("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return await asyncio.to_thread(manifests.fingerprint, self.path, listed.paths, self.state.built)

    async def has_edits(self) -> bool:
        return bool((await self.worktree.run("ls-files", "-z", "--modified")).out)

    async def save_edits(self, message: str) -> str | None:
        new = await self.worktree.run("ls-files", "-z", "--others", "--exclude-standard")
        only_tracked = replace(self.worktree, private=[*self.worktree.private, *new.paths])
        return (await only_tracked.save(message, self._pin)).commit

    async def edited_submodules(self) -> list[str]:
        return await submodules.edited(self.worktree)

    async def own_change(self, commit: str | None = None) -> Change:
        """The branch, without its base and its parents' work."""
        commit, source = commit or (await self.worktree.tip()).commit, self.source
        if self._change is None or self._change.commit != commit:
            parents = [name for parent in source.parents for name in (parent.commit, parent.ref) if name]
            known = [source.base_commit, *source.inputs.commits, *parents]
            inputs = source.inputs.model_copy(update={"commits": known})
            self._change = await Change.own(self.worktree.repository, commit, inputs)
        return self._change

    async def catch_up(self) -> dict[int, str]:
        source, resolve = self.source, self.worktree.repository.resolve
        if source.replaces and (handed_in := await resolve(source.replaces)):
            await self._follow_rewrite(handed_in, str(await resolve(source.merges[0])))
        parents = {
            each.card: (each.ref and await resolve(each.ref)) or each.commit for each in source.parents
        }
        commits = [*source.merges, *parents.values()]
        while commits and await self.worktree.holds(commits[0]):
            del commits[0]
        if commits:
            await self._save("Save work before a merge")
        for commit in commits:  # merging one that the branch holds changes nothing
            conflicts = await self.worktree.merge(commit)
            self.state.conflicts = sorted({*self.state.conflicts, *conflicts, *source.conflicts})
            self.remember()
        return parents

    async def _follow_rewrite(self, handed_in: str, theirs: str) -> None:
        """A person has amended or rebased the server's copy of the branch. A merge would undo that."""
        holds = self.worktree.repository.holds
        is_rewritten = not (await holds(theirs, handed_in) or await holds(handed_in, theirs))
        if is_rewritten and (await self._save("Save work before a merge")).head == handed_in:
            await self.reset(theirs)

    @property
    def _pin(self) -> str | None:
        return None if self.job.workspace.is_disposable else pins.head_ref(self.path.name)

    async def save(self, message: str) -> Saved:
        return await self._save(message, is_thorough=True)

    async def _save(self, message: str, is_thorough: bool = False) -> Saved:
        if self.state.built:
            await self._ignore_built()
        self.is_fresh, base = False, self.source.base_commit
        is_first = self.worktree.resting_at() == base
        unsaved = await self._leave_out_large(is_thorough and not is_first)
        tip = await self.worktree.save(message, self._pin, unsaved)
        if is_first:
            self._change = Change(self.worktree.repository, base, tip.commit)
        return Saved(tip.commit, tip.tree)

    async def _leave_out_large(self, is_thorough: bool) -> list[str] | None:
        """Unless `is_thorough`, it assumes that nothing has been committed behind its back.

        Returns the unsaved files, unless some are left out.
        """
        worktree, limits = self.worktree, self.job.workspace.limits
        worktree.left_out = []
        unsaved = await worktree.unsaved()
        if is_thorough or self.state.left_out or large_files.may_exceed(worktree, unsaved, limits):
            since = (await self.own_change()).since
            async with worktree.writing():
                worktree.left_out = await large_files.leave_out(worktree, since, unsaved, limits)
        if worktree.left_out != self.state.left_out:
            self.state.left_out = worktree.left_out
            self.remember()
        return None if worktree.left_out else unsaved

    @property
    def _is_fresh_base(self) -> bool:
        return self.is_fresh and self.worktree.resting_at() == self.source.base_commit

    def has_work(self, before: Saved, after: Saved) -> bool:
        return after.content != self.state.began_as or bool(self.state.left_out)

    async def altered(self, paths: Sequence[str]) -> list[str]:
        if self._is_fresh_base:
            return []
        return [
            *await self.worktree.touched(self.source.base_commit, paths),
            *await self.worktree.ignored(paths),
        ]

    async def touched(self, paths: Sequence[str]) -> list[str]:
        if not paths:
            return []
        # What a newer base or a parent has brought is not the card's doing.
        repository, since = self.worktree.repository, (await self.own_change()).since
        own = await self.worktree.touched(since, ["."])
        if not (own := [name for name in own if any(matches(name, glob) for glob in paths)]):
            return []
        # Nor is what the setup did. A file that is as it began may also have lost a newer base's change.
        changed = await self.worktree.touched(self.state.began_as or "HEAD", ["."])
        first = await repository.resolve([*self.source.inputs.earlier, self.source.base_commit][0])
        return sorted({*own} & {*changed, *await Change(repository, first or since, since).paths()})

    async def after_setup(self, is_disposable: Callable[[str], bool]) -> None:
        built = {str(folder) for folder in await self.worktree.new_folders() if is_disposable(folder.name)}
        self.state.built = sorted(built.union(self.state.built))
        # What an agent has left before a later setup is not the setup's.
        is_own = self.state.is_used or self.state.began_as
        found = await self.worktree.untracked()
        found = [name for name in found if not is_own or is_disposable(Path(name).name)]
        self.state.generated = sorted({*found, *(self.state.generated if is_own else ())})

    async def leave_out_large_files(self) -> None:
        changed = [(name, self.path / name) for name in await self.worktree.touched("HEAD", ["."])]
        room, large = shutil.disk_usage(self.path).free / 4, []
        for size, name in sorted((path.stat().st_size, name) for name, path in changed if path.is_file()):
            room -= size
            large += [name] if room < 0 else []
        self.worktree.private = [*self.worktree.private, *large]

    async def _ignore_built(self) -> None:
        """Before each commit, since a tool that builds such a folder anew deletes its rules too."""
        for folder in await self.worktree.new_folders():
            if str(folder) in self.state.built:
                # Only a new file: one that is there could be a link out of the folder.
                with suppress(FileExistsError), (folder / ".gitignore").open("x") as rules:
                    rules.write("*\n")

    async def begin(self) -> Saved:
        if self._is_fresh_base:
            saved = Saved(self.source.base_commit, await self._base_tree())
        else:
            saved = await self._save(f"Prepare the folder of card {self.job.card}")
        if self.state.began_as is None:
            # Work that another runner did is still the card's work.
            self.state.began_as = await self._base_tree() if self.job.workspace.has_work else saved.content
            self.remember()
        return saved

    async def _base_tree(self) -> str:
        return await self.worktree.repository.tree_of(self.source.base_commit)

    async def unresolved(self) -> list[str]:
        return await self.worktree.with_markers(self.state.conflicts) if self.state.conflicts else []

    async def swap_in(self, tree: str) -> None:
        """Shows other files for a while. If the job is lost meanwhile, the next one puts them back."""
        self.state.is_swapped, self.is_fresh = True, False
        self.remember()
        leftovers.forget_compiled(self.path, await self.worktree.switch(tree))

    async def swap_back(self) -> None:
        leftovers.forget_compiled(self.path, await self.worktree.switch(f"refs/heads/{self.source.branch}"))
        self.state.is_swapped = False
        self.remember()

    async def reset(self, commit: str) -> None:
        """Moves the branch, and the files that differ."""
        await self.worktree.move_branch(commit)
        await self.swap_back()

    async def undo_since(self, stamp: int) -> None:
        """Deletes the untracked files that were written since. If the setup's were, it has to run again."""
        generated = set(self.state.generated).difference(self.state.private)
        for name in {*await self.worktree.untracked(), *generated}:
            path = self.path / name
            if path.parent.resolve() == path.parent:
                is_altered = await asyncio.to_thread(leftovers.delete_newer, path, stamp)
                if is_altered and name in generated and not leftovers.is_cache(path.name):
                    await removal.erase(path)
                    self.state.set_up = None
        await asyncio.to_thread(_copy_into, self.path, self.worktree.repository.root, self._missing_private())
        self.remember()

    def _missing_private(self) -> list[str]:
        return [name for name in self.state.private if not (self.path / name).exists()]

    async def tidy(self) -> None:
        if not self.job.workspace.is_disposable:
            limits, unsaved = self.job.workspace.limits, await self.worktree.unsaved()
            if is_large := large_files.may_exceed(self.worktree, unsaved, limits):
                await self._leave_out_large(is_thorough=True)
            await self.worktree.set_aside(
                f"refs/tilldawn/left/{self.path.name}", None if is_large else unsaved
            )

    async def end_job(self) -> None:
        if self.job.workspace.is_disposable:
            await self.discard()

    async def discard(self) -> None:
        await super().discard()
        with suppress(Invalid):  # a repository that is gone has nothing to forget
            repository = await Repository.discover(self._git, Path(self.source.repo))
            for link in list(repository.common_dir.glob("worktrees/*/gitdir")):
                if link.read_bytes().strip() == bytes(self.path / ".git"):
                    await removal.unregister(repository, link.parent)
            await repository.delete_refs([f"refs/heads/{self.source.branch}"])


def _copy_into(folder: Path, source: Path, names: list[str]) -> None:
    for name in names:
        # The branch may hold a link where the user has a folder.
        if (target := folder / name).resolve().is_relative_to(folder) and (source / name).is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / name, target)
