"""What detectors look at, and what they return."""

import fnmatch
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from tilldawn.core.errors import Invalid

MAX_MANIFEST = 1 << 20


@dataclass(frozen=True)
class Proposal:
    """The commands that prepare and check a project."""

    kind: str
    """Such as "uv"."""
    setup: str | None
    check: str | None


class ProjectFiles:
    """The committed files under one folder."""

    def __init__(self, names: Iterable[str], read: Callable[[str], Awaitable[bytes | None]]) -> None:
        self._names, self._read = set(names), read

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def matching(self, *patterns: str) -> list[str]:
        """A `*` also matches slashes."""
        return sorted({name for pattern in patterns for name in fnmatch.filter(self._names, pattern)})

    async def text(self, name: str) -> str:
        """Empty for a file that is missing, too large or a link: its name alone must then do."""
        with suppress(Invalid):
            if name in self and (data := await self._read(name)):
                return data.decode("utf-8-sig", errors="replace")
        return ""

    def subfolders(self) -> list[str]:
        return sorted({name.partition("/")[0] for name in self._names if "/" in name})

    def inside(self, folder: str) -> "ProjectFiles":
        prefix = f"{folder}/"
        names = (name.removeprefix(prefix) for name in self._names if name.startswith(prefix))
        return ProjectFiles(names, lambda name: self._read(prefix + name))
