import os

import pytest

from tests.workspaces.bay import Bay


@pytest.fixture
def open_bay(monkeypatch, tmp_path):
    """Makes the test's `Bay`. Its git has `tmp_path/gitconfig` for its only config."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", os.devnull)
    bays = []

    def begin(**settings):
        bays.append(Bay(**settings))
        return bays[-1]

    yield begin
    for bay in bays:
        bay.close()


@pytest.fixture
def bay(open_bay):
    return open_bay(fetch=False)
