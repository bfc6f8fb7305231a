import pytest

from tilldawn import config
from tilldawn.core.errors import Invalid
from tilldawn.core.home import Home


@pytest.mark.parametrize("key", ["slots", "relay.port", "budget.daily_usd", "agents.claude.limit"])
def test_a_setting_does_not_take_true_for_one(tmp_path, key):
    (tmp_path / "config.toml").write_text(f"{key} = true")
    with pytest.raises(Invalid, match=f"{key}: give a number"):
        config.load(Home(tmp_path))


def test_a_card_does_not_take_true_for_one(night):
    night.add()
    for field in ({"priority": True}, {"after": [True]}):
        assert "give a number" in night.request("POST", "/api/cards", {"prompt": "x", **field}).text
