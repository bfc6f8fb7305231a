"""Fingerprints of error messages, with the parts that vary between tries masked out."""

import hashlib
import re

_PATH, _ABSOLUTE_PATH = r"[^\s'\"`(=]*/[^\s'\"`),]+", r"(?<![^\s'\"`(=])/[^\s'\"`),]+"
_MASKS = (
    (r"\x1b\[[0-9;]*[A-Za-z]", ""),
    (r"\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? (\d+ )?[A-Z][a-z]{2}\b", "<date>"),
    (_PATH, "<path>"),
    # Any word with a digit in it: numbers, times, ids and hashes.
    (r"[\w.:+-]*\d[\w.:+-]*( ?[AP]M\b)?", "<n>"),
    (r"\b[a-f]{7,}\b", "<n>"),
    (r"\s+", " "),
)
_MAX_WORD = re.compile(r"\S{200,}")


def mask(text: str, folder: str | None = None) -> str:
    """Paths within `folder` are kept, since they tell one failing test from another."""
    text = _MAX_WORD.sub("<long>", text.replace(f"{folder}/", "") if folder else text)
    for pattern, replacement in _MASKS:
        text = re.sub(_ABSOLUTE_PATH if folder and pattern == _PATH else pattern, replacement, text)
    return text.strip()


def key_of(masked: str) -> str:
    return hashlib.sha256(masked.encode()).hexdigest()[:16]
