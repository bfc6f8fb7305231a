import os

import pytest

from tests.workspaces.harness import EngineHarness


@pytest.fixture
def new_harness(monkeypatch, tmp_path):
    """Makes the test's `EngineHarness`. Its git has `tmp_path/gitconfig` for its only config."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", os.devnull)
    harnesses = []

    def begin(**settings):
        harnesses.append(EngineHarness(**settings))
        return harnesses[-1]

    yield begin
    for harness in harnesses:
        harness.close()


@pytest.fixture
def harness(new_harness):
    return new_harness(fetch=False)
