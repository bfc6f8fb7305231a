"""Leases, and what a server believes of a remote runner, on a simulated clock."""

import time

import pytest

from tests.support.night import Plan, ScriptedRunner, ended
from tilldawn.board.records import KnownRunner
from tilldawn.board.runners import leases
from tilldawn.board.runs import log_copies
from tilldawn.core.errors import Conflict, Invalid, Unavailable
from tilldawn.core.home import Home
from tilldawn.fleet import fleet, members, presence
from tilldawn.fleet.grace_period import GracePeriod
from tilldawn.fleet.report_validation import RemoteReportValidator
from tilldawn.protocol.messages import Capacity, Hello, Outcome
from tilldawn.protocol.usage import Usage
from tilldawn.runner.remote.lease import EXPIRED_MARKER, Lease, Timestamp
from tilldawn.runner.steps.agent import AgentResult
from tilldawn.runner.steps.commit import CommitResult
from tilldawn.runner.steps.score import ScoreResult


@pytest.fixture
def night(begin_night):
    """Its scripted runner is a remote one."""
    night = begin_night(lambda order: Plan(seconds=1e6))
    night.write(lambda tx: leases.take(tx, "scripted", night.server.name, night.settings))
    return night


@pytest.mark.contract
def test_a_lease_is_timed_by_the_database(night, db_url):
    card = night.add(run="work")
    night.clock.advance(659)
    night.write(lambda tx: leases.expire(tx, night.settings))
    assert night.outcomes(card) == [None]

    night.clock.advance(2)  # on PostgreSQL, only this server's clock is fast
    night.write(lambda tx: leases.expire(tx, night.settings))
    assert night.outcomes(card) == (["lost"] if db_url.startswith("sqlite") else [None])


@pytest.mark.contract
def test_the_card_of_a_revoked_runner_that_is_out_of_reach_waits_for_its_lease(night, monkeypatch):
    monkeypatch.setattr(fleet, "RECALL_TIMEOUT", 0.01)
    card = night.add(run="work")
    night.frozen.add("fleet")  # which would open a port
    night.write(lambda tx: members.invite(tx, "scripted", [], "key", 60))
    night.server.dispatcher.unlink("scripted")
    night.runner = ScriptedRunner(night.clock, "other", 1, lambda order: Plan())
    night.call(lambda: night.runner.connect(night.server.dispatcher))
    assert night.request("POST", "/api/runners/scripted/revoke").status_code == 200
    night.pass_time(590, stride=590)
    assert night.outcomes(card) == ["lost"]
    assert "until its lease ends" in night.card(card)["why"]
    night.pass_time(200, stride=200)
    assert night.outcomes(card) == ["lost", "finished"]


@pytest.mark.contract
def test_a_new_runner_is_not_online_before_its_hello(night):
    def sight(tx):
        members.invite(tx, "box", [], "invite", 60)
        members.enrol(tx, "box", "invite", "key")
        leases.take(tx, "box", night.server.name, night.settings)
        presence.record(tx, presence.ObservedPresence({"box"}, sees_no_relay=False, is_settled=True))
        return KnownRunner.get(tx.db, "box").presence

    night.frozen.add("fleet")
    assert night.write(sight) == "unknown"


@pytest.mark.contract
def test_only_the_server_that_a_runner_turned_to_last_gives_it_cards(night):
    night.write(lambda tx: leases.take(tx, "scripted", "another", night.settings))
    assert night.outcomes(night.add(run="work")) == []
    with pytest.raises(Conflict, match="no lease"):
        night.write(lambda tx: leases.renew(tx, "scripted", night.server.name, night.settings))


@pytest.mark.contract
def test_a_hello_does_not_bring_back_a_runner_without_a_lease(night):
    hello = Hello(capacity=Capacity(slots=1, agents=[]), runs=[])
    with pytest.raises(Conflict, match="no lease"):
        night.write(lambda tx: RemoteReportValidator("revoked", night.server.name).greeting(tx, hello))


@pytest.mark.contract
@pytest.mark.parametrize("trouble", ["sleep", "outage"])
def test_the_grace_period_restarts_after_a_sleep_or_an_outage(night, trouble):
    grace_period, judged = GracePeriod(night.journal, grace=600, every=15), []

    def keep(passes, judge=judged.append):
        for _ in range(passes):
            night.clock.advance(15)
            night.do(grace_period.run(judge))

    def fail(tx):
        raise Unavailable("database_unavailable", "")

    keep(41)
    assert len(judged) == 1
    if trouble == "sleep":
        night.clock.sleep(3600)
    else:
        with pytest.raises(Unavailable):
            keep(1, fail)
    keep(40)
    assert len(judged) == 1
    keep(1)
    assert len(judged) == 2


@pytest.mark.contract
def test_a_remote_report_is_clamped_and_limited_to_its_own_run(night):
    card = night.add(run="work")
    message = ended(
        run=1,
        at=0,
        outcome=Outcome.FINISHED,
        head="refs/heads/main",
        worktree="/etc",
        git_dir="/etc/.git",
        session="--flag",
        summary="a\0b",
        exit_code=2**70,
        usage=Usage(tokens=-5, cost_usd=-1000),
        scores=[ScoreResult(commit="a" * 40, value=1)],
    )

    def validated(runner):
        return night.write(lambda tx: RemoteReportValidator(runner, night.server.name).report(tx, message))

    assert validated("another").run == 0
    report = validated("scripted")
    agent, commit, score = map(report.last, (AgentResult, CommitResult, ScoreResult))
    assert {commit.head, report.worktree, report.git_dir, agent.session, score.commit} == {None}
    assert (agent.exit_code, agent.summary) == (255, "a\ufffdb")
    assert report.usage == Usage(tokens=0, cost_usd=0)

    night.call(lambda: night.runner.send(report))
    assert night.outcomes(card) == ["finished"]


@pytest.mark.contract
def test_a_copied_log_ignores_repeats_and_keeps_its_start_and_end(night, monkeypatch):
    monkeypatch.setattr(log_copies, "KEPT_START", 6)
    monkeypatch.setattr(log_copies, "KEPT_END", 12)
    night.add(run="work")

    def append(number, data=None):
        line = data or b"out %d\n" % number
        return night.write(lambda tx: log_copies.append(tx, 1, 6 * number, 6 * number + 6, line))

    assert [append(number) for number in (0, 0, 2, 1, 2, 3, 4)] == [6, 6, 6, 12, 18, 24, 30]
    gap = b"note 12 bytes of output were left out\n"
    assert night.read(lambda db: log_copies.read(db, 1, 0)) == (b"out 0\n" + gap + b"out 3\nout 4\n", 30)
    assert night.read(lambda db: log_copies.read(db, 1, 30)) == (b"", 30)
    with pytest.raises(Invalid):
        append(5, b"longer than it says\n")


@pytest.mark.parametrize("clock", ["clock_gettime", "time"])
def test_a_runner_that_wakes_after_its_lease_is_fenced_before_it_renews(tmp_path, monkeypatch, clock):
    home = Home(tmp_path)
    (run := home.runs / "1").mkdir(parents=True)
    lease = Lease(home)
    lease.extend(Timestamp.now(), 600)
    (run / EXPIRED_MARKER).unlink()  # it had no lease before
    assert not lease.has_expired()

    real = getattr(time, clock)
    monkeypatch.setattr(time, clock, lambda *which: real(*which) + 601)
    assert lease.has_expired()
    lease.extend(Timestamp.now(), 600)
    assert (run / EXPIRED_MARKER).exists()
