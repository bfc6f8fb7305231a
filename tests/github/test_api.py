"""Requests through the real `gh`, without a server."""

import os

import pytest

from tests.support.github.server import Refused
from tests.support.night import SimulatedClock
from tilldawn.config import Settings
from tilldawn.core.clock import HOUR, MINUTE
from tilldawn.forge.forges import Forges
from tilldawn.forge.interface import CiCheck, RateLimited

pytestmark = pytest.mark.anyio


@pytest.fixture
def clock(github):
    clock = SimulatedClock()
    github.now = clock.now
    return clock


@pytest.fixture
def forge(github, clock):
    forges = Forges(Settings(review={"gh": str(github.program)}), {"PATH": os.defpath}, clock)
    return forges.at("github.example/acme/shop")


async def test_a_page_that_is_added_after_a_full_one_is_found(forge, github):
    for number in range(100):
        github.comment(1, str(number))
    assert len(await forge.comments(1)) == 100

    github.comment(1, "the first of page 2")
    assert (await forge.comments(1))[100].text == "the first of page 2"


async def test_nothing_is_sent_until_a_rate_limit_ends(forge, github, clock):
    async def waited_for():
        for _ in range(2):
            with pytest.raises(RateLimited) as refused:
                await forge.comments(1)
        clock.advance(wait := refused.value.until - clock.now())
        return wait

    def secondary_limit(request):
        raise Refused(429, "Too many requests")

    github.api.before[""] = secondary_limit
    assert [await waited_for(), await waited_for()] == [MINUTE, 2 * MINUTE]
    github.api.before.clear()
    github.api.remaining, github.api.reset_at = 0, clock.now() + HOUR / 2
    assert await waited_for() == HOUR / 2

    assert await forge.comments(1) == []
    assert [request.status for request in github.requests()] == [429, 429, 403, 200]


async def test_a_log_is_read_by_a_gh_that_prints_colours_only_on_request(forge, github):
    """The installed gh may be older than 2.97, so a script plays that part of it."""
    real = github.program.rename(github.folder / "real")
    github.program.write_text(
        f'#!/bin/sh\n[ "$5" = --allow-escape-sequences ] && exec {real} "$1" "$2" "$3" "$4" "$6"\n'
        "echo 'the response contains terminal escape sequences; pass --allow-escape-sequences' >&2; exit 1\n"
    )
    github.program.chmod(0o755)
    github.logs[7] = "plain"

    assert await forge.log_tail(CiCheck("tests", "failed", "", None, job=7)) == "plain"
