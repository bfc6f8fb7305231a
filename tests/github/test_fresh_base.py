def test_a_pull_requests_base_is_fetched_when_its_card_starts(new_server, repo, github, tmp_path):
    server = new_server(f'[review]\ngh = "{github.program}"\n').start()
    first, second = (server.add(run="cp news copy", repo=repo, pr=True, draft=True) for _ in range(2))
    newest = github.push_as_colleague("main", {"news": "of the night\n"})
    server.api.post(f"/api/cards/{first}/resume")
    card = server.settled(first)
    assert (card["state"], card["base_commit"]) == ("review", newest)
    assert [file["path"] for file in server.json("diff", first)["files"]] == ["copy"]

    repo.git("remote", "set-url", "origin", tmp_path / "unreachable")
    server.api.post(f"/api/cards/{second}/resume")
    card = server.until(second, lambda card: card["not_before"])
    assert (card["runs"][0]["outcome"], card["totals"]["failures"]) == ("transient", 0)
    assert "cannot be fetched from origin" in card["why"]
