"""`git status`, of a whole checkout or of some paths."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from tilldawn.git.state.facts import ReadOnlyGit

MAX_PATHS = 200
"""Beyond this many, naming the paths costs git more than looking at all."""
NO_FILE = ".git/refs"
"""A path that matches no file, so that `git status` reports only the branch."""

# Git would run itself inside each submodule, under that one's config.
SKIP_SUBMODULE_FILES = "--ignore-submodules=dirty"
_OPTIONS = ("--porcelain=v2", "-z", "--branch", "--ahead-behind", "--no-renames", SKIP_SUBMODULE_FILES)
_DETACHED = "(detached)"


@dataclass
class WorktreeStatus:
    """The parsed output of `git status`."""

    head: str | None = None
    branch: str | None = None
    upstream: str | None = None
    ahead_behind: tuple[int, int] | None = None
    """Ahead and behind; None if the upstream is gone."""
    changed: set[str] = field(default_factory=set)
    untracked: set[str] = field(default_factory=set)
    ignored: set[str] = field(default_factory=set)
    """As among the untracked, a folder ends in a slash."""
    old_blobs: dict[str, str] = field(default_factory=dict)
    """The mode and the id that changed files have in the head."""

    def merged_with(self, earlier: "WorktreeStatus", paths: Collection[str]) -> "WorktreeStatus":
        """This status of `paths`, completed by an earlier one of everything."""
        kept = outside(earlier.changed, paths)
        return replace(
            self,
            changed=self.changed | kept,
            old_blobs=self.old_blobs
            | {path: earlier.old_blobs[path] for path in kept & earlier.old_blobs.keys()},
            untracked=self.untracked | outside(earlier.untracked, paths),
            ignored=self.ignored | outside(earlier.ignored, paths),
        )


def outside(entries: Collection[str], paths: Collection[str]) -> set[str]:
    """The entries that are neither one of `paths` nor in one."""
    folders = tuple(f"{path}/" for path in paths)
    return {entry for entry in entries if entry not in paths and not entry.startswith(folders)}


async def read_status(git: ReadOnlyGit, paths: Collection[str] | None) -> WorktreeStatus:
    """Of everything if `paths` is None."""
    listed = await git.run(
        "status", *_OPTIONS, "--untracked-files=all", "--ignored=matching", "--", *paths or ()
    )
    status = WorktreeStatus()
    for record in listed.paths:
        if record[0] == "#":
            _parse_header(status, *record.split(" ", 2)[1:])
        elif record[0] == "1":
            _, _, _, mode, _, _, blob, _, path = record.split(" ", 8)
            status.changed.add(path)
            status.old_blobs[path] = f"{mode} {blob}"
        elif record[0] == "u":
            status.changed.add(record.split(" ", 10)[-1])
        else:
            (status.untracked if record[0] == "?" else status.ignored).add(record[2:])
    if status.branch == _DETACHED and await _is_detached(git):
        status.branch = None
    return status


async def _is_detached(git: ReadOnlyGit) -> bool:
    """`git status` has the same word for no branch as for a branch of that name."""
    if (git.checkout.common_dir / "reftable").is_dir():
        return (await git.run("branch", "--show-current")).text == ""
    return not (git.checkout.git_dir / "HEAD").read_bytes().startswith(b"ref:")


def _parse_header(status: WorktreeStatus, name: str, value: str) -> None:
    if name == "branch.oid" and value != "(initial)":
        status.head = value
    elif name == "branch.head":
        status.branch = value
    elif name == "branch.upstream":
        status.upstream = value
    elif name == "branch.ab":
        ahead, behind = value.split()
        status.ahead_behind = int(ahead), -int(behind)
