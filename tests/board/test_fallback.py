"""While a card's agent is held, its fallback works; and what `say --now` and `attach` do to a card."""

import pytest

from tests.support.night import EVENING, Plan, fails
from tilldawn.core.clock import HOUR, MINUTE
from tilldawn.core.errors import Conflict
from tilldawn.protocol.messages import Outcome, Steer
from tilldawn.reports.text import as_text
from tilldawn.runner import terminal_lock
from tilldawn.server.attach import open_session

ONE_OCLOCK, SIX_OCLOCK, MORNING = (EVENING + hours * HOUR for hours in (3, 8, 9))


def limit(resets_at):
    return fails("You've hit your limit", 20, Outcome.LIMIT, resets_at=resets_at)


def agents(night, card):
    return [run["agent"] for run in night.card(card)["runs"]]


@pytest.mark.parametrize(("fallback", "least", "most"), [(["codex"], 0.95, 1), ([], 0, 0.5)])
@pytest.mark.slow
def test_slots_stay_busy_when_the_first_agent_hits_its_limit_at_one(begin_night, fallback, least, most):
    def script(order):
        now, work = night.clock.now(), Plan(seconds=(35 + order.card * 7 % 30) * MINUTE)
        if order.agent != "claude" or now + work.seconds < ONE_OCLOCK or now >= SIX_OCLOCK:
            return work
        if now >= ONE_OCLOCK:
            return limit(SIX_OCLOCK)
        return Plan(ONE_OCLOCK - now, Outcome.LIMIT, "Your limit", ending={"resets_at": SIX_OCLOCK})

    night = begin_night(script, slots=4)
    night.post("/api/cards", [{"prompt": "Work", "agent": "claude", "fallback": fallback}] * 60)
    # Progress every half minute would change nothing here, and take most of the test's time.
    runs = night.runner.live.values()
    night.runner.due = lambda: (live.began + live.plan.seconds for live in runs if not live.ended)
    night.pass_time(MORNING - EVENING, stride=HOUR)

    history = night.runner.history
    worked = sum(min(live.plan.seconds, MORNING - live.began) for live in history if live.plan.changed)
    print(f"busy: {worked / (4 * (MORNING - EVENING)):.1%}")
    assert least <= worked / (4 * (MORNING - EVENING)) <= most + 1e-9
    assert {live.order.agent for live in history if ONE_OCLOCK < live.began < SIX_OCLOCK} <= set(fallback)
    assert history[-1].order.agent == "claude"
    assert not any(card["totals"]["failures"] for card in night.get("/api/cards")["items"])
    assert night.get("/api/audit")["ok"]


@pytest.mark.contract
@pytest.mark.slow
def test_each_agent_gets_its_own_model_and_session_and_a_hand_over(night):
    def script(order):
        if order.run == 1:
            ending = {"resets_at": night.clock.now() + HOUR, "session": "of-claude"}
            return Plan(outcome=Outcome.LIMIT, error="Limit", ending=ending)
        return Plan(ending={"session": f"of-{order.agent}", "summary": "Half way", "passed": order.run > 3})

    night.runner.script = lambda order: (
        Plan(HOUR, ending={"passed": False}) if order.run == 3 else script(order)
    )
    card = night.add(agent="claude", model="opus", fallback=["claude", "codex"], check="true")
    night.pass_time(2 * HOUR, stride=HOUR)

    told = [(order.agent, order.model, order.options.model, order.session) for order in night.runner.orders]
    assert told == [
        ("claude", "opus", "opus", None),
        ("codex", None, None, None),
        ("codex", None, None, "of-codex"),
        ("claude", "opus", "opus", None),
    ]
    assert [order.is_fallback for order in night.runner.orders] == [False, True, True, False]
    _, taken, _, back = night.runner.orders
    assert "another agent, claude" in taken.earlier_work and taken.earlier_log.endswith(".1")
    assert "another agent, codex" in back.earlier_work and "Half way" in back.earlier_work
    assert [event["data"]["to"] for event in night.events("card.handed_over")] == ["codex", "claude"]
    assert (night.card(card)["agent"], night.card(card)["model"]) == ("claude", "opus")
    assert "worked on by claude, then codex, then claude" in as_text(night.get("/api/report"), 10)


def test_an_agent_is_told_of_a_fallback_whose_run_was_lost(night):
    ending = {"resets_at": EVENING + 5 * MINUTE, "session": "of-claude"}
    plans = {1: Plan(outcome=Outcome.LIMIT, error="Limit", ending=ending), 2: Plan(600, Outcome.LOST)}
    night.runner.script = lambda order: plans.get(order.run, Plan())
    night.add(agent="claude", fallback=["codex"])
    night.pass_time(15 * MINUTE)
    back = night.runner.orders[2]
    assert (back.agent, back.session) == ("claude", None) and "another agent, codex" in back.earlier_work


def test_fallbacks_are_tried_in_order_and_the_card_says_why_all_wait(begin_night):
    night = begin_night(lambda order: limit(EVENING + (9 - order.run) * HOUR), agents={"gemini": {}})
    night.runner.agents.append("gemini")
    night.restart()
    card = night.add(agent="claude", fallback=["gemini", "codex"])
    night.pass_time(5 * MINUTE)

    assert agents(night, card) == ["claude", "gemini", "codex"]
    assert "its fallback codex: codex is held until" in night.card(card)["why"]
    assert night.card(card)["not_before"].startswith("2030-03-05T04:00")


def test_a_waiting_card_starts_once_it_is_given_a_fallback(night):
    night.runner.script = lambda order: limit(MORNING) if order.agent == "claude" else Plan()
    card = night.add(agent="claude")
    night.pass_time(5 * MINUTE)
    assert night.request("PATCH", f"/api/cards/{card}", {"fallback": ["codex"]}).status_code == 200
    night.pass_time(5 * MINUTE)
    assert (agents(night, card), night.card(card)["state"]) == (["claude", "codex"], "done")


def test_a_busy_agent_is_not_a_held_one(begin_night):
    night = begin_night(agents={"claude": {"limit": 1}})
    cards = [night.add(agent="claude", fallback=["codex"]) for _ in range(2)]
    night.pass_time(5 * MINUTE)
    assert [agents(night, card) for card in cards] == [["claude"], ["claude"]]


@pytest.mark.parametrize(("fallback", "code"), [("codx", "unknown_agent"), ("free", "unsandboxed_fallback")])
def test_a_fallback_that_could_never_take_over_is_refused(begin_night, fallback, code):
    night = begin_night(agents={"free": {"kind": "codex", "sandbox": False}})
    answer = night.request(
        "POST", "/api/cards", {"prompt": "Work", "agent": "claude", "fallback": [fallback]}
    )
    assert (answer.status_code, answer.json()["code"]) == (422, code) and fallback in answer.json()["detail"]


def test_a_fallback_that_has_lost_its_sandbox_since_is_passed_over(night):
    night.runner.script = lambda order: limit(EVENING + HOUR)
    card = night.add(agent="claude", fallback=["codex"])
    night.settings.agents["codex"] = night.settings.agents["codex"].model_copy(update={"sandbox": False})
    night.pass_time(5 * MINUTE)
    assert agents(night, card) == ["claude"]


@pytest.mark.parametrize(("heard", "runs"), [(2, 1), (0, 2), (99, 1)])
def test_an_urgent_follow_up_is_sent_once_and_is_never_lost(night, heard, runs):
    steered, receive = [], night.runner.receive
    night.runner.receive = lambda sent: steered.append(sent) if isinstance(sent, Steer) else receive(sent)
    night.restart()
    night.runner.script = lambda order: Plan(ending={"follow_ups_heard": heard})
    card = night.add(agent="claude")
    assert "With --now" in night.act(card, "say", text="Later").json()["delivery"] and not steered
    assert "is interrupted" in night.act(card, "say", text="Stop", now=True).json()["delivery"]
    night.pass_time(5 * MINUTE)

    assert [sent.follow_ups for sent in steered] == [((1, "Later"), (2, "Stop"))]
    assert (night.card(card)["state"], len(night.outcomes(card))) == ("done", runs)


def test_say_tells_when_it_will_be_heard(night):
    def delivery(**card):
        return night.act(night.add(**card), "say", text="Hi", now=True).json()["delivery"]

    assert "tilldawn resume 1" in delivery(agent="claude", draft=True)
    assert "next run starts" in delivery(agent="claude", on=["elsewhere"])
    assert "cannot be interrupted" in delivery(run="true")


def test_attach_stops_the_run_and_the_agent_goes_on_afterwards(night):
    night.runner.script = lambda order: Plan(ending={"worktree": f"/work/{order.folder}", "session": "s1"})
    card = night.add(agent="claude", check="true")
    assert "not started yet" in night.act(card, "attach", work_folder="/work").json()["detail"]
    night.runner.history[0].plan.ending["passed"] = False
    night.runner.history[0].plan.error = "3 tests failed"
    night.pass_time(70)
    refused = night.act(card, "attach", work_folder="/elsewhere").json()
    assert refused["code"] == "remote_card" and f"tilldawn say {card} TEXT --now" in refused["detail"]
    limited = night.token("bot", projects=["default"])
    assert (
        night.request("POST", f"/api/cards/{card}/attach", {"work_folder": "/work"}, limited).status_code
        == 403
    )

    assert night.act(card, "attach", work_folder="/work").json() == {"job": None}
    assert night.act(card, "attach", work_folder="/work").json()["job"]["steps"][0]["session"] == "s1"
    assert (night.card(card)["state"], night.outcomes(card)) == ("paused", ["unfinished", "stopped"])
    night.act(card, "detach")
    assert night.runner.orders[-1].follow_up.startswith("3 tests failed\n\nA person has worked")


@pytest.mark.parametrize("state", ["asking", "paused", "running"])
def test_a_session_that_could_not_be_opened_leaves_the_card_as_it_was(night, state):
    ending = {"stopped_by": "disk"} if state == "asking" else {}
    night.runner.script = lambda order: Plan(ending={"worktree": f"/work/{order.folder}", **ending})
    card = night.add(agent="claude")
    night.pass_time(10)
    night.act(card, "pause")
    if state != "paused":
        night.act(card, "resume")
        night.pass_time(70 if state == "asking" else 10)
    before = night.card(card)

    while not night.act(card, "attach", work_folder="/work").json()["job"]:
        pass
    night.act(card, "detach", was_opened=False)
    night.pass_time(10)
    assert (night.card(card)["state"], night.card(card)["why"]) == (state, before["why"])
    assert not any("A person" in order.prompt for order in night.runner.orders)


def test_work_from_a_terminal_is_checked_while_the_agent_is_at_its_limit(night, repo):
    night.runner.script = lambda order: (
        limit(MORNING) if order.card == 1 else Plan(ending={"worktree": f"/work/{order.folder}"})
    )
    night.add(agent="claude", repo=str(repo), check="true")
    card = night.add(agent="claude", repo=str(repo), check="true")
    night.pass_time(2 * MINUTE)
    for was_opened in (False, True):
        night.act(card, "attach", work_folder="/work")
        night.act(card, "detach", was_opened=was_opened)
        night.pass_time(2 * MINUTE)
        assert (night.card(card)["state"], len(night.outcomes(card))) == ("review", 1 + was_opened)
    assert (night.runner.orders[2].card, night.runner.orders[2].check_only) == (card, True)


@pytest.mark.contract
def test_a_killed_attach_is_reported_and_can_be_repeated(night, repo):
    night.runner.script = lambda order: Plan(ending={"worktree": f"/work/{order.folder}"})
    card = night.add(agent="claude", repo=str(repo), check="true")
    night.pass_time(2 * MINUTE, stride=MINUTE)
    # Only a card's own machine can see its lock, so the server takes the scripted runner's name.
    night.frozen |= {"presence", "siblings"}
    night.server.runner_name = night.card(card)["runner"]
    for _ in range(2):
        night.act(card, "attach", work_folder="/work")
        with terminal_lock.hold(night.server.core.home, card):
            night.pass_time(MINUTE, stride=30)
            assert not night.alerts("terminal_lost") and night.card(card)["why"].endswith("from review")
        night.pass_time(MINUTE, stride=30)
        assert [alert["cards"] for alert in night.alerts("terminal_lost")] == [[card]]
        assert night.card(card)["why"].endswith("ended without giving the card back")

    night.act(card, "detach")
    night.pass_time(MINUTE, stride=30)
    assert (night.alerts("terminal_lost"), night.runner.orders[-1].check_only) == ([], True)


def test_attach_makes_no_second_folder_on_a_server_with_the_same_home_path(night):
    night.runner.script = lambda order: Plan(ending={"worktree": f"{night.home.work}/{order.folder}"})
    card = night.add(agent="claude")
    night.pass_time(10)
    night.act(card, "pause")
    job = night.act(card, "attach", work_folder=str(night.home.work)).json()["job"]
    with pytest.raises(Conflict, match="not on this machine"):
        night.do(open_session(night.home, job, lambda: None))


def test_attach_is_no_way_around_the_breaker(night):
    night.runner.script = lambda order: fails("No", outcome=Outcome.FATAL, worktree=f"/work/{order.folder}")
    card = night.add(agent="claude")
    night.pass_time(2 * MINUTE)
    assert night.act(card, "attach", work_folder="/work").json()["job"]
    assert night.act(card, "detach").json()["state"] == "tripped"
