import pytest

from tests.support.repos import add_remote


@pytest.fixture
def server(shared_server):
    return shared_server


@pytest.fixture
def reviewed(server, repo):
    """Runs a command as a card, and returns the card in review."""

    def run(command, **fields):
        card = server.settled(server.add(run=command, repo=repo, **fields))
        assert card["state"] == "review", card["why"]
        return card

    return run


@pytest.fixture
def remote(repo, tmp_path):
    return add_remote(repo, tmp_path / "remote.git")
