"""Correcting a watch, and previewing an edit."""

from tests.watches.site import Reply


def test_a_watch_whose_repository_has_moved_can_be_corrected(watching, repo, tmp_path):
    watch = watching.add("<p>one", card={"repo": str(repo.path)})
    moved = repo.path.rename(tmp_path / "moved")
    assert watching.poll(watch, "<p>two")["status"] == "failed"

    assert watching.edit(watch, every="2h").json()["every"] == 7200
    assert watching.edit(watch, every=None).json()["every"] == 3600
    assert watching.edit(watch, card={"check": "make"}).status_code == 422
    assert watching.edit(watch, card={"repo": str(moved)}).status_code == 200
    poll = watching.poll(watch)
    assert watching.night.card(poll["card"])["repo"] == str(moved)
    assert watching.night.get(f"/api/watches/{watch}/polls?card={poll['card']}")["items"] == [poll]


def test_the_preview_of_an_edit_sends_the_secret_headers_only_where_a_poll_would(watching, new_site):
    def private(handler):
        return "<h1>Prices</h1><p>9" if handler.headers["X-Key"] == "made-up" else Reply(status=401)

    def preview(token=None, **changes):
        return watching.night.request("POST", f"/api/watches/{watch}/try", changes, token).json()

    watch, other = watching.add(private, headers={"X-Key": "made-up"}), new_site()
    before, limited = watching.get(watch), watching.night.token("limited", projects=["default"])

    assert (preview()["text"], preview(select="p")["text"]) == ("Prices\n9", "9")
    assert preview()["seconds_apart"] >= 0
    assert preview(headers=None)["reason"] == "http_status"
    assert preview(url=other.url())["code"] == "headers_needed"
    assert preview(limited, url=watching.site.url("/echo"))["code"] == "headers_needed"
    assert (other.requests, watching.get(watch)) == ([], before)
