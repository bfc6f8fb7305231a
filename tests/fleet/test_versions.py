"""Formats carry a version."""

import hashlib
import json

from pydantic import TypeAdapter

from tests.support import sqlite_only
from tilldawn.messages import VERSION, Capacity, ToRunner, ToServer

FORMATS = {2: "f5128aadb988"}


def shape(schema):
    """A JSON schema without its prose and defaults."""
    if isinstance(schema, dict):
        return {key: shape(value) for key, value in schema.items() if key not in ("description", "default")}
    return schema


def test_a_change_to_the_messages_needs_a_new_version():
    schema = TypeAdapter(ToRunner | ToServer).json_schema()
    del schema["$defs"]["Recipe"]  # each runner says which options it has
    assert (
        hashlib.sha256(json.dumps(shape(schema), sort_keys=True).encode()).hexdigest()[:12]
        == FORMATS[VERSION]
    )


@sqlite_only
def test_a_runner_gets_no_card_with_an_option_that_it_lacks(night):
    older = Capacity(slots=4, agents=[], options=["run"])
    night.call(lambda: night.runner.send(older))
    plain, checked = night.add(run="true"), night.add(run="true", check="true")
    assert [order.card for order in night.runner.orders] == [plain]
    assert json.loads(night.runner.orders[0].model_dump_json())["recipe"] == {"run": "true"}
    assert "upgrade" in night.card(checked)["why"]
