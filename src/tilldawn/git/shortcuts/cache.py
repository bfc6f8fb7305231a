"""Remembers git's answers, since starting it costs more than most questions do."""

from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")

MAX_CACHED = 512


class LruCache(Generic[T]):
    """Keeps results whose keys name all that they depend on, such as commit ids, and so never go stale."""

    def __init__(self) -> None:
        self._values: dict[Hashable, T] = {}

    def find(self, key: Hashable) -> T | None:
        return self.put(key, self._values.pop(key)) if key in self._values else None

    def put(self, key: Hashable, value: T) -> T:
        self._values[key] = value
        if len(self._values) > MAX_CACHED:
            del self._values[next(iter(self._values))]
        return value

    async def get(self, key: Hashable, compute: Callable[[], Awaitable[T]]) -> T:
        return self.put(key, self._values.pop(key) if key in self._values else await compute())
