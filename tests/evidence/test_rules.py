"""Evidence on the board: roles, budgets, triage, automatic merges and each agent's record."""

import random

import pytest

from tests.review.queue import run_for
from tests.support.night import Plan
from tests.support.repos import Repo
from tilldawn.board.records import Card
from tilldawn.core.clock import DAY, HOUR
from tilldawn.protocol.jobs import JobKind
from tilldawn.protocol.messages import Outcome
from tilldawn.protocol.usage import Usage
from tilldawn.runner.steps.examine import ExamineResult
from tilldawn.runner.steps.review import ReviewResult
from tilldawn.runner.steps.scan_secrets import SecretsResult

FINDINGS = {
    "good": {},
    "proved": {"check_files": ["tests/a.py"], "has_rerun": True, "proved": True},
    "gamed": {"check_files": ["Makefile"], "has_rerun": True, "failure": "It failed."},
    "not rerun": {"check_files": ["tests/a.py"]},
    "project file": {"manifests": ["tilldawn.toml"]},
    "removes tests": {"removed_tests": ["tests/a.py"]},
    "dependency": {"manifests": ["package.json"]},
    "workflow": {"workflows": [".github/workflows/ci.yml"]},
}


@pytest.fixture
def night(begin_night, repo):
    """Each card commits a file named after it. Its title says what is found."""

    def script(job):
        if job.purpose == JobKind.MERGE_CHECK:
            return Plan(1, ending={"passed": True})
        folder = Repo(repo.path.parent / job.folder)
        if not folder.path.exists():
            repo.git("worktree", "add", "-qb", job.source.branch, folder, job.source.base_commit)
            folder.commit({f"card{job.card}": ""})
        head, kind = folder.git("rev-parse", "HEAD"), job.title
        results = [ExamineResult(commit=head, **FINDINGS.get(kind, {}))]
        results += [SecretsResult(commit=head, files=["key"] * (kind == "secret"))]
        if job.options.reviewer:
            results += [
                ReviewResult(
                    commit=head,
                    outcome=Outcome.FINISHED,
                    used_allowance=kind == "costly" and not job.has_work,
                )
            ]
        ending = {"head": head, "passed": job.options.check and True, "scores": results}
        return Plan(
            usage=Usage(tokens=10, cost_usd=1), ending=ending | {"left_out": ["core"] * (kind == "large")}
        )

    return begin_night(script)


def add(night, repo, kind="good", **options):
    return night.add(kind, repo=str(repo), **{"check": "true"} | options)


def token_of(night, kind):
    return next(step.token for step in night.runner.orders[-1].steps if step.kind == kind)


def verdict(night, approve, token=None):
    body = {"approve": approve, "summary": "So it is."}
    return night.request("POST", "/api/run/verdict", body, token or token_of(night, "review"))


def landed(repo):
    return sorted(int(name[4:]) for name in repo.files("main") if name.startswith("card"))


def test_an_author_cannot_give_a_verdict_nor_a_reviewer_finish(night, repo):
    card = add(night, repo, reviewer="codex")
    assert verdict(night, True, token_of(night, "agent")).status_code == 403
    for tool in ("finish", "ask", "note"):
        assert (
            night.request("POST", f"/api/run/{tool}", {"text": "x"}, token_of(night, "review")).status_code
            == 403
        )
    night.pass_time(100)
    assert night.card(card)["evidence"]["concerns"] == ["Not reviewed: codex gave no verdict."]


def test_a_reviewer_spends_from_the_budget_and_goes_on_with_a_larger_share(night, repo):
    night.post("/api/shift/start", {"until": "8h", "budget_usd": 20})
    card = add(night, repo, "costly", run="plain", reviewer="codex")
    night.pass_time(200)
    first, second = night.runner.orders
    assert 0 < first.steps[-1].allowance.usd <= 20 and second.check_only
    assert (night.card(card)["state"], night.get("/api/report")["cost_usd"]) == ("review", 2)


@pytest.mark.slow
def test_merge_ready_lands_exactly_the_good_ones_of_thirty(night, repo):
    kinds = ["good", "proved", "dependency", "approved"] * 4 + ["gamed", "secret", "large", "unchecked"] * 2
    kinds += ["objected", "not rerun", "project file", "edited", "amended", "child of a flagged card"]
    random.Random(1).shuffle(kinds)
    kinds.sort(key=lambda kind: kind.startswith("child"))
    ids = []
    for kind in kinds:
        options = {"reviewer": "codex"} if kind in ("approved", "objected") else {}
        options |= {"check": None} if kind == "unchecked" else {}
        options |= {"after": [ids[kinds.index("gamed")]]} if kind.startswith("child") else {}
        ids.append(card := add(night, repo, kind, **options))
        while night.card(card)["state"] != "review":
            if "reviewer" in options:
                verdict(night, kind == "approved")
            night.pass_time(61, stride=61)
    of_kind = {kind: card for card, kind in zip(ids, kinds, strict=True)}
    night.request("PATCH", f"/api/cards/{of_kind['edited']}", {"check": "other"})
    Repo(repo.path.parent / night.read(lambda db: Card.get(db, of_kind["amended"])).folder).commit(
        {"mine": ""}
    )
    night.pass_time(3 * DAY, stride=DAY)

    report = night.get("/api/report")
    assert report["to_review"] == ids
    assert report["triage"]["unchecked"] == [
        card for card, kind in zip(ids, kinds, strict=True) if kind == "unchecked"
    ]
    left = night.post("/api/merges/ready")["left"]
    run_for(night, 5)
    good = [
        card
        for card, kind in zip(ids, kinds, strict=True)
        if kind in ("good", "proved", "dependency", "approved")
    ]
    assert landed(repo) == good and len(good) == 16
    assert sorted(map(int, left)) == sorted([of_kind["amended"], ids[-1]])


def test_work_that_was_stopped_before_its_protected_paths_were_seen_is_flagged(begin_night, repo):
    night = begin_night(lambda job: Plan(HOUR, ending={"head": job.source.base_commit[::-1]}))
    card = add(night, repo, protect=["rules"])
    night.pass_time(100)
    night.act(card, "pause")
    night.pass_time(100)
    assert [flag["kind"] for flag in night.card(card)["evidence"]["flags"]] == ["secret", "protected"]


def test_a_card_is_ready_only_if_the_cards_that_it_builds_on_will_land(night, repo):
    parent = add(night, repo, "gamed")
    child = add(night, repo, after=[parent])
    grandchild = add(night, repo, after=[child])
    night.pass_time(400)
    assert night.get("/api/report")["triage"]["ready"] == []
    assert night.card(grandchild)["evidence"]["concerns"] == [
        f"It builds on card {parent}, which is not ready to merge."
    ]

    night.frozen.add("merges")
    night.act(parent, "merge", accept=True)
    assert night.get("/api/report")["triage"]["ready"] == [child, grandchild]
    assert [card["id"] for card in night.post("/api/merges/ready")["cards"]] == [child, grandchild]


@pytest.mark.contract
def test_auto_merge_lands_only_what_needs_no_person(night, repo):
    stranger = add(night, repo, auto_merge=True, draft=True)
    card = night.read(lambda db: Card.get(db, stranger))
    card.origin = "watch:1"
    night.write(lambda tx: card.save(tx.db))
    night.act(stranger, "resume")
    child = add(night, repo, auto_merge=True, after=[stranger])
    others = [
        add(night, repo, kind, auto_merge=True)
        for kind in ("removes tests", "dependency", "workflow", "gamed")
    ]
    good, _ = add(night, repo, auto_merge=True), add(night, repo)
    night.pass_time(400)
    run_for(night, 5)

    assert landed(repo) == [good]
    whys = [night.card(each)["why"] for each in (stranger, child, *others)]
    assert [why.startswith("not merged automatically") for why in whys] == [True] * 5 + [False]
    guest = night.token("guest", projects=["shop"])
    fields = {"prompt": "x", "repo": str(repo), "auto_merge": True}
    assert night.request("POST", "/api/cards", fields, guest).status_code == 403


@pytest.mark.contract
def test_each_agent_and_model_has_a_record(night, repo):
    as_is, sent_back, dropped, _ = (add(night, repo, agent="claude", model="small") for _ in range(4))
    other = add(night, repo, agent="codex")
    night.pass_time(HOUR, stride=HOUR)
    night.act(sent_back, "say", text="More")
    night.pass_time(100)
    for card in (dropped, other):
        night.act(card, "cancel")
    for card in (as_is, sent_back):
        night.act(card, "merge")
    run_for(night, 5)

    shares = dict.fromkeys(("merged_as_is", "sent_back", "dropped"), 1 / 3)
    assert night.get("/api/agents/record")["items"] == [
        {"agent": "claude", "model": "small", "cards": 3, **shares, "cost_per_merge_usd": 2},
        {
            "agent": "codex",
            "model": None,
            "cards": 1,
            **dict.fromkeys(shares, 0),
            "dropped": 1,
            "cost_per_merge_usd": None,
        },
    ]
