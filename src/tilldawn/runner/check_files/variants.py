"""Splits a card's change into the check's files and the code, and builds the trees that mix the two sides."""

import posixpath
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from tilldawn.git.process import nul_separated
from tilldawn.git.review.change import Change, scratch_index
from tilldawn.runner.check_files import manifests, names
from tilldawn.runner.check_files.scripts import Scripts
from tilldawn.runner.workspace.manifests import is_manifest

MAX_READ = 1 << 20
MAX_COMPARED = 200
_ABSENT = "000000"
# The base's versions of these could make git take a setup's files for changes.
_GIT_RULES = (".gitignore", ".gitattributes", ".gitmodules")


@dataclass
class SplitChange:
    """A change, with the files that define the check set apart."""

    change: Change
    old: dict[str, tuple[str, str]]
    """For each changed path, the base's mode and object."""
    new: dict[str, tuple[str, str]]
    check_files: list[str] = field(default_factory=list)
    _base_check: dict[str, tuple[str, str]] = field(default_factory=dict)
    _globs: list[str] = field(default_factory=list)

    @classmethod
    async def of(cls, change: Change, command: str | None, folder: str, globs: list[str]) -> Self:
        git, root = change.repository.git, change.repository.root
        listed = iter((await git.run(root, "diff-tree", "-r", "-z", change.since, change.commit)).paths)
        entries = {path: entry[1:].split() for entry, path in zip(listed, listed, strict=True)}
        old = {path: (entry[0], entry[2]) for path, entry in entries.items()}
        split = cls(
            change, old, {path: (entry[1], entry[3]) for path, entry in entries.items()}, _globs=globs
        )
        if command:
            await split._find_check_files(command, folder)
        return split

    @property
    def has_code(self) -> bool:
        return bool(self._code())

    @property
    def differs_from_base_check(self) -> bool:
        return bool(self._base_check)

    async def with_base_check(self) -> str:
        """The work's code and dependencies, with the base's tests and configuration."""
        return await self._tree(self._base_check)

    async def with_base_code(self) -> str:
        """The work's tests, configuration and dependencies, with the base's code."""
        return await self._tree({path: self.old[path] for path in self._code()})

    async def removed_tests(self) -> list[str]:
        """The files that have lost a test, or are deleted, and whose content has not moved elsewhere."""
        paths = [path for path in self.old if names.is_test(path, self._globs) or path.endswith(".rs")]
        if len(paths) > MAX_COMPARED:
            return [path for path in paths if self.old[path][0] != _ABSENT]
        old = {path: names.names_of_tests(await self._text(self.old[path])) for path in paths}
        new = {path: names.names_of_tests(await self._text(self.new[path])) for path in paths}
        lost = sum(old.values(), Counter[str]()) - sum(new.values(), Counter[str]())
        objects, found = {entry[1] for entry in self.new.values()}, []
        for path in [path for path in paths if self.old[path][1] not in objects]:
            is_deleted = self.new[path][0] == _ABSENT and names.is_test(path, self._globs)
            if (old[path] - new[path]) & lost or (is_deleted and not old[path]):
                found.append(path)
        return found

    async def _find_check_files(self, command: str, folder: str) -> None:
        repository, since = self.change.repository, self.change.since
        listed = (await repository.git.run(repository.root, "ls-tree", "-r", "-z", since)).paths
        base = {path: (facts[:6], facts.split()[2]) for facts, _, path in (e.partition("\t") for e in listed)}
        scripts = Scripts(base, lambda path: self._text(base[path]))
        await scripts.follow(command, folder)
        has_tests = any(names.is_test(path, self._globs) for path in base)
        new_names = {name for name in scripts.named - base.keys() if not _is_folder(name, base)}
        for path, (mode, _) in self.old.items():
            is_configuration = names.is_configuration(path, base)
            if not (is_configuration or names.is_test(path, self._globs) or path in scripts.found):
                continue
            if (entry := await self._with_base_check(path)) == self.new[path]:
                continue  # only its dependencies have changed
            self.check_files.append(path)
            # Without a new file that it names, or without any test at all, the check could not run.
            is_named = any(path == name or path.startswith(f"{name}/") for name in new_names)
            if mode != _ABSENT or not (is_named or not (has_tests or is_configuration)):
                self._base_check[path] = entry

    async def _with_base_check(self, path: str) -> tuple[str, str]:
        old, new = self.old[path], self.new[path]
        if not (is_manifest(path) and new[0].startswith("100")):
            return old
        work = await self._text(new)
        combined = manifests.with_base_check(posixpath.basename(path), await self._text(old), work)
        if combined is None or combined == work:
            return old if combined is None else new
        repository = self.change.repository
        stored = await repository.git.run(
            repository.root, "hash-object", "-w", "--stdin", stdin=combined.encode()
        )
        return new[0], stored.text

    def _code(self) -> list[str]:
        others = set(self.old).difference(self.check_files)
        return [
            path for path in others if not is_manifest(path) and posixpath.basename(path) not in _GIT_RULES
        ]

    async def _tree(self, entries: dict[str, tuple[str, str]]) -> str:
        listing = (
            f"{mode} {blob}\t{path}" for path, (mode, blob) in sorted(entries.items(), key=lambda e: e[1])
        )
        async with scratch_index(self.change.repository, self.change.commit) as run:
            await run("update-index", "--replace", "-z", "--index-info", stdin=nul_separated(listing))
            return (await run("write-tree")).text

    async def _text(self, entry: tuple[str, str]) -> str:
        if not entry[0].startswith("100"):
            return ""
        repository = self.change.repository
        content = await repository.git.run(repository.root, "cat-file", "blob", entry[1])
        return content.out[:MAX_READ].decode("utf-8-sig", errors="replace")


def _is_folder(name: str, files: Iterable[str]) -> bool:
    return name == "." or any(path.startswith(f"{name}/") for path in files)
