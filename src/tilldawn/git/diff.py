"""What changed between two commits, by file and hunk. No program that the config names is run."""

import re
from typing import Literal

from tilldawn.core.fields import Model
from tilldawn.git import process
from tilldawn.git.process import GitResult, as_text
from tilldawn.git.repository import Repository
from tilldawn.git.state import listing
from tilldawn.git.state.listing import ListingEntry

TIMEOUT = 60.0
MAX_FILES = 1000
MAX_LINES = 20_000
MAX_FILE_LINES = 5000
MAX_ASKED_LINES = 50_000
"""Of one file that is asked for by its path."""
MAX_BYTES = 16 << 20
"""Of the old and new files together, which bounds their patch."""
MAX_LINE = 2000

Status = Literal["added", "deleted", "modified", "renamed"]
Kind = Literal["context", "added", "removed", "note"]

_STATUSES: dict[str, Status] = {"A": "added", "D": "deleted", "R": "renamed"}
_KINDS: dict[bytes, Kind] = {b"+": "added", b"-": "removed", b"\\": "note"}
_BLOBS = re.compile(rb"index (\w+)\.\.(\w+)")
_HUNK = re.compile(rb"@@ -(\d+)\S* \+(\d+)")


class DiffLine(Model):
    """One line of a hunk, with its number in the old and in the new file."""

    kind: Kind
    old: int | None
    new: int | None
    text: str


class Hunk(Model):
    """A run of changed lines with their context."""

    header: str
    lines: list[DiffLine]


class FileDiff(Model):
    """The changes to one file."""

    path: str
    old_path: str | None
    """Set if it was renamed."""
    status: Status
    old_mode: str | None
    new_mode: str | None
    additions: int
    deletions: int
    size: int | None
    """In bytes. Of the old version if it was deleted, and null for a submodule."""
    omitted: Literal["binary", "too_large"] | None
    """Why it has no hunks. One that is too large may fit when asked for by its path."""
    hunks: list[Hunk]


class Changes(Model):
    """The files that differ between two commits, with totals."""

    files: list[FileDiff]
    files_changed: int
    """The totals count every file, also those that are not listed."""
    additions: int
    deletions: int


async def changes(repository: Repository, since: str, commit: str, path: str | None = None) -> Changes:
    """With `path`, only that file is listed."""
    entries = listing.entries((await _diff_tree(repository, *listing.OPTIONS, since, commit)).paths)
    listed = [entry for entry in entries if path in (None, *map(as_text, entry.paths))][:MAX_FILES]
    sizes = await _sizes(repository, listed)
    fitting = _within_limits(listed, sizes, MAX_ASKED_LINES if path else MAX_FILE_LINES)
    hunks = {}
    if paths := [name for entry in fitting for name in entry.paths]:
        patch = await _diff_tree(repository, "-p", "--full-index", since, commit, "--", *paths)
        hunks = _hunks(patch.out)
    return Changes(
        files=[_file(entry, hunks, sizes) for entry in listed],
        files_changed=len(entries),
        additions=sum(entry.additions for entry in entries),
        deletions=sum(entry.deletions for entry in entries),
    )


async def _read(repository: Repository, *args: str, stdin: bytes | None = None) -> GitResult:
    # With no protocol allowed, a partial clone cannot fetch through a program that its config names.
    env = {"GIT_ALLOW_PROTOCOL": "", "GIT_DIFF_OPTS": ""}
    config = {"core.bigFileThreshold": str(MAX_BYTES), "diff.suppressBlankEmpty": "false"}
    return await repository.git.run(
        repository.root, *args, stdin=stdin, env=env, config=config, timeout=TIMEOUT
    )


async def _diff_tree(repository: Repository, *args: str) -> GitResult:
    options = ("-r", "-M", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
    return await _read(repository, "diff-tree", *options, *args)


async def _sizes(repository: Repository, entries: list[ListingEntry]) -> dict[str, int]:
    asked = process.lines({blob for entry in entries for blob in entry.blobs if blob.strip("0")})
    found = await _read(repository, "cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=asked)
    return {blob: int(size) for blob, size in map(str.split, found.text.splitlines()) if size.isdigit()}


def _within_limits(
    entries: list[ListingEntry], sizes: dict[str, int], max_file_lines: int
) -> list[ListingEntry]:
    fitting, lines_left, bytes_left = [], max(MAX_LINES, max_file_lines), MAX_BYTES
    for entry in (entry for entry in entries if not entry.is_binary):
        lines, size = entry.additions + entry.deletions, sum(sizes.get(blob, 0) for blob in entry.blobs)
        if lines <= min(lines_left, max_file_lines) and size <= bytes_left:
            fitting.append(entry)
            lines_left, bytes_left = lines_left - lines, bytes_left - size
    return fitting


def _hunks(patch: bytes) -> dict[tuple[str, str], list[Hunk]]:
    """By the pair of blobs, which unlike a path is never quoted."""
    found = {}
    for section in re.split(rb"(?m)^diff --git ", patch):
        heading, *hunks = re.split(rb"(?m)^(?=@@ )", section)
        for blobs in filter(None, map(_BLOBS.match, heading.split(b"\n"))):
            found[blobs[1].decode(), blobs[2].decode()] = [_hunk(hunk) for hunk in hunks]
    return found


def _hunk(text: bytes) -> Hunk:
    header, *body = text.removesuffix(b"\n").split(b"\n")
    starts = _HUNK.match(header)
    assert starts
    old, new, lines = int(starts[1]), int(starts[2]), []
    for line in body:
        kind = _KINDS.get(line[:1], "context")
        in_old, in_new = kind in ("context", "removed"), kind in ("context", "added")
        lines.append(
            DiffLine(kind=kind, old=old if in_old else None, new=new if in_new else None, text=_cut(line[1:]))
        )
        old, new = old + in_old, new + in_new
    return Hunk(header=_cut(header), lines=lines)


def _file(entry: ListingEntry, hunks: dict[tuple[str, str], list[Hunk]], sizes: dict[str, int]) -> FileDiff:
    old, new = entry.blobs
    nothing = "0" * len(old)
    # A file that became a link is shown as deleted and added.
    pairs = [(old, nothing), (nothing, new)] if entry.letter == "T" else [(old, new)]
    own = [hunk for pair in pairs for hunk in hunks.get(pair, [])]
    is_left_out = entry.additions + entry.deletions > 0 and not own
    old_mode, new_mode = (mode if mode.strip("0") else None for mode in entry.modes)
    return FileDiff(
        path=as_text(entry.paths[-1]),
        old_path=as_text(entry.paths[0]) if entry.letter == "R" else None,
        status=_STATUSES.get(entry.letter, "modified"),
        old_mode=old_mode,
        new_mode=new_mode,
        additions=entry.additions,
        deletions=entry.deletions,
        size=sizes.get(new if new_mode else old),
        omitted="binary" if entry.is_binary else "too_large" if is_left_out else None,
        hunks=own,
    )


def _cut(line: bytes) -> str:
    text = line.decode(errors="replace")
    more = len(text) - MAX_LINE
    return f"{text[:MAX_LINE]}… [{more:,} more characters]" if more > 0 else text
