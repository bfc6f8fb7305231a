"""Reads sums of money and token counts as people type them."""

import re

_AMOUNT = re.compile(r"(\d{1,3}(?:[,_ ]\d{3})+|\d*)(\.\d+)?(e\d{1,2})? ?(k|m|million|b|billion)?")
_FACTORS = {"k": 1e3, "m": 1e6, "b": 1e9}


def parse_dollars(text: str) -> float:
    if (value := _number(re.sub(r"^(us)?\$ ?| ?(\$|usd|dollars?)$", "", text.strip().lower()))) is None:
        raise ValueError(f"Invalid amount {text[:40]!r}. Use 40, $40 or 12.50.")
    return value


def parse_tokens(text: str) -> int:
    value = _number(text.strip().lower().removesuffix("tokens").strip())
    # "1.000" is a thousand in many countries.
    if value is None or value != round(value) or re.fullmatch(r"\d+\.\d{3}", text.strip()):
        raise ValueError(f"Invalid token count {text[:40]!r}. Use 500000, 1,000,000 or 2M.")
    return round(value)


def _number(text: str) -> float | None:
    if len(text) > 40 or not (found := _AMOUNT.fullmatch(text)) or not (found[1] or found[2]):
        return None
    value = float(re.sub(r"[,_ ]", "", found[1]) + (found[2] or "") + (found[3] or ""))
    return round(value * _FACTORS[found[4][0]], 6) if found[4] else value
