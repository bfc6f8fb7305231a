"""The size of finished work, with one git process for each repository."""

import asyncio
import re
from collections import defaultdict, deque
from pathlib import Path

from tilldawn.git import process
from tilldawn.git.process import Git, GitError
from tilldawn.reports.views import CardLine, DiffStat

TIMEOUT = 5.0
_ENTRY = re.compile(r"^([0-9a-f]+)\n( \d.*)?", re.MULTILINE)


async def with_diffs(git: Git, lines: list[CardLine]) -> list[CardLine]:
    by_repository = defaultdict(list)
    for line in lines:
        if line.repo and line.change:
            by_repository[Path(line.repo)].append(line)
    parts = await asyncio.gather(*(_diffs(git, *each) for each in by_repository.items()))
    found = {card: diff for part in parts for card, diff in part.items()}
    return [line.model_copy(update={"diff": found.get(line.card)}) for line in lines]


async def _diffs(git: Git, repository: Path, lines: list[CardLine]) -> dict[int, DiffStat]:
    """Diff sizes by card id, without the cards whose repository or commit is gone."""
    # Git takes the second commit on a line for the parent of the first, and skips a line it cannot find.
    pairs = process.lines(f"{line.change[1]} {line.change[0]}" for line in lines if line.change)
    args = ("diff-tree", "--stdin", "--always", "-r", "-M", "--shortstat")
    try:
        output = await git.run(repository, *args, stdin=pairs, timeout=TIMEOUT)
    except GitError:
        return {}
    entries, found = deque(_ENTRY.findall(output.text)), {}
    for line in lines:
        if entries and line.change and entries[0][0] == line.change[1]:
            counts = {word: int(n) for n, word in re.findall(r"(\d+) (file|ins|del)", entries.popleft()[1])}
            files, additions, deletions = (counts.get(word, 0) for word in ("file", "ins", "del"))
            found[line.card] = DiffStat(files=files, additions=additions, deletions=deletions)
    return found
