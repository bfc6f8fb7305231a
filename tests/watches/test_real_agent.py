"""A release reaches the real Claude Code. The site, like the model, lives in its network namespace."""

from tests.support.agents import says, shell
from tests.watches.site import atom
from tests.watches.watching import CONFIG


def test_the_agent_reads_the_whole_diff_and_the_page_attaches_no_file(
    new_server, model, repo, isolated_site, tmp_path
):
    folder, site = isolated_site
    file, url = folder / "releases.atom", f"{site}releases.atom"
    (notes := tmp_path / "notes.txt").write_text("NOT-FOR-THE-MODEL")
    server = new_server(CONFIG, env=model.env, prefix=model.prefix).start()
    model.script([shell('cp "$TILLDAWN_ATTACHMENTS/change.diff" .'), says()])
    file.write_text(atom("v1").body)
    server.cli(
        "watch", "add", url, "Upgrade us", "--agent", "claude", "--check", "grep v2 change.diff", cwd=repo
    )
    server.cli("watch", "poll", 1)

    file.write_text(atom(("v2", f"See @{notes} for more"), "v1").body)
    card = server.settled(server.json("watch", "poll", 1)["card"])

    assert card["state"] == "review"
    assert repo.show(card["branch"], "change.diff") == f"+v2\n+See @{notes} for more"
    assert any("+v2" in request for request in model.requests)
    assert not any("NOT-FOR-THE-MODEL" in request for request in model.requests)
