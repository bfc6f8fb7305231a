"""A snapshot from scratch, with one plain git call for each fact. It shares no code with the product."""

import os
from pathlib import Path

OPERATIONS = {"rebase-merge": "rebase", "MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick"}


def reference_snapshot(repo):
    def ask(*args):
        # Plain git would refresh the index, and so set off the whole reading that hides a wrong partial one.
        return (
            repo.git("--no-optional-locks", "-c", "diff.autoRefreshIndex=false", *args, check=False) or None
        )

    def drift(other):
        behind, ahead = ask("rev-list", "--left-right", "--count", f"{other}...HEAD").split()
        return {"ahead": int(ahead), "behind": int(behind)}

    head, branch = ask("rev-parse", "-q", "--verify", "HEAD"), ask("branch", "--show-current")
    git_dir = Path(ask("rev-parse", "--absolute-git-dir"))
    base = ask("symbolic-ref", "-q", "--short", "refs/remotes/origin/HEAD")
    base = base or (ask("rev-parse", "-q", "--verify", "main") and "main")
    upstream = branch and ask("for-each-ref", "--format=%(upstream:short)", f"refs/heads/{branch}")
    start = (
        ask("merge-base", base or "HEAD", "HEAD") if head else ask("hash-object", "-t", "tree", os.devnull)
    )
    unborn = {"ahead": 0, "behind": int(ask("rev-list", "--count", base)) if base and not head else 0}
    return {
        "remote": ask("remote", "get-url", "origin"),
        "branch": branch,
        "head": head,
        "detached": branch is None,
        "unborn": head is None,
        "linked": git_dir != Path(ask("rev-parse", "--path-format=absolute", "--git-common-dir")),
        "operation": next((name for file, name in OPERATIONS.items() if (git_dir / file).exists()), None),
        "base": base or branch,
        **(drift(base or "HEAD") if head else unborn),
        "upstream": upstream and {"ref": upstream, **drift(upstream), "gone": False},
        "dirty": bool(ask("status", "--porcelain")),
        **_counts(repo, ask, start),
        "unknown": [],
    }


def _counts(repo, ask, start):
    words = iter((ask("diff", "--numstat", "-z", "-M", start) or "").split("\0")[:-1])
    files, additions, deletions = set(), 0, 0
    for word in words:
        added, deleted, path = word.split("\t")
        files.add(path or (next(words), next(words))[1])
        additions, deletions = (
            additions + int(added.strip("-") or 0),
            deletions + int(deleted.strip("-") or 0),
        )
    for path in (ask("ls-files", "-z", "--others", "--exclude-standard") or "").split("\0")[:-1]:
        files.add(path)
        content = b"link" if (repo.path / path).is_symlink() else (repo.path / path).read_bytes()
        additions += 0 if b"\0" in content else len(content.splitlines())
    return {"files": len(files), "additions": additions, "deletions": deletions}
