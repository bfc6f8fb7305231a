"""A failure's cause: its own words, without what differs from one try to the next."""

import hashlib
import re

_MASKS = (
    (r"\x1b\[[0-9;]*[A-Za-z]", ""),
    (r"\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? (\d+ )?[A-Z][a-z]{2}\b", "<date>"),
    (r"[^\s'\"`(=]*/[^\s'\"`),]+", "<path>"),
    # Any word with a digit in it: numbers, times, ids and hashes.
    (r"[\w.:+-]*\d[\w.:+-]*( ?[AP]M\b)?", "<n>"),
    (r"\b[a-f]{7,}\b", "<n>"),
    (r"\s+", " "),
)
_MAX_WORD = re.compile(r"\S{200,}")


def mask(text: str) -> str:
    text = _MAX_WORD.sub("<long>", text)
    for pattern, replacement in _MASKS:
        text = re.sub(pattern, replacement, text)
    return text.strip()


def key_of(masked: str) -> str:
    return hashlib.sha256(masked.encode()).hexdigest()[:16]
