"""Lets git trust a new checkout's index.

Git compares times to the second. It cannot tell an edit to a file that is as young as the index, so every
status reads all such files again, at ten times the cost. Dating them back ends that, and hides no edit.
"""

import os
import stat
from pathlib import Path

_SECOND = 1_000_000_000


def date_back(folder: Path, index: Path) -> bool:
    """Dates the files of the index's own second just before it. Returns whether there were no others."""
    second, is_all = index.stat().st_mtime_ns // _SECOND * _SECOND, True
    for _, _, names, parent in os.fwalk(folder):
        for name in names:
            found = os.lstat(name, dir_fd=parent)
            if found.st_mtime_ns < second:
                is_all &= name == ".git"
            elif stat.S_ISREG(found.st_mode):
                os.utime(name, ns=(found.st_atime_ns, second - 1), dir_fd=parent)
    return is_all
