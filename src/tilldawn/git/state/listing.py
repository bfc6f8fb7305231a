"""Reads the list of changed files that git's diff commands print."""

from dataclasses import dataclass

OPTIONS = ("-z", "--raw", "--numstat")


@dataclass
class ListingEntry:
    """One changed file, as `--raw --numstat` reports it."""

    modes: tuple[str, str]
    blobs: tuple[str, str]
    letter: str
    paths: list[str]
    """Two for a rename, the old one first."""
    is_counted: bool = False
    """Git leaves out a file of the working tree that turns out to be as it was."""
    is_binary: bool = False
    additions: int = 0
    deletions: int = 0


def entries(records: list[str]) -> list[ListingEntry]:
    """Git lists every file in the raw form, and then again with its counts."""
    items, found = iter(records), dict[str, ListingEntry]()
    for record in items:
        if record.startswith(":"):
            old_mode, new_mode, old, new, change = record[1:].split()
            paths = [next(items) for _ in range(2 if change[0] == "R" else 1)]
            found[paths[-1]] = ListingEntry((old_mode, new_mode), (old, new), change[0], paths)
            continue
        additions, deletions, path = record.split("\t", 2)
        entry = found[path or (next(items), next(items))[1]]
        entry.is_counted, entry.is_binary = True, additions == "-"
        if not entry.is_binary:
            entry.additions += int(additions)
            entry.deletions += int(deletions)
    return list(found.values())
