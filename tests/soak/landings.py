"""The cards that go through the merge queue, some of them written and reviewed by real agent programs."""

import json
from collections import Counter

from tests.support.agents import says, shell, tool

WRITE = "mkdir -p landed && echo $TILLDAWN_CARD > landed/$TILLDAWN_CARD"
CHECK = "test -d landed"
_SLOWLY = {"seconds": 0.5}  # Codex is stopped from outside, which takes a moment
SCRIPT = {
    # A session that was killed goes on with the next reply, so each step comes twice.
    "`verdict`": [tool("verdict", approve=True, summary="Fine.") | _SLOWLY] * 2,
    # Claude Code adds a turn of its own to a stopped session, which can skip both, so a revival tries again.
    "": [*[shell(WRITE) | _SLOWLY] * 2, says()] * 4,
}


def problems(repo, cards, figures):
    """Each card lands as exactly one commit, or says why it has not. No reviewed card lands unapproved."""
    commits = Counter(
        repo.git("log", "main", "--format=", "--name-only", "--no-merges", "--", "landed").split()
    )
    figures["cards for the merge queue, by state"] = dict(Counter(card["state"] for card in cards))
    for card in cards:
        number, evidence = card["id"], card["evidence"] or {}
        landed = commits.pop(f"landed/{number}", 0)
        if card["state"] == "done":
            if landed != 1 or repo.show("main", f"landed/{number}") != str(number):
                yield f"card {number} is done, but {landed} commits on main have its work"
            if card["reviewer"] and not (evidence.get("review") or {}).get("approve"):
                yield f"card {number} landed without its reviewer's approval: {evidence}"
        elif landed:
            yield f"the work of card {number} is on main, but the card is {card['state']}"
        elif card["state"] != "review" or not _was_harmed(card):
            yield f"card {number} did not land: {json.dumps(card)}"
        else:
            figures.setdefault("left for a person", []).append(" ".join(evidence["concerns"])[:150])
    if commits:
        yield f"main has work of no card: {commits}"
    if dirty := repo.git("status", "--porcelain"):
        yield f"the checkout of main is not clean: {dirty[:200]}"


def _was_harmed(card):
    """A killed reviewer gives no verdict, and a merge check that is killed twice fails."""
    failed_checks = [check for check in card["merge_checks"] if check["outcome"] != "finished"]
    lacked_budget = "share of the budget" in " ".join(card["evidence"]["concerns"])
    is_unreviewed = card["reviewer"] and not card["evidence"]["review"] and not lacked_budget
    return card["evidence"]["triage"] == "look" and (is_unreviewed or len(failed_checks) > 1)
