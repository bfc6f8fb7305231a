"""What the report makes of a question."""

import pytest

from tests.support.night import Plan
from tilldawn.core.clock import MINUTE


@pytest.mark.contract
@pytest.mark.parametrize(("keep_going", "kind"), [(False, "productive"), (True, "wasted")])
def test_a_question_is_of_use_if_the_card_waits_for_the_answer(begin_night, keep_going, kind):
    night = begin_night(lambda order: Plan(MINUTE, changed=False))
    night.post("/api/shift/start", {"until": "1h"})
    night.add(agent="claude", keep_going=keep_going)
    night.post("/api/run/ask", {"text": "Which port?"}, token=night.runner.orders[-1].token)
    night.pass_time(MINUTE + 1)

    assert night.get("/api/report")[f"{kind}_seconds"] == MINUTE
