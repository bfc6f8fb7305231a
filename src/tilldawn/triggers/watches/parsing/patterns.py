"""People's regular expressions, with a bound on the time that they take."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import regex

from tilldawn.triggers.watches.failure import PollFailure, Reason

BUDGET = 2.0


def compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.MULTILINE)


class Patterns:
    """All uses of one of these share one budget of processor time."""

    def __init__(self) -> None:
        self._left = BUDGET

    def mask(self, patterns: Iterable[str], text: str) -> str:
        for pattern in patterns:
            with self._spending(pattern):
                text = compiled(pattern).sub("", text, timeout=self._left)
        return text

    def finds(self, pattern: str, text: str) -> bool:
        with self._spending(pattern):
            return bool(compiled(pattern).search(text, timeout=self._left))

    @contextmanager
    def _spending(self, pattern: str) -> Iterator[None]:
        began = time.process_time()
        try:
            yield
        except TimeoutError:
            said = f"The patterns took over {BUDGET:g}s on this answer. Simplify {pattern!r}."
            raise PollFailure(Reason.TIMEOUT, said) from None
        self._left = max(1e-3, self._left - (time.process_time() - began))
