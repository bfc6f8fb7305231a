"""Background fetches. They never prompt, move only remote-tracking refs, and leave no temporary files."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path

import psutil

from tilldawn.git.config import Config, hooks_off
from tilldawn.git.process import Git
from tilldawn.git.process_pool import Urgency

_SETTINGS = {"credential.interactive": "false", "fetch.writeCommitGraph": "false"}
_OPTIONS = (
    "--quiet",
    "--prune",
    "--no-tags",
    "--no-prune-tags",
    "--no-write-fetch-head",
    "--no-recurse-submodules",
    "--refmap=",
)
_TRACKING = re.compile(r"\+?[^:]+:refs/remotes/.+")


def refspecs(config: Config) -> list[str]:
    """Those of the main remote that cannot touch the user's own branches and tags."""
    specs = config.values.get(f"remote.{config.remote}.fetch", [])
    tracking = [spec for spec in specs if _TRACKING.fullmatch(spec)]
    return tracking and tracking + [spec for spec in specs if spec.startswith("^")]


async def fetch(git: Git, common_dir: Path, config: Config, timeout: float) -> None:
    # Git finds the repository by itself here, so it refuses one that belongs to another user.
    folder = common_dir.parent if common_dir.name == ".git" else common_dir
    if "push.useforceifincludes" not in config.values:
        # Or `git push --force-with-lease` would overwrite commits that only this fetch has seen.
        await git.run(
            folder, "config", "--local", "push.useForceIfIncludes", "true", urgency=Urgency.BACKGROUND
        )
    before = _temporary_packs(common_dir)
    try:
        await git.run(
            folder,
            *("fetch", *_OPTIONS, "--", config.remote or "origin", *refspecs(config)),
            config=_SETTINGS | hooks_off(config.values),
            urgency=Urgency.BACKGROUND,
            timeout=timeout,
        )
    finally:
        if left := _temporary_packs(common_dir) - before:
            await asyncio.to_thread(_remove_abandoned, left)


def _temporary_packs(common_dir: Path) -> set[Path]:
    return set((common_dir / "objects/pack").glob("tmp_*"))


def _remove_abandoned(packs: set[Path]) -> None:
    """A pack that some git still has open belongs to the user's own fetch."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name().startswith("git"):
                packs -= {Path(file.path) for file in process.open_files()}
    for pack in packs:
        pack.unlink(missing_ok=True)
