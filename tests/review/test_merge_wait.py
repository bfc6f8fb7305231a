"""`merge --wait` reports on every card."""


def test_it_tells_why_a_card_went_back_and_does_not_wait_for_its_child(server, repo, reviewed):
    parent = reviewed("touch feature", check="! test -e clash")["id"]
    child = reviewed("touch child", after=[parent])["id"]
    repo.commit({"clash": ""})

    said = server.cli("merge", parent, child, "--wait", status=1).stdout

    assert f"Card {parent} went back to its agent. The check exited with status 1." in said
    assert f"Card {child} stays queued until you merge or close card {parent}." in said


def test_one_rejected_card_does_not_stop_the_other_cards(server, repo, reviewed):
    draft, card = server.add(run=":", repo=repo, draft=True), reviewed("touch feature")["id"]

    error, merged = server.json("merge", draft, card, "--wait", status=1)

    assert (error["status"], merged["state"]) == (409, "done")
