"""A private git folder for sandboxed code, so that git works without changing the user's repository."""

import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tilldawn.git.worktree import Worktree

_SHARED_SETTINGS = (
    r"^(core\.(autocrlf|eol|filemode|ignorecase|symlinks|precomposeunicode)|extensions\.objectformat"
    r"|filter\..+\.(clean|smudge|process)|lfs\.repositoryformatversion)$"
)
_LFS = {"clean": "git-lfs clean -- %f", "smudge": "git-lfs smudge -- %f", "process": "git-lfs filter-process"}
_COPIED = ("shallow", "info/exclude", "info/attributes")


def readable(worktree: Worktree) -> list[Path]:
    """What the private folder borrows from the user's repository."""
    common = worktree.repository.common_dir
    found = [worktree.path / ".git", common / "objects", common / "lfs/objects"]
    with suppress(FileNotFoundError):
        lines = (common / "objects/info/alternates").read_text().splitlines()
        found += [(common / "objects" / line).resolve() for line in lines if line and line[0] != "#"]
    return found


async def create(worktree: Worktree, folder: Path, config: dict[str, str]) -> None:
    """Makes `folder` a repository at the branch's tip. The sandbox shows it in place of the git folder."""
    common, branch = worktree.repository.common_dir, f"refs/heads/{worktree.branch}"
    patterns = ("refs/heads", "refs/tags", "refs/remotes", _stash_ref(worktree))
    listed = await worktree.run("for-each-ref", "--format=%(objectname) %(refname)", *patterns)
    others = re.compile(r"\w+ refs/heads/tilldawn[/-]")
    refs = [line for line in listed.text.split("\n") if line.endswith(f" {branch}") or not others.match(line)]
    shutil.rmtree(folder, ignore_errors=True)
    for name in ("objects/info", "refs", "info", "hooks"):
        (folder / name).mkdir(parents=True)
    (folder / "objects/info/alternates").write_bytes(bytes(common / "objects") + b"\n")
    for line in [line for line in refs if line.endswith(f" {_stash_ref(worktree)}")]:
        refs.remove(line)
        _restore_stash(folder, line.split()[0])
    (folder / "HEAD").write_text(f"ref: {branch}\n")
    (folder / "packed-refs").write_bytes(os.fsencode("".join(f"{line}\n" for line in refs)))
    (folder / "config").write_bytes(os.fsencode("".join(_config_entry(*each) for each in config.items())))
    indexes = [*worktree.git_dir.glob("index"), *worktree.git_dir.glob("sharedindex.*")]
    for source, name in [*((each, each.name) for each in indexes), *((common / n, n) for n in _COPIED)]:
        with suppress(FileNotFoundError):
            shutil.copyfile(source, folder / name)


def _stash_ref(worktree: Worktree) -> str:
    return f"refs/tilldawn/stash/{worktree.path.name}"


def _restore_stash(folder: Path, commit: str) -> None:
    (folder / "refs/stash").write_text(f"{commit}\n")
    (folder / "logs/refs").mkdir(parents=True)
    entry = f"{'0' * len(commit)} {commit} tilldawn <tilldawn@localhost> 1 +0000\tFrom an earlier run\n"
    (folder / "logs/refs/stash").write_text(entry)


def outside_filters(config: dict[str, str]) -> dict[str, str]:
    """Those that need nothing but their standard input, and so can be served through a socket."""
    found = {key: value for key, value in config.items() if re.fullmatch(r"filter\..+\.(clean|smudge)", key)}
    return {key: value for key, value in found.items() if value and "%f" not in value}


async def settings(worktree: Worktree, submodules: Sequence[str]) -> dict[str, str]:
    """Only settings that say how files are stored. Others can hold credentials, as a remote's URL does."""
    found = await worktree.run("config", "-z", "--get-regexp", _SHARED_SETTINGS, ok=(0, 1))
    identity = await worktree.repository.write_config()
    settings = {key: identity[key] for key in ("user.name", "user.email")}
    for key, _, value in (entry.partition("\n") for entry in found.paths):
        if key.startswith("filter.lfs."):
            settings |= {f"filter.lfs.{name}": command for name, command in _LFS.items()}
        elif key.startswith("filter."):
            settings |= {key: value, f"{key.rpartition('.')[0]}.required": "true"}
        else:
            settings[key] = value or "true"
    settings["core.repositoryformatversion"] = "1" if "extensions.objectformat" in settings else "0"
    settings |= {"gc.auto": "0", "maintenance.auto": "false"}
    # They are filled already, so a setup's `git submodule update` has nothing to do.
    settings |= {f"submodule.{name}.update": "none" for name in submodules}
    return settings


def _config_entry(key: str, value: str) -> str:
    section, *subsection, name = key.split(".")
    heading = f"{section} {_quoted('.'.join(subsection))}" if subsection else section
    return f"[{heading}]\n{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


async def import_commits(worktree: Worktree, folder: Path, in_sandbox: Sequence[str]) -> bool:
    """Moves the branch to the private HEAD. False if there are commits that cannot be kept.

    `in_sandbox` goes before a command to run it where `folder` is seen, since its config is untrusted.
    """
    if not (folder / "logs").exists():
        return True
    ref, tip = f"refs/tilldawn/importing/{worktree.path.name}", (await worktree.tip()).commit
    upload_pack = f"--upload-pack={shlex.join([*in_sandbox, 'git', 'upload-pack'])}"
    options = ("-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc")
    # A fetch reads the HEAD of every worktree, and fails at one that is half made.
    async with worktree.repository.git.repository_lock(worktree.repository.common_dir), worktree.writing():
        checked = ("-c", "fetch.fsckObjects=true", "-c", "protocol.file.allow=always")
        await worktree.run("update-ref", "-d", _stash_ref(worktree))
        source = (str(worktree.git_dir), f"+HEAD:{ref}", *_side_work(worktree, folder))
        fetched = await worktree.run(*checked, "fetch", *options, upload_pack, *source, ok=(0, 1, 128))
        if fetched.code or (head := await worktree.repository.resolve(ref)) is None:
            return False
        await worktree.run("update-ref", "-d", ref)
        if not await worktree.repository.holds(head, tip):
            return False
        with_private = ("rev-list", "--full-history", f"{tip}..{head}", "--", *worktree.private)
        if worktree.private and (await worktree.run(*with_private)).out:
            return False
        _copy_lfs_objects(folder / "lfs/objects", worktree.repository.common_dir / "lfs/objects")
        await worktree.run("update-ref", f"refs/heads/{worktree.branch}", head, tip)
    return True


def _side_work(worktree: Worktree, folder: Path) -> list[str]:
    """Refspecs that keep the newest stash, and the other branches that were made or moved."""
    moved = (
        str(path.relative_to(folder / "refs/heads"))
        for path in (folder / "refs/heads").rglob("*")
        if path.is_file()
    )
    names = [
        name for name in islice(moved, 50) if name != worktree.branch and re.fullmatch(r"\w[\w/-]*", name)
    ]
    refspecs = [f"+refs/heads/{name}:refs/tilldawn/side/{worktree.path.name}/{name}" for name in names]
    return [
        *refspecs,
        *([f"+refs/stash:{_stash_ref(worktree)}"] if (folder / "refs/stash").is_file() else []),
    ]


def _copy_lfs_objects(source: Path, store: Path) -> None:
    for path in source.glob("*/*/*"):
        target = store / path.name[:2] / path.name[2:4] / path.name
        if path.resolve() != path or not path.is_file() or target.exists():
            continue
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == path.name:
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)
