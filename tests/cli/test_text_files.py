"""Prompts as editors save them."""

import pytest

from tilldawn.cli.options import read_prompt
from tilldawn.core.errors import UserError
from tilldawn.options.models import MAX_PROMPT

PROMPT = "Fix the café\n\nIts “total” is wrong.\n"


@pytest.fixture
def piped(tmp_path, monkeypatch):
    def piped(content):
        (tmp_path / "prompt").write_bytes(content)
        with (tmp_path / "prompt").open() as file:
            monkeypatch.setattr("sys.stdin", file)
            return read_prompt("-")

    return piped


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_byte_order_marks_and_line_ends_make_no_difference(piped, encoding, newline):
    assert piped(PROMPT.replace("\n", newline).encode(encoding)) == PROMPT


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused_with_the_fix(piped, encoding):
    with pytest.raises(UserError, match="save it as UTF-8"):
        piped(PROMPT.encode(encoding))


def test_a_long_prompt_is_whole_or_refused(piped):
    assert len(piped(b"x" * MAX_PROMPT)) == MAX_PROMPT
    with pytest.raises(UserError, match="at most 1 MiB"):
        piped(b"x" * (MAX_PROMPT + 1))
