"""The form of each program's table of errors."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tilldawn.protocol.messages import Outcome


class ErrorRule(NamedTuple):
    """If `pattern` is found in that field of the program's error report, the run has this outcome."""

    field: str
    pattern: str
    outcome: Outcome
    rejects_session: bool = False
    """Continuing the session cannot work, but a new one may."""
    concerns_model: bool = False
    """Other models may still work."""


def first_match(rules: Iterable[ErrorRule], report: Mapping[str, object]) -> ErrorRule | None:
    for rule in rules:
        if (value := report.get(rule.field)) and re.search(rule.pattern, str(value), re.IGNORECASE):
            return rule
    return None
