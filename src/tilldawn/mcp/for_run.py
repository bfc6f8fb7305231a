"""The tools of a run's agent. Each stands for one route of the API, which checks the values."""

from collections.abc import Mapping

Schema = dict[str, object]

_TEXT: Schema = {"type": "string"}
_FLAG: Schema = {"type": "boolean"}
_NUMBER: Schema = {"type": "integer"}


def _object(required: Schema, **optional: Schema) -> Schema:
    return {"type": "object", "properties": required | optional, "required": [*required]}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


_OF_AUTHOR = {
    "finish": (
        "Say that the task is done, with a short summary for the person who reviews it. Then stop.\n\n"
        "`commit_message` describes all of your work, in the style of the repository's history. Set "
        "`no_change` if the task needs no change to the repository. If you could not do it, use `ask`.",
        _object({"summary": _TEXT}, commit_message=_TEXT, no_change=_FLAG),
    ),
    "ask": (
        "Ask the person who gave you the task. The answer may take hours, so ask only if you must.",
        _object({"question": _TEXT}),
    ),
    "note": (
        "Leave a note in the card's history, such as a decision or something that you noticed.",
        _object({"text": _TEXT}),
    ),
    "add_card": (
        "Queue a separate task. An agent takes it up after yours, on top of your work.",
        _object({"prompt": _TEXT}, title=_TEXT),
    ),
    "propose_plan": (
        "Only if you were asked for a plan: propose all of its cards, in order, for a person to start.\n\n"
        "`check` is a shell command that passes once the card is done. `after` holds the positions in "
        "this list, counted from 1, of the earlier cards that it builds on.",
        _object(
            {"cards": _list(_object({"title": _TEXT, "prompt": _TEXT}, check=_TEXT, after=_list(_NUMBER)))}
        ),
    ),
    "score": (
        "Run this card's score command on your folder as it is now. It waits until the machine is free.",
        _object({}),
    ),
}
_OF_REVIEWER = {
    "verdict": (
        "Approve the work, or object to it. Its author gets an objection with its comments.",
        _object(
            {"approve": _FLAG, "summary": _TEXT},
            comments=_list(_object({"file": _TEXT, "text": _TEXT}, line=_NUMBER)),
        ),
    )
}


def tools(env: Mapping[str, str]) -> dict[str, tuple[str, Schema]]:
    """The description and the arguments of each, by name."""
    return _OF_REVIEWER if "TILLDAWN_REVIEWER" in env else _OF_AUTHOR
