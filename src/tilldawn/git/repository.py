"""A repository: finding it, and resolving names in it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from tilldawn.core.errors import Invalid
from tilldawn.git.checkout import Checkout, is_plain_text, repository_name, stamp
from tilldawn.git.config import hooks_off, lookup, usual_files
from tilldawn.git.process import Git, GitError, lines
from tilldawn.git.shortcuts import refs

FETCH_TIMEOUT = 120


class FetchFailed(Invalid):
    """The base could not be fetched. A later try may succeed."""


@dataclass(frozen=True)
class Base:
    """The branch or commit that work starts from and is compared with."""

    name: str
    """The branch's short name, or the commit if the base is no branch."""
    commit: str


@dataclass(frozen=True)
class Repository:
    """Resolves revisions and updates refs in one repository."""

    git: Git
    root: Path
    """The top of the checkout that it was found through."""
    common_dir: Path

    @classmethod
    async def discover(cls, git: Git, path: Path) -> Self:
        if not path.is_absolute():
            raise Invalid("not_a_repository", f"The repository's path must be absolute: {path}")
        run = git.run
        with suppress(Invalid, OSError):  # git says what is wrong
            around = Checkout.around(path)
            run = partial(git.run_cached, key=(around, *map(stamp, usual_files(git, around))))
        try:
            found = await run(
                path, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir"
            )
        except GitError as error:
            if (path / ".bare").is_dir() and (checkout := await _default_worktree(git, path)):
                return await cls.discover(git, checkout)
            raise Invalid("not_a_repository", f"{path} is not a git repository ({error}).") from None
        root, _, common_dir = found.text.partition("\n")
        if not is_plain_text(root + common_dir):
            raise Invalid("not_a_repository", f"The path {root!a} has unprintable characters. Rename it.")
        return cls(git, Path(root), Path(common_dir).resolve())

    @property
    def name(self) -> str:
        return repository_name(self.root, self.common_dir)

    @cached_property
    def checkout(self) -> Checkout:
        """The one that it was found through, or the folder of a bare repository."""
        return Checkout.of(self.root) or Checkout(self.root, self.common_dir, self.common_dir)

    def _branch(self, revision: str) -> refs.Ref | None:
        """None if only git can tell."""
        if revision == "HEAD":
            return refs.head(self.checkout.git_dir, self.common_dir)
        return refs.branch(self.common_dir, revision)

    async def resolve(self, revision: str) -> str | None:
        if branch := self._branch(revision):
            return branch.commit
        args = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        found = await self.git.run(self.root, *args, ok=(0, 1, 128))
        return found.text if found.code == 0 and found.text.isalnum() else None

    async def tree_of(self, commit: str) -> str:
        """Takes a commit's id."""

        async def ask() -> str:
            return (await self.git.run(self.root, "rev-parse", f"{commit}^{{tree}}")).text

        return await self.git.trees.get(commit, ask)

    async def holds(self, tip: str, commit: str) -> bool:
        """Whether `commit` is `tip` or one of its ancestors."""
        found = await self.git.run(self.root, "merge-base", "--is-ancestor", commit, tip, ok=(0, 1))
        return found.code == 0

    async def committed_names(self, commit: str) -> list[str]:
        return (await self.git.run(self.root, "ls-tree", "-rz", "--name-only", commit)).paths

    async def committed_file(self, commit: str, path: str, max_size: int) -> bytes | None:
        """Takes a commit's id. None if it has nothing at that path."""
        if not (entry := (await self.git.run_cached(self.root, "ls-tree", "-l", commit, "--", path)).text):
            return None
        mode, _, blob, size = entry.split()[:4]
        if not mode.startswith("100"):
            raise Invalid("bad_file", f"The committed {path} is a link or a folder. Make it a plain file.")
        if int(size) > max_size:
            raise Invalid("bad_file", f"The committed {path} can have at most {max_size >> 10:,} KiB.")
        return (await self.git.run_cached(self.root, "cat-file", "blob", blob)).out

    async def set_refs(self, refs: Mapping[str, str]) -> None:
        await self._update_refs(f"update {ref} {commit}" for ref, commit in refs.items())

    async def delete_refs(self, refs: Iterable[str]) -> None:
        await self._update_refs(f"delete {ref}" for ref in refs)

    async def _update_refs(self, commands: Iterable[str]) -> None:
        async with self.git.repository_lock(self.common_dir):
            config = await self.write_config()
            await self.git.run(self.root, "update-ref", "--stdin", stdin=lines(commands), config=config)

    async def base(self, revision: str | None) -> Base:
        """What a card starts from; by default, what is checked out."""
        commit = await self.resolve(revision or "HEAD")
        if commit is None and revision:
            raise Invalid(
                "unknown_base", f"The base {revision!r} is no branch, tag or commit in {self.root}."
            )
        if commit is None:
            raise Invalid(
                "no_commits", f"{self.root} has no commits yet. Make a first commit to branch from."
            )
        args = ("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", revision or "HEAD")
        branch = self._branch(revision or "HEAD")
        ref = branch.name if branch else (await self.git.run(self.root, *args)).text
        is_branch = ref.startswith(("refs/heads/", "refs/remotes/"))
        return Base(ref.split("/", 2)[2] if is_branch else commit, commit)

    async def fetched_base(self, revision: str | None) -> Base:
        """For a pull request: the remote's side of a branch, as it is now."""
        base = await self.base(revision)
        remotes = (await self.git.run(self.root, "remote")).text.split()
        remote, _, branch = base.name.partition("/")
        if remote not in remotes:
            tracked = await self.git.run(self.root, "config", f"branch.{base.name}.remote", ok=(0, 1))
            remote, branch = tracked.text if tracked.text in remotes else "origin", base.name
        if remote not in remotes or base.name == base.commit:
            raise Invalid(
                "no_remote_branch", f"A pull request needs a branch of a remote as its base, not {base.name}."
            )
        try:
            await self.fetch(remote, branch)
        except GitError as error:
            raise FetchFailed(
                "fetch_failed", f"The base {branch} cannot be fetched from {remote}: {error}"
            ) from None
        return await self.base(f"refs/remotes/{remote}/{branch}")

    async def fresh_start(self, branch: str, base: str) -> str | None:
        """The fetched commit to start a pull request's branch from; None if it exists or `base` is local."""
        is_new = await self.resolve(f"refs/heads/{branch}") is None
        if is_new and await self.resolve(ref := f"refs/remotes/{base}"):
            return (await self.fetched_base(ref)).commit
        return None

    async def fetch(self, remote: str, branch: str) -> None:
        """Moves one remote-tracking ref. Git fails one of two that do so at once, so they take turns."""
        options = ("-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=", "--")
        tracking, config = f"refs/remotes/{remote}/{branch}", await self.write_config()
        async with self.git.repository_lock(self.common_dir / tracking):
            refspec = f"+refs/heads/{branch}:{tracking}"
            await self.git.run(
                self.root, "fetch", *options, remote, refspec, config=config, timeout=FETCH_TIMEOUT
            )

    def include_list(self) -> str:
        """The text of `.worktreeinclude`, if there is one. Git would misread any but UTF-8 in silence."""
        listing = self.root / ".worktreeinclude"
        try:
            return listing.read_text(encoding="utf-8") if listing.is_file() else ""
        except UnicodeDecodeError:
            raise GitError(f"{listing} is not UTF-8 text; save it as UTF-8.") from None

    async def included_files(self) -> list[str]:
        """The ignored files that `.worktreeinclude` lists, which worktrees get copies of."""
        if not (patterns := self.include_list()):
            return []
        # As arguments, since git reads a file with CR line ends as one line.
        patterns = patterns.removeprefix("\ufeff")
        excludes = [
            f"--exclude={line.rstrip()}" for line in patterns.split("\n") if line.strip() and line[0] != "#"
        ]
        listed = await self.git.run(self.root, "ls-files", "-z", "-o", "-i", "--exclude=/.git", *excludes)
        if not listed.out:
            return []
        # check-ignore refuses the setting, and takes paths literally anyway.
        literal = {"GIT_LITERAL_PATHSPECS": "0"}
        ignored = await self.git.run(
            self.root, "check-ignore", "-z", "--stdin", stdin=listed.out, env=literal, ok=(0, 1)
        )
        return ignored.paths

    async def write_config(self) -> dict[str, str]:
        """Settings for a write: an identity if the user has none, and hooks defined in config off."""
        entries = await lookup(self.git, self.checkout, r"^(user\.(name|email)|hook\..+\.command)$")
        identity = {"user.name": "tilldawn", "user.email": "tilldawn@localhost"}
        return {key: entries.get(key) or name for key, name in identity.items()} | hooks_off(entries)


async def _default_worktree(git: Git, top: Path) -> Path | None:
    """In a `.bare` layout, the worktree that has the default branch, or else the first."""
    head = (await git.run(top / ".bare", "symbolic-ref", "-q", "HEAD", ok=(0, 1))).text
    entries = (await git.run(top / ".bare", "worktree", "list", "--porcelain")).text.split("\n\n")[1:]
    entries.sort(key=lambda entry: f"branch {head}" not in entry.split("\n"))
    return Path(entries[0].partition("\n")[0].removeprefix("worktree ")) if entries else None
