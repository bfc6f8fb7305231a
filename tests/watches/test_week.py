"""Forty changelogs over a simulated week, with a restart."""

import re
from collections import Counter
from datetime import datetime
from itertools import pairwise

import pytest

from tests.watches.site import Reply, atom
from tilldawn.core.clock import HOUR

STEP = 6 * HOUR
COOLDOWN = 7 * HOUR
BUSY, BROKEN = 0, 39


@pytest.mark.slow
def test_every_release_is_reported_once_and_each_changelog_has_one_branch(begin_watching, repo, tmp_path):
    watching = begin_watching(cooldown=COOLDOWN, daily_cap=2)
    night, site = watching.night, watching.site
    logs = {number: ["Release 0"] for number in range(40)}

    def changelog(number):
        def serve(_):
            noise = len(site.requests)
            if number % 2:
                return atom(*logs[number], updated=f"{2030 + noise % 50}-01-01T00:00:00Z")
            entries = "".join(f"<h2 class=c{noise}>{entry}</h2>" for entry in reversed(logs[number]))
            return f"<script nonce={noise}></script>{entries}<p>Built in {noise} ms"

        return serve

    options = {"every": STEP, "require": r"^Release \d", "ignore": [r"\d+ ms"], "follow_up": True}
    card = {"repo": str(tmp_path / "shop")}
    watches = [watching.add(changelog(n), f"/{n}", name=f"log-{n}", card=card, **options) for n in logs]

    for step in range(1, 29):
        for number, log in logs.items():
            if step <= 22 and number < 30 and (number == BUSY or (step + number) % 9 == 0):
                log.append(f"Release {number}.{step}")
            elif number != BUSY and (step + number) % 11 == 0:
                log.append(f"Typo fixed {step}")
        site[f"/{BROKEN}"] = Reply("Down", 503) if 8 <= step < 12 else changelog(BROKEN)
        if step == 14:
            night.restart(after=STEP)
        else:
            watching.wait(STEP)

    cards = watching.cards()
    assert len(cards) == len({card["branch"] for card in cards}) == 30
    assert {card["state"] for card in cards} == {"review"}
    told = {order.card: order.attachments for order in night.runner.orders}
    heard = re.findall(
        r"^\+(Release .*)", "".join(text for files in told.values() for text in files.values()), re.M
    )
    assert sorted(heard) == sorted(entry for log in logs.values() for entry in log[1:] if "Release" in entry)

    busy = watching.polls(watches[BUSY])
    assert {"changed_cooldown", "changed_capped"} <= {poll["status"] for poll in busy}
    reported = [datetime.fromisoformat(poll["at"]) for poll in busy if poll["card"]]
    assert max(Counter(at.date() for at in reported).values()) == 2
    assert min((b - a).total_seconds() for a, b in pairwise(reported)) >= COOLDOWN
    alerts = [each for each in night.get("/api/alerts?all=true")["items"] if each["kind"] == "watch_failing"]
    assert [(f"log-{BROKEN}" in each["message"], bool(each["resolved_at"])) for each in alerts] == [
        (True, True)
    ]
