import pytest

from tests.support.night import Plan, fails
from tilldawn.board.review.pull_requests import PullRequest
from tilldawn.core.clock import DAY, HOUR, MINUTE
from tilldawn.journal.alerts import Alert, raise_alert
from tilldawn.protocol.messages import Outcome, Progress
from tilldawn.protocol.usage import Usage
from tilldawn.reports.text import as_text
from tilldawn.runner.steps.score import ScoreResult


def by_title(**plans):
    return lambda job: plans[job.title]


@pytest.mark.contract
@pytest.mark.slow
def test_the_report_adds_up_the_runs(begin_night):
    night = begin_night(
        by_title(
            priced=Plan(600, usage=Usage(tokens=1000, cost_usd=0.5)),
            unpriced=Plan(300, usage=Usage(tokens=200)),
            broken=fails("No module named yaml", 30),
            slow=Plan(2 * HOUR),
        )
    )
    night.post("/api/shift/start", {"until": "8h"})
    priced, unpriced, broken, slow = (night.add(title) for title in ("priced", "unpriced", "broken", "slow"))
    night.pass_time(5 * MINUTE)
    script = night.token("script")
    night.post(f"/api/cards/{broken}/reset", token=script)
    night.pass_time(10 * MINUTE)

    report = night.get("/api/report")
    assert [report[name] for name in ("starts", "failures", "trips", "resets")] == [6, 3, 2, 1]
    assert [report[f"{name}_seconds"] for name in ("productive", "wasted", "undecided")] == [900, 90, 900]
    assert (report["tokens"], report["cost_usd"], report["runs_without_cost"]) == (1200, 0.5, 5)
    assert report["cards"] == [priced, unpriced, broken, slow]
    assert report["resets_by"] == [{"actor": "script", "resets": 1, "forced": 0, "cards": [broken]}]
    assert [(cause["error"], cause["failures"]) for cause in report["causes"]] == [
        ("No module named yaml", 3)
    ]
    listed = {part: [x["card"] for x in report[part]["first"]] for part in ("needs_you", "done", "not_done")}
    assert listed == {"needs_you": [broken], "done": [priced, unpriced], "not_done": [slow]}


@pytest.mark.contract
def test_unknown_cost_is_not_zero(night):
    night.add()
    night.pass_time(2 * MINUTE)
    report = night.get("/api/report")
    assert (report["tokens"], report["cost_usd"], report["runs_without_cost"]) == (None, None, 1)
    assert "Tokens unknown; cost unknown" in night.request("GET", "/api/report.md").text


@pytest.mark.contract
def test_a_run_across_the_edge_counts_in_proportion(begin_night):
    night = begin_night(lambda job: Plan(400, usage=Usage(tokens=400)))
    night.add()
    night.pass_time(100)
    night.call(lambda: night.runner.send(Progress(run=1, usage=Usage(tokens=100))))
    night.post("/api/shift/start", {"until": "200s"})
    night.pass_time(199)
    night.call(lambda: night.runner.send(Progress(run=1, usage=Usage(tokens=300))))
    night.pass_time(201)
    report = night.get("/api/report")
    assert (report["starts"], report["productive_seconds"], report["tokens"]) == (0, 200, 200)
    assert night.get("/api/report?last=1d")["productive_seconds"] == 400


@pytest.mark.contract
def test_held_and_idle_time_are_told_apart(begin_night):
    plans = iter([fails("Usage limit reached", 60, Outcome.LIMIT), Plan(120)])
    night = begin_night(lambda job: next(plans))
    night.post("/api/shift/start", {"until": "30m"})
    night.add()
    night.pass_time(31 * MINUTE, stride=MINUTE)
    report = night.get("/api/report")
    seconds = [report[f"{name}_seconds"] for name in ("wasted", "held", "productive", "idle")]
    assert seconds == [60, 15 * MINUTE, 120, 12 * MINUTE]


@pytest.mark.contract
def test_the_leaderboard_ranks_cards_by_their_best_score(begin_night):
    values = {"a": iter([7, None, 9]), "b": iter([8, 3, 4])}

    def script(job):
        base = [ScoreResult(commit="base", value=10, of_base=True)] * job.score_base
        own = ScoreResult(commit=f"c{job.run}", value=next(values[job.title], None))
        return Plan(100, ending={"scores": [*base, own]})

    night = begin_night(script)
    night.post("/api/shift/start", {"until": "1h"})
    a, b = (night.add(title, keep_going=True, score="./time", lower_is_better=True) for title in "ab")
    night.pass_time(310)
    [board] = night.get("/api/report")["leaderboards"]
    shown = [[s[name] for name in ("card", "base", "best", "latest", "unknown")] for s in board["standings"]]
    assert shown == [[b, 10, 3, 4, 0], [a, 10, 7, 9, 1]]


def test_finished_work_shows_its_diff_and_pull_request(begin_night, repo):
    heads = {}
    night = begin_night(lambda job: Plan(ending={"head": heads[job.title]}))
    gone, same, kept = (night.add(title, repo=str(repo), draft=True) for title in ("gone", "same", "kept"))
    heads.update(same=repo.git("rev-parse", "HEAD"))
    heads.update(kept=repo.commit({"README.md": "one\ntwo\n", "new.txt": "three\n"}), gone="1" * 40)
    for card in (gone, same, kept):
        night.act(card, "resume")
    night.pass_time(2 * MINUTE)

    def open_pull_request(tx):
        url = "https://example.org/my_shop/pull/1"
        PullRequest(card=kept, wanted=heads["kept"], due_at=None, url=url, state="draft").save(tx.db)

    night.write(open_pull_request)
    diffs = [line["diff"] for line in night.get("/api/report")["done"]["first"]]
    assert [diff and [*diff.values()] for diff in diffs] == [None, [0, 0, 0], [2, 3, 1]]
    markdown = night.request("GET", "/api/report.md").text
    assert "2 files, +3 -1 · https://example.org/my_shop/pull/1 (draft)" in markdown
    assert "diff unknown" in markdown


def test_markdown_keeps_text_as_text(begin_night):
    night = begin_night(lambda job: fails("boom\n# Done\n![x](y) <img src=x>", outcome=Outcome.FATAL))
    night.add("*bold*")
    night.pass_time(2 * MINUTE)
    assert r"\*bold\* · boom # Done !\[x\](y) \<img src=x\>" in night.request("GET", "/api/report.md").text


@pytest.mark.contract
def test_a_limited_token_learns_nothing_of_other_projects(begin_night):
    night = begin_night(lambda job: fails(f"broken in {job.project}"))
    mine, _ = night.add(project="mine"), night.add(project="hidden")
    night.pass_time(5 * MINUTE)
    token = night.token("guest", projects=["mine"])
    report = night.get("/api/report", token)
    assert (report["cards"], report["starts"], report["trips"]) == ([mine], 2, 1)
    for path in ("/api/report", "/api/report.md", "/api/alerts?all=true", "/metrics"):
        assert "hidden" in night.request("GET", path).text
        assert "hidden" not in night.request("GET", path, token=token).text


def test_an_invalid_or_expired_period_is_refused(night):
    for last in ("soon", f"{91 * DAY}"):
        assert night.request("GET", f"/api/report?last={last}").status_code == 422


def test_the_report_says_why_work_stopped_and_what_is_left_out(begin_night):
    plan = Plan(30, usage=Usage(tokens=100), ending={"summary": "I fixed the parser."})
    night = begin_night(lambda job: plan, slots=1)
    night.post("/api/shift/start", {"until": "3m", "budget_tokens": 100})
    night.add(), night.add()
    night.pass_time(4 * MINUTE)
    assert "budget is spent" in night.request("GET", "/api/report.md").text.partition("## Done")[0]
    night.act(2, "cancel")
    night.pass_time(MINUTE)
    output = night.request("GET", "/api/report.md").text
    assert "The shift budget is spent: 100 of 100 tokens" in output.partition("## Trouble that is over")[2]
    assert "it says: I fixed the parser." in output

    night.add()
    night.pass_time(MINUTE)
    assert night.get("/api/report")["starts_since"] == 1
    assert "1 start, left out here" in night.request("GET", "/api/report.md").text


def test_a_short_report_counts_the_alerts_that_it_leaves_out(night):
    night.write(lambda tx: [raise_alert(tx, Alert("test", str(n), f"Trouble {n}")) for n in range(5)])
    assert "- Trouble 1\n- And 3 more." in as_text(night.get("/api/report"), 2)


@pytest.mark.contract
@pytest.mark.parametrize(("keep_going", "kind"), [(False, "productive"), (True, "wasted")])
def test_a_question_is_productive_if_the_card_waits_for_the_answer(begin_night, keep_going, kind):
    night = begin_night(lambda job: Plan(MINUTE, changed=False))
    night.post("/api/shift/start", {"until": "1h"})
    night.add(agent="claude", keep_going=keep_going)
    night.post("/api/run/ask", {"text": "Which port?"}, token=night.runner.orders[-1].token)
    night.pass_time(MINUTE + 1)

    assert night.get("/api/report")[f"{kind}_seconds"] == MINUTE
