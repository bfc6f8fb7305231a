"""What counts as a card's work, and what its check has said of it."""

from tests.support.night import Plan, fails
from tilldawn.core.clock import HOUR, MINUTE
from tilldawn.protocol.messages import Outcome


def test_a_setups_folder_stays_off_the_branch_when_it_is_built_anew(server, repo):
    build = "mkdir build && touch build/out"
    card = server.settled(server.add(repo=repo, setup=build, run=f"rm -r build && {build} && touch mine"))

    assert repo.files(card["branch"]) == ["README.md", "mine"]


def test_a_checks_word_does_not_cover_what_a_lost_run_left(begin_night, repo):
    """The run after it commits that before it begins, and so has changed nothing itself."""
    plans = iter([Plan(ending={"passed": True, "head": "a" * 40}), fails(None, outcome=Outcome.LOST)])
    night = begin_night(lambda order: next(plans, fails("Limit", outcome=Outcome.LIMIT, head="b" * 40)))
    night.post("/api/shift/start", {"until": "10m"})
    card = night.add(agent="claude", keep_going=True, check="true", repo=str(repo))
    night.pass_time(HOUR, stride=10 * MINUTE)

    assert night.card(card)["why"] == "the shift ended; its latest work was not checked; Limit"
