"""Parses TOML that people write, with errors that name the usual mistakes."""

import tomllib
from typing import Any

from tilldawn.core.errors import Invalid


def parse_toml(data: bytes, name: str, code: str) -> dict[str, Any]:
    """`name` is the file's name in errors, and `code` their code."""
    try:
        return tomllib.loads(data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n"))
    except UnicodeDecodeError:
        raise Invalid(code, f"{name} is not UTF-8 text; save it as UTF-8.") from None
    except RecursionError:
        raise Invalid(code, f"{name} is nested too deeply.") from None
    except ValueError as error:
        hint = "Text and durations need straight quotes, and single ones if they hold a backslash."
        hint += " Spaces must be plain ones, not no-break spaces."
        raise Invalid(code, f"{name} is not TOML: {error}. {hint}") from None
