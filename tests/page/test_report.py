from playwright.sync_api import expect

from tests.page.browser import go, region


def test_work_in_review_needs_you_until_it_is_closed(server, page, repo):
    card = server.settled(server.add(run="touch made", repo=repo))["id"]
    go(page, "night")
    expect(region(page, "Needs you")).to_contain_text(f"To review: #{card}")

    server.cli("done", card)
    expect(region(page, "Needs you")).to_have_count(0)
