"""A restored board starts on a machine that has changed since the backup."""

import pytest

from tilldawn.board.runners import servers


@pytest.mark.parametrize(("own", "other"), [("local", "local-2"), ("local-2", "local")])
def test_a_server_keeps_its_name_and_can_free_the_cards_of_other_servers(night, own, other):
    def share_the_board(tx):
        for name in (own, other):
            servers._enter(tx, name, night.server.name if name == own else "sibling")

    night.write(share_the_board)
    night.restart()

    assert night.server.runner_name == own
    (alert,) = night.alerts("server_gone")
    assert f"revoke {other}`" in alert["message"]
    night.post(f"/api/runners/{other}/revoke")
    assert night.get("/api/alerts")["items"] == []


def test_commits_that_the_board_does_not_know_of_go_to_review(server, repo):
    card = server.api.post(
        "/api/cards", {"prompt": "x", "run": "true", "repo": str(repo.path), "draft": True}
    )
    repo.git("switch", "-c", card["branch"])
    repo.commit({"work": "done after the backup\n"})
    repo.git("switch", "main")
    server.cli("resume", card["id"])
    assert server.settled(card["id"])["state"] == "review"
