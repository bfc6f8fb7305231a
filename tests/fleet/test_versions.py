"""Formats carry a version."""

import hashlib
import json

from pydantic import TypeAdapter

from tilldawn.protocol.jobs import VERSION, StepResult, StepSpec
from tilldawn.protocol.messages import Capacity, ToRunner, ToServer
from tilldawn.runner import steps

STEPS = ("merge_parents", "setup", "baseline", "agent", "commit", "check", "score")
FORMATS = {3: "aeb1629fe9d7"}


def shape(schema):
    """A JSON schema without its prose and defaults."""
    if isinstance(schema, dict):
        return {key: shape(value) for key, value in schema.items() if key not in ("description", "default")}
    return schema


def test_a_change_to_the_messages_needs_a_new_version():
    steps.load_all()
    # A new kind of step needs no new version, since each runner says which it has.
    known = [kinds[name] for kinds in (StepSpec.kinds, StepResult.kinds) for name in STEPS if name in kinds]
    schema = TypeAdapter(tuple[ToRunner, ToServer, *known]).json_schema()
    del schema["$defs"]["RunOptions"]  # each runner says which options it has
    assert (
        hashlib.sha256(json.dumps(shape(schema), sort_keys=True).encode()).hexdigest()[:12]
        == FORMATS[VERSION]
    )


def test_a_runner_gets_no_card_with_an_option_that_it_lacks(night):
    older = Capacity(slots=4, agents=[], options=["run"])
    night.call(lambda: night.runner.send(older))
    plain, checked = night.add(run="true"), night.add(run="true", check="true")
    assert [order.card for order in night.runner.orders] == [plain]
    assert json.loads(night.runner.orders[0].model_dump_json())["options"] == {"run": "true"}
    assert "upgrade" in night.card(checked)["why"]


def test_a_runner_that_lacks_a_step_gets_no_card(night):
    night.call(lambda: night.runner.send(Capacity(slots=4, agents=[], steps=["agent"])))
    assert "upgrade" in night.card(night.add(run="true"))["why"]
