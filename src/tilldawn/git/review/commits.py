"""Writes the commits that stay in a repository's history, as the user's git settings ask."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from tilldawn.git.process import GitError, as_text
from tilldawn.git.repository import Repository
from tilldawn.protocol.jobs import CommitHook

SIGN_TIMEOUT = 60
MAX_HOOK_FILE = 64 << 10
MAX_HOOK_FILES = 50
RECENT_SUBJECTS = 10
HOOK = "commit-msg"


@dataclass(frozen=True)
class Committer:
    """Makes commits without a checkout or a ref."""

    repository: Repository
    config: dict[str, str]
    signs: bool = False

    @classmethod
    async def unsigned(cls, repository: Repository) -> Self:
        return cls(repository, await repository.write_config())

    @classmethod
    async def as_configured(cls, repository: Repository) -> Self:
        signs = await _users_setting(repository, "bool", "commit.gpgSign") == "true"
        return cls(repository, await repository.write_config(), signs)

    async def commit(self, tree: str, parents: list[str], message: str, author: str | None = None) -> str:
        """`author` is `NAME <EMAIL>`; by default, git's own identity."""
        name, _, email = (author or "").removesuffix(">").partition("<")
        env = {"GIT_AUTHOR_NAME": name.strip(), "GIT_AUTHOR_EMAIL": email} if author else {}
        options = [
            *(["-S"] if self.signs else []),
            *(f for each in dict.fromkeys(parents) for f in ("-p", each)),
        ]
        config = self.config | {"i18n.commitEncoding": "UTF-8"}
        text = message.rstrip().encode(errors="replace") + b"\n"
        args = ("commit-tree", *options, tree)
        return (
            await self.repository.git.run(
                self.repository.root, *args, stdin=text, env=env, config=config, timeout=SIGN_TIMEOUT
            )
        ).text


async def recent_subjects(repository: Repository, commit: str) -> list[str]:
    options = (f"--max-count={RECENT_SUBJECTS}", "--no-merges", "--no-commit-header", "--format=%s")
    listed = await repository.git.run(repository.root, "rev-list", *options, commit, "--")
    return [subject[:200] for subject in as_text(listed.text).splitlines()]


async def commit_hook(repository: Repository, base: str) -> CommitHook | None:
    """The `commit-msg` hook that a commit on `base` would run, with the files that lie beside it."""
    setting = await _users_setting(repository, "path", "core.hooksPath")
    folder = repository.root / (setting or repository.common_dir / "hooks")
    is_in_checkout = setting and folder.is_relative_to(repository.root) and ".." not in folder.parts
    inside = PurePosixPath(folder.relative_to(repository.root)) if is_in_checkout else None
    if inside and ".git" in inside.parts:
        inside = None
    if inside:
        tracked = await repository.git.run(repository.root, "ls-tree", base, "--", str(inside / HOOK))
        if tracked.out:
            return None if tracked.text.startswith("100644") else CommitHook(folder=str(inside))
    if not ((hook := folder / HOOK).is_file() and hook.stat().st_mode & 0o100):
        return None
    if hook.stat().st_size > MAX_HOOK_FILE:
        raise GitError(f"The hook {hook} is over {MAX_HOOK_FILE >> 10} KiB. Merge with --no-verify.")
    beside = [path for path in sorted(folder.iterdir()) if _is_script(path)][:MAX_HOOK_FILES]
    files = {as_text(path.name): path.read_bytes().decode(errors="replace") for path in (hook, *beside)}
    return CommitHook(folder=inside and str(inside), files=files)


def _is_script(path: Path) -> bool:
    return path.is_file() and path.suffix != ".sample" and path.stat().st_size <= MAX_HOOK_FILE


async def _users_setting(repository: Repository, kind: str, key: str) -> str | None:
    """Tilldawn's own value comes last, and is passed over."""
    args = ("config", "-z", f"--type={kind}", "--get-all", key)
    values = (await repository.git.run(repository.root, *args)).paths
    return values[-2] if len(values) > 1 else None
