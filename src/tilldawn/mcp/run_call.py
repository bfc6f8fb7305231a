"""One call of a run's tool, in a process of its own: the arguments come in, and the answer goes out."""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tilldawn.client import Client, NoServer
from tilldawn.core.clock import DAY, MINUTE
from tilldawn.core.errors import Invalid, UserError
from tilldawn.mcp.for_run import tools

RESTART_TIMEOUT = 5 * MINUTE
_SENT_AS_TEXT = {"finish": "summary", "ask": "question"}


def main(tool: str) -> None:
    """It exits with status 1 if the answer is an error."""
    try:
        answer, status = _call(tool, json.load(sys.stdin.buffer)), 0
    except (UserError, NoServer) as error:
        answer, status = str(error), 1
    sys.stdout.buffer.write(answer.encode(errors="replace"))
    sys.exit(status)


def _call(tool: str, arguments: object) -> str:
    body = _fitted(arguments, tools(os.environ)[tool][1])
    if tool in _SENT_AS_TEXT:
        body["text"] = body.pop(_SENT_AS_TEXT[tool])
    if tool == "finish":
        body["commit_message"] = body.get("commit_message") or None
        _note_question(has_asked=False)
    answer = _post(tool, body)
    if tool == "ask":
        _note_question(has_asked=True)
    return answer


def _fitted(value: Any, schema: Any) -> Any:
    """Models send lists and flags as JSON in a string, null for what they leave out, and unknown names."""
    if isinstance(value, str) and schema["type"] != "string":
        with suppress(ValueError):
            value = json.loads(value)
    if schema["type"] == "array" and isinstance(value, list):
        return [_fitted(item, schema["items"]) for item in value]
    if schema["type"] != "object":
        return value
    given = value if isinstance(value, dict) else {}
    if missing := [name for name in schema["required"] if given.get(name) is None]:
        raise Invalid("bad_arguments", f"Missing: {', '.join(missing)}.")
    known = schema["properties"].items()
    return {name: _fitted(given[name], inner) for name, inner in known if given.get(name) is not None}


def _post(tool: str, body: object) -> str:
    """Runs outlive the server, so a call waits for it to come back."""
    client, began = Client(), time.monotonic()
    while True:
        try:
            return str(client.request("POST", f"/api/run/{tool}", body, timeout=DAY)["text"])
        except NoServer:
            if time.monotonic() - began > RESTART_TIMEOUT:
                raise
            time.sleep(1)


def _note_question(has_asked: bool) -> None:
    """Tells the runner, which starts no reviewer for work that waits for an answer."""
    if marker := os.environ.get("TILLDAWN_ASKED"):
        Path(marker).touch() if has_asked else Path(marker).unlink(missing_ok=True)
