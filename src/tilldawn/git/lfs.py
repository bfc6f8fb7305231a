"""Finds Git LFS pointers in commits, and the objects that they name. It does not need git-lfs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tilldawn.git.process import lines, nul_separated
from tilldawn.git.repository import Repository

MAX_POINTER = 1024
_POINTER = re.compile(
    rb"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n(?:ext-.*\n)*"
    rb"oid sha256:([0-9a-f]{64})\r?\nsize (\d{1,18})\s*"
)
_WHOLE_INDEX = {"core.sparseCheckout": "false", "core.splitIndex": "false", "index.sparse": "false"}


@dataclass(frozen=True)
class Pointer:
    """What a commit holds in place of a large file: its SHA-256 and its size."""

    oid: str
    size: int

    @classmethod
    def parse(cls, blob: bytes) -> "Pointer | None":
        found = _POINTER.fullmatch(blob) if len(blob) < MAX_POINTER else None
        return cls(found[1].decode(), int(found[2])) if found else None


@dataclass(frozen=True)
class LfsStore:
    """The folder in which a repository keeps its LFS objects."""

    folder: Path

    @classmethod
    async def of(cls, repository: Repository) -> "LfsStore":
        found = await repository.git.run(repository.root, "config", "lfs.storage", ok=(0, 1))
        return cls(repository.common_dir / (found.text or "lfs"))

    def path(self, oid: str) -> Path:
        return self.folder / "objects" / oid[:2] / oid[2:4] / oid

    def lacking(self, pointers: Iterable[Pointer]) -> list[Pointer]:
        return [each for each in pointers if each.size and not self.path(each.oid).is_file()]


async def checked_out(repository: Repository, commit: str) -> dict[Pointer, str]:
    """The objects that a checkout of `commit` needs, each with the name of a file that it fills."""
    git, root = repository.git, repository.root
    entries = (entry.partition("\t") for entry in (await git.run(root, "ls-tree", "-rlz", commit)).paths)
    small = {}
    for details, _, name in entries:
        mode, _, blob, size = details.split()
        if mode.startswith("100") and size.isdigit() and int(size) < MAX_POINTER:
            small[name] = blob
    with TemporaryDirectory(prefix="tilldawn-lfs-") as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        await git.run(root, "read-tree", commit, env=env, config=_WHOLE_INDEX)
        args = ("check-attr", "--cached", "-z", "--stdin", "filter")
        listed = await git.run(root, *args, stdin=nul_separated(small), env=env, config=_WHOLE_INDEX)
    values = listed.out.split(b"\0")[2::3]
    names = {blob: name for (name, blob), value in zip(small.items(), values, strict=True) if value == b"lfs"}
    return {pointer: names[blob] for blob, pointer in (await _pointers(repository, names)).items()}


async def in_trees(repository: Repository, commits: Sequence[str]) -> set[Pointer]:
    """The pointers in these commits, but not in their history."""
    return await _reachable(repository, commits, "--no-walk")


async def added_by(repository: Repository, commit: str) -> set[Pointer]:
    """The pointers in the part of a commit's history that no ref holds yet."""
    return await _reachable(repository, [commit], "--not", "--all", "--not")


async def not_on(repository: Repository, remote: str, commit: str) -> set[Pointer]:
    """The pointers in the part of a commit's history that the remote is not known to have."""
    return await _reachable(repository, [commit], "--not", f"--remotes={remote}", "--not")


async def _reachable(repository: Repository, commits: Sequence[str], *options: str) -> set[Pointer]:
    git, root = repository.git, repository.root
    args = ("rev-list", "--objects", "--no-object-names", *options, "--stdin")
    objects = await git.run(root, *args, stdin=lines(commits))
    sizes = (await git.run(root, "cat-file", "--batch-check", stdin=objects.out)).text.splitlines()
    small = [name for name, kind, size in map(str.split, sizes) if kind == "blob" and int(size) < MAX_POINTER]
    return set((await _pointers(repository, small)).values())


async def _pointers(repository: Repository, blobs: Iterable[str]) -> dict[str, Pointer]:
    """Those of the blobs that are pointers."""
    if not (names := lines(blobs)):
        return {}
    out = (await repository.git.run(repository.root, "cat-file", "--batch", stdin=names)).out
    found, at = {}, 0
    while at < len(out):
        start = out.index(b"\n", at) + 1
        blob, _, size = out[at:start].split()
        if pointer := Pointer.parse(out[start : (end := start + int(size))]):
            found[blob.decode()] = pointer
        at = end + 1
    return found
