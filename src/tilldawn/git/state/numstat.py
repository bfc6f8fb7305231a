"""Counts changed files and lines."""

import asyncio
import hashlib
import os
import stat
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Self

from tilldawn.git.checkout import Stamp, stamp
from tilldawn.git.state import listing
from tilldawn.git.state.facts import ReadOnlyGit
from tilldawn.git.state.listing import ListingEntry
from tilldawn.git.state.status import MAX_PATHS, SKIP_SUBMODULE_FILES

# These two are git's own rules for what is binary.
MAX_TEXT = 512 << 20
SNIFFED_BYTES = 8000

# Plumbing, since `git diff` takes index.lock even when told to take no optional locks.
_OPTIONS = (*listing.OPTIONS, "-M", "--no-textconv", "--no-ext-diff", SKIP_SUBMODULE_FILES)


@dataclass
class Numstat:
    """Changed files, and their total of added and deleted lines."""

    files: set[str] = field(default_factory=set)
    renamed_from: set[str] = field(default_factory=set)
    old_blobs: dict[str, str] = field(default_factory=dict)
    """The old mode and id of each file that was added or edited."""
    additions: int = 0
    deletions: int = 0

    @classmethod
    def of(cls, entries: list[ListingEntry]) -> Self:
        return cls(
            files={each.paths[-1] for each in entries if each.is_counted},
            renamed_from={each.paths[0] for each in entries if each.letter == "R"},
            old_blobs={
                each.paths[0]: f"{each.modes[0]} {each.blobs[0]}" for each in entries if each.letter in "AM"
            },
            additions=sum(each.additions for each in entries),
            deletions=sum(each.deletions for each in entries),
        )


def empty_tree(git: ReadOnlyGit) -> str:
    return hashlib.new(git.config.hash_name, b"tree 0\0").hexdigest()


async def between(git: ReadOnlyGit, old: str, new: str) -> Numstat:
    if old == new:
        return Numstat()
    return Numstat.of(listing.entries((await git.run("diff-tree", "-r", *_OPTIONS, old, new, "--")).paths))


async def since(git: ReadOnlyGit, old: str, paths: Collection[str] | None) -> Numstat:
    """Up to the tracked files as they are now. `paths`, if given, must hold all that differ."""
    limit = paths if paths and len(paths) <= MAX_PATHS else ()
    entries = listing.entries((await git.run("diff-index", *_OPTIONS, old, "--", *limit)).paths)
    counted = Numstat.of(entries)
    if doubtful := {each.paths[0]: each.blobs[0] for each in entries if _may_be_only_touched(each)}:
        top, hash_name = git.checkout.path, git.config.hash_name
        counted.files -= await asyncio.to_thread(
            lambda: {
                path
                for path, blob in doubtful.items()
                if _blob_id(top / path, stamp(top / path), hash_name) == blob
            }
        )
    return counted


def _may_be_only_touched(entry: ListingEntry) -> bool:
    """Git lists a binary file of the working tree without comparing it."""
    is_unread = entry.letter == "M" and not entry.blobs[1].strip("0")
    return entry.is_binary and is_unread and entry.modes[0] == entry.modes[1]


def _open_no_follow(path: str, flags: int) -> int:
    """Whatever has taken the file's place since git saw it is neither followed nor waited for."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


@lru_cache(maxsize=4096)
def _blob_id(path: Path, version: Stamp, hash_name: str) -> str | None:
    if version is None or path.is_symlink():
        return None
    with open(path, "rb", opener=_open_no_follow) as file:
        start = hashlib.new(hash_name, b"blob %d\0" % os.fstat(file.fileno()).st_size)
        return hashlib.file_digest(file, lambda: start).hexdigest()


def count_lines(path: str) -> int:
    """The lines that git would count if the file were added."""
    try:
        found = os.lstat(path)
        if stat.S_ISLNK(found.st_mode):
            return 1
        if not stat.S_ISREG(found.st_mode) or found.st_size > MAX_TEXT:
            return 0
        with open(path, "rb", opener=_open_no_follow) as file:
            last = file.read(SNIFFED_BYTES)
            if not last or b"\0" in last:
                return 0
            lines = last.count(b"\n")
            for last in iter(partial(file.read, 1 << 18), b""):
                lines += last.count(b"\n")
            return lines + (not last.endswith(b"\n"))
    except (FileNotFoundError, NotADirectoryError):
        return 0  # deleted since git listed it, and the refresh for that is on its way
