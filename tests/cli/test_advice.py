"""Every command that a message advises is one that the command line accepts."""

import ast
import re
import shlex
from pathlib import Path

import typer

import tilldawn
from tilldawn.cli import build

KINDS = ("watch", "schedule", "webhook")


def sample(value):
    source = ast.unparse(value)
    return "KIND" if ".kind" in source else "runner" if source == "{role}" else "1"


def messages(tree):
    """Strings other than docstrings, with each interpolated value replaced by a sample."""
    skipped = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            skipped |= set(map(id, node.values))
            yield "".join(
                part.value if isinstance(part, ast.Constant) else sample(part) for part in node.values
            )
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in skipped:
            yield node.value


def advice():
    for path in Path(tilldawn.__file__).parent.rglob("*.py"):
        for text in messages(ast.parse(path.read_text())) if "`tilldawn " in path.read_text() else ():
            for is_order, line in re.findall(r"([Rr]un )?`tilldawn ([^`]+)`", text):
                # Without arguments, it may only name the command.
                if is_order or not re.fullmatch(r"[a-z ]+", line):
                    line = re.sub(r"\{\w*\}|\bID\b", "1", line)
                    yield from {line.replace("KIND", kind) for kind in KINDS}


def problem(command, line):
    words = shlex.split(line)
    try:
        while hasattr(command, "commands"):
            is_goal = command.name == "plan" and words[0] not in command.commands
            command = command.commands["new" if is_goal else words.pop(0)]
        command.make_context("tilldawn", words)
    except Exception as error:
        return f"{line}: {error!r}"
    return None


def test_advised_commands_are_complete():
    lines, command = set(advice()), typer.main.get_command(build())
    assert len(lines) > 30 and problem(command, "watch edit --new-baseline")
    assert [found for line in lines if not line.startswith("1") and (found := problem(command, line))] == []
