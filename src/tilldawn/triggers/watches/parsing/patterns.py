"""Users' regular expressions, run with a time limit."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import regex

from tilldawn.triggers.watches.failure import PollFailure, Reason

BUDGET = 2.0


def compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.MULTILINE)


class PatternMatcher:
    """Applies regular expressions to one response, within a shared budget of CPU time."""

    def __init__(self) -> None:
        self._left = BUDGET

    def mask(self, patterns: Iterable[str], text: str) -> str:
        for pattern in patterns:
            with self._timed(pattern):
                text = compiled(pattern).sub("", text, timeout=self._left)
        return text

    def finds(self, pattern: str, text: str) -> bool:
        with self._timed(pattern):
            return bool(compiled(pattern).search(text, timeout=self._left))

    @contextmanager
    def _timed(self, pattern: str) -> Iterator[None]:
        began = time.process_time()
        try:
            yield
        except TimeoutError:
            detail = f"The patterns took over {BUDGET:g}s on this answer. Simplify {pattern!r}."
            raise PollFailure(Reason.TIMEOUT, detail) from None
        self._left = max(1e-3, self._left - (time.process_time() - began))
