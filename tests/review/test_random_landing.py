"""A seeded property test of landing, with a real server that is killed along the way."""

import os
import random
from pathlib import Path

import pytest

from tests.review.puppet import THOROUGH_PUPPET
from tests.support import eventually
from tests.support.repos import Repo
from tilldawn.client import ApiError

SEEDS = range(int(os.environ.get("LANDING_SEEDS", 1)))
STEPS = 45


class Morning:
    """Each card adds files that bear its name, and may add a line to a shared log."""

    def __init__(self, server, repo, passed, chance):
        self.server, self.repo, self.chance, self.passed = server, repo, chance, passed
        repo.commit({"log": "start\n"})
        repo.git("switch", "-q", "--detach")
        self.check = f"[ $(ls | grep -c clash) -le 1 ] && git rev-parse HEAD^{{tree}} >> {passed}"
        self.work, self.reviewed, self.names = {}, {}, 0
        self.own_commits = set(repo.git("rev-list", "main").split())

    def new_name(self):
        self.names += 1
        return f"f{self.names}" + ".clash" * (self.chance.random() < 0.15)

    def pick(self):
        """A card in review that is not queued."""
        queued = {each["card"] for each in self.server.api.get("/api/merges")["items"]}
        cards = [
            card
            for card in self.server.api.get("/api/cards", state="review")["items"]
            if card["id"] not in queued
        ]
        return self.chance.choice(cards) if cards else None

    def add(self, parent=None):
        name = self.new_name()
        line = f"; grep -qx {name} log || echo {name} >> log" * (self.chance.random() < 0.4)
        after = [parent["id"]] if parent else []
        fields = {"repo": self.repo, "check": self.check, "base": "main", "after": after}
        card = self.server.add(f"$ touch {name}{line}", run=THOROUGH_PUPPET, **fields)
        self.work[card] = {name}
        self.server.ran(card)

    def chain(self):
        self.add(self.pick())

    def follow_up(self):
        if card := self.pick():
            name, gone = self.new_name(), self.chance.choice(sorted(self.work[card["id"]]))
            self.server.api.post(f"/api/cards/{card['id']}/say", {"text": f"$ touch {name}; rm -f {gone}"})
            self.work[card["id"]] = self.work[card["id"]] - {gone} | {name}
            self.server.until(
                card["id"],
                lambda found: (
                    found["state"] in ("review", "asking", "tripped")
                    or "waiting for card" in (found["why"] or "")
                ),
            )
            if self.server.card(card["id"])["state"] == "ready":
                self.server.api.post(f"/api/cards/{card['id']}/cancel")
                del self.work[card["id"]]

    def hand_edit(self, *flags):
        if (card := self.pick()) and len(
            self.repo.git("log", "-1", "--format=%P", card["branch"]).split()
        ) == 1:
            folder, name = Repo(Path(card["worktree"])), self.new_name()
            folder.write({name: ""})
            folder.git("add", name)
            folder.git("commit", "-qm", "By hand", *flags)
            self.work[card["id"]].add(name)

    def amend(self):
        self.hand_edit("--amend")

    def commit_on_base(self):
        self.repo.git("switch", "-q", "--detach", old := self.repo.git("rev-parse", "main"))
        self.own_commits.add(new := self.repo.commit({self.new_name().removesuffix(".clash") + ".base": ""}))
        self.repo.git("update-ref", "refs/heads/main", new, old, check=False)

    def rewrite_base(self):
        tip = self.repo.git("rev-parse", "main")
        if tip in self.own_commits and ".base" in self.repo.git("show", "--name-only", "--format=", tip):
            self.repo.git("update-ref", "refs/heads/main", f"{tip}~", tip, check=False)

    def cancel(self):
        if cards := self.server.api.get("/api/cards", state="review")["items"]:
            self.quietly(f"/api/cards/{self.chance.choice(cards)['id']}/cancel")

    def merge(self, card=None):
        if card := card or self.pick():
            shown = self.server.api.get(f"/api/cards/{card['id']}/diff")
            if self.quietly(f"/api/cards/{card['id']}/merge", {"commit": shown["commit"]}):
                self.reviewed[card["id"]] = {
                    file["path"]: (
                        file["status"],
                        sorted(
                            line["text"]
                            for hunk in file["hunks"]
                            for line in hunk["lines"]
                            if line["kind"] == "added"
                        ),
                    )
                    for file in shown["files"]
                }

    def quietly(self, path, body=None):
        """The card may have moved on since it was picked."""
        try:
            return self.server.api.post(path, body)
        except ApiError as error:
            assert error.problem["status"] == 409

    def kill(self):
        self.server.kill()
        self.server.start()

    def is_at_rest(self):
        queued = {each["card"] for each in self.server.api.get("/api/merges")["items"]}
        cards = self.server.api.get("/api/cards")["items"]
        # Just after a parent has closed, its child still says that it waits for it.
        still_open = [card["id"] for card in cards if card["state"] not in ("done", "cancelled")]
        waits = ("waiting for card", *(f"until card {card} " for card in still_open))
        busy = [c for c in cards if c["id"] in queued or c["state"] in ("ready", "starting", "running")]
        return all(any(words in (card["why"] or "") for words in waits) for card in busy)

    def verify(self):
        repo, landed = self.repo, {}
        for commit in set(repo.git("rev-list", "main").split()) - self.own_commits:
            card = int(repo.git("log", "-1", "--format=%(trailers:key=Tilldawn-Card,valueonly)", commit))
            assert card not in landed
            landed[card] = dict(
                line.split()[::-1]
                for line in repo.git(
                    "show", "--format=", "--no-renames", "--name-status", commit
                ).splitlines()
            )
            assert landed[card].keys() - {"log"} == self.work[card] == self.reviewed[card].keys() - {"log"}
            assert set(landed[card].values()) <= {"A", "M"}
        reviewed_lines = {line for card in landed for line in self.reviewed[card].get("log", ("", []))[1]}
        assert reviewed_lines <= set(lines := repo.show("main", "log").split()) and "<<<<<<<" not in lines
        for tip in set(repo.git("reflog", "--format=%H", "main").split()) - self.own_commits:
            assert repo.git("rev-parse", f"{tip}^{{tree}}") in self.passed.read_text().split()
        for card in (self.server.card(each) for each in self.work):
            assert card["id"] in landed or card["state"] != "done"
            assert self.work[card["id"]] <= set(repo.files(card["branch"]))
        return len(landed)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_base_gains_exactly_what_was_reviewed_and_checked(server_to_kill, repo, tmp_path, seed):
    morning = Morning(server_to_kill, repo, tmp_path / "passed", chance := random.Random(seed))
    weights = {"add": 5, "chain": 3, "follow_up": 2, "hand_edit": 1, "amend": 1, "commit_on_base": 2}
    weights |= {"rewrite_base": 2, "cancel": 1, "merge": 7, "kill": 1}
    steps = [*weights, *chance.choices(list(weights), list(weights.values()), k=STEPS - len(weights))]
    chance.shuffle(steps)
    for step in steps:
        getattr(morning, step)()
    eventually(morning.is_at_rest, 200)
    for card in server_to_kill.api.get("/api/cards", state="review")["items"]:
        morning.merge(card)
    eventually(morning.is_at_rest, 200)

    assert morning.verify() >= 3
    assert "Traceback" not in server_to_kill.log


@pytest.fixture
def server_to_kill(new_server):
    return new_server().start()
