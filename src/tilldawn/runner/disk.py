"""Tells when a machine has too little disk space to start more work."""

import shutil
from pathlib import Path

RESUME_FACTOR = 1.2
"""Hysteresis: starts resume only well above the limit, so that the alert does not flap."""


def free_mb(folder: Path) -> int:
    return shutil.disk_usage(folder).free // 10**6


class DiskSpace:
    """The free space of one folder's disk."""

    def __init__(self, folder: Path, min_free_mb: int) -> None:
        self._folder, self._min_free_mb = folder, min_free_mb
        self.shortage: str | None = None
        """What to tell the user, if the last check found too little."""

    def check(self) -> None:
        free, enough = free_mb(self._folder), self._min_free_mb * RESUME_FACTOR
        is_low = free < (enough if self.shortage else self._min_free_mb)
        message = (
            f"Only {free:,} MB are free in {self._folder}, so no cards start.\n"
            f"Starts resume at {enough:,.0f} MB; `tilldawn clean` removes finished worktrees."
        )
        self.shortage = message if is_low else None
