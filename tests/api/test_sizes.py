"""What is too large is refused before it is validated, and what merely looks so is not."""

import pytest

from tilldawn.api.sizes import MAX_VALUES


@pytest.mark.contract
def test_a_body_with_too_many_values_is_refused_whole(night):
    answer = night.request("POST", "/api/cards", {f"key{number}": 0 for number in range(MAX_VALUES + 1)})

    assert (answer.status_code, "100,000 values" in answer.json()["detail"]) == (413, True)


@pytest.mark.contract
def test_the_commas_of_a_text_are_no_values(night):
    prompt = '\\", ,"' * MAX_VALUES

    assert night.card(night.add(prompt, run=":", draft=True))["prompt"] == prompt
