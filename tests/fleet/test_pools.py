"""Pools: their rules on a simulated clock, and then real runners that come and go."""

import signal

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.fleet.helpers import config, events, invite, runners
from tests.support import eventually
from tests.support.night import Plan, ScriptedRunner, fails
from tilldawn.board.runners import leases
from tilldawn.core.clock import DAY, HOUR, MINUTE
from tilldawn.fleet import members, pools, presence
from tilldawn.protocol.messages import Outcome
from tilldawn.relay import frames as f
from tilldawn.relay.client.link import vouching_invite
from tilldawn.relay.identity import Key, new_seed, pool_runner_name

NAME = "cloud-0123abcd"


def waiting(text):
    [family] = [
        each for each in text_string_to_metric_families(text) if each.name == "tilldawn_cards_waiting"
    ]
    return {sample.labels["label"]: sample.value for sample in family.samples}


def demand(night, token=None):
    return waiting(night.request("GET", "/metrics", token=token).text)


def names(night):
    return [each["name"] for each in night.get("/api/runners")["items"] if each["pool"]]


@pytest.fixture
def night(begin_night):
    """It has the pool `cloud`, and no runner with a slot."""
    night = begin_night(slots=0)
    night.frozen.add("fleet")  # which would open a port
    night.write(lambda tx: pools.invite(tx, "cloud", ["gpu"], "invite"))
    return night


def join(night, script=lambda order: Plan(), agents=("claude",)):
    night.write(lambda tx: pools.enrol(tx, NAME, "invite", "key", night.settings))
    night.write(lambda tx: leases.take(tx, NAME, night.server.name, night.settings))
    night.runner = ScriptedRunner(night.clock, NAME, 1, script)
    night.runner.labels, night.runner.agents = ["cloud", "gpu"], list(agents)
    night.call(lambda: night.runner.connect(night.server.dispatcher))


def leave(night):
    return night.write(lambda tx: pools.leave(tx, NAME, night.settings))


def vanish(night):
    night.server.dispatcher.unlink(NAME)
    night.runner.live.clear()
    night.write(lambda tx: presence.record(tx, presence.ObservedPresence((), False, is_settled=True)))


def end_lease(night):
    night.clock.advance(12 * MINUTE)
    night.write(lambda tx: (leases.expire(tx, night.settings), pools.forget_vanished(tx, night.settings)))


def test_a_pools_invite_admits_only_the_name_that_follows_from_the_key():
    pool, machine = Key(new_seed()), Key(new_seed())
    own = pool_runner_name("cloud", machine.public)

    def admits(name=own, signer=pool, **roster):
        request = f.Enrol(
            name=name, key=machine.public, voucher=signer.sign("voucher", machine.public), connection=1
        )
        fields = {"version": 1, "members": {}, "invites": {}, "pools": {"cloud": pool.public}} | roster
        return vouching_invite(f.Roster(**fields), request)

    assert admits() == pool.public
    refused = [admits("cloud"), admits(NAME), admits(signer=machine), admits(revoked={own}), admits(pools={})]
    assert [*refused, admits(members={own: "another"})] == [None] * 6


@pytest.mark.contract
def test_the_metric_counts_what_one_more_machine_could_start(night, repo):
    assert demand(night) == {"": 0, "cloud": 0, "gpu": 0}
    first = night.add(on=["cloud"], repo=str(repo.path))
    for fields in ({"on": ["cloud", "gpu"], "project": "lab"}, {"repo": str(repo.path)}, {}, {"on": ["arm"]}):
        night.add(**fields)
    for fields in ({"after": [first]}, {"draft": True}, {"shift_only": True}):
        night.add(on=["cloud"], **fields)
    assert demand(night) == {"": 1, "arm": 1, "cloud": 2, "gpu": 1}
    assert demand(night, night.token("lab", projects=["lab"])) == {"": 0, "cloud": 1, "gpu": 1}

    join(night)
    assert night.get("/api/runners/pools")["items"] == [
        {"name": "cloud", "labels": ["cloud", "gpu"], "runners": 1, "waiting": 1}
    ]


def test_the_metric_asks_for_no_more_of_a_machine_that_cannot_take_the_card(night):
    for fields in ({"agent": "codex"}, {"on": ["cloud", "arm"]}, {}, {}):
        night.add(**{"agent": "claude", "on": ["cloud"]} | fields)
    assert demand(night)["cloud"] == 4  # what the pool's machines have is not known yet
    join(night)
    assert demand(night) == {"": 0, "arm": 1, "cloud": 1, "gpu": 0}


def test_a_card_whose_files_would_go_with_the_machine_has_to_ask_for_a_pool(night, repo):
    join(night)
    scratch, in_repository = night.add(), night.add(repo=str(repo))
    assert [order.card for order in night.runner.orders] == [in_repository]
    assert "only with --on" in night.card(scratch)["why"]


@pytest.mark.contract
def test_a_runner_that_is_only_named_like_a_pools_takes_any_card(night):
    name = "build-20260101"
    night.write(lambda tx: members.invite(tx, name, ["build"], "invite", 60))
    night.write(lambda tx: members.enrol(tx, name, "invite", "key"))
    night.write(lambda tx: leases.take(tx, name, night.server.name, night.settings))
    night.runner = ScriptedRunner(night.clock, name, 1, lambda order: Plan())
    night.runner.labels = ["build"]
    night.call(lambda: night.runner.connect(night.server.dispatcher))
    card = night.add()
    assert [order.card for order in night.runner.orders] == [card]


def test_an_empty_pool_gets_time_to_start_a_machine(night):
    night.add(on=["cloud"])
    night.add(on=["arm"])
    night.pass_time(2 * MINUTE, stride=MINUTE)
    assert [alert["cards"] for alert in night.alerts("no_runner")] == [[2]]
    night.pass_time(9 * MINUTE, stride=HOUR)
    assert len(night.alerts("no_runner")) == 2


@pytest.mark.contract
def test_a_runner_stays_while_it_holds_work_and_its_agents_outlast_it(night):
    join(night, agents=["only-there"])
    card = night.add(agent="only-there", on=["cloud"])
    assert (leave(night).jobs, names(night)) == (1, [NAME])
    night.runner.live[1].plan.ending["worktree"] = "/work/1"
    night.act(card, "pause")
    assert (leave(night).scratch_folders, names(night)) == ([card], [NAME])

    night.act(card, "cancel")
    assert (bool(leave(night)), names(night), night.alerts()) == (False, [], [])
    assert night.card(night.add(agent="only-there"))["state"] == "ready"


def test_the_refs_of_a_card_whose_machine_has_left_expire_after_it_is_closed(night, repo):
    join(night, lambda order: Plan(ending={"worktree": f"/work/{order.folder}"}))
    card = night.add(repo=str(repo))
    night.pass_time(2 * MINUTE, stride=MINUTE)
    repo.git("update-ref", f"refs/tilldawn/runs/{night.runner.orders[0].folder}/1", "HEAD")
    assert not leave(night)

    def has_ref_after(days):
        night.clock.advance(days * DAY)
        night.make_a_pass("clean_up")
        return bool(repo.git("for-each-ref", "refs/tilldawn/runs"))

    assert has_ref_after(31)
    night.act(card, "cancel")
    assert [has_ref_after(29), has_ref_after(2)] == [True, False]


def test_a_held_agent_keeps_its_runner_and_asks_for_no_other(night):
    join(night, lambda order: fails("Usage limit reached", 1, Outcome.LIMIT))
    card = night.add(on=["cloud"], agent="claude")
    night.pass_time(5)
    assert (leave(night).waits_out_hold, demand(night)["cloud"]) == (True, 0)

    night.act(card, "cancel")
    leave(night)
    night.pass_time(5)
    assert (names(night), night.alerts()) == ([], [])


@pytest.mark.parametrize("is_working", [False, True])
def test_a_runner_that_vanishes_alerts_only_if_it_took_work_along(night, is_working):
    join(night, lambda order: Plan(seconds=HOUR))
    card = night.add(on=["cloud"], draft=not is_working)
    vanish(night)
    assert [alert["runner"] for alert in night.alerts("runner_gone")] == [NAME] * is_working

    end_lease(night)
    assert (names(night), night.alerts("runner_gone"), night.outcomes(card)) == (
        [],
        [],
        ["lost"] * is_working,
    )
    join(night)
    assert names(night) == [NAME]


def test_a_machine_that_joins_and_never_works_is_forgotten(night):
    night.write(lambda tx: pools.enrol(tx, NAME, "invite", "key", night.settings))
    night.write(lambda tx: pools.forget_vanished(tx, night.settings))
    assert names(night) == [NAME]
    end_lease(night)
    assert names(night) == []


def test_a_name_is_a_pools_or_a_runners(night):
    night.write(lambda tx: members.invite(tx, "box", [], "invite", 60))
    night.write(lambda tx: members.enrol(tx, "box", "invite", "key"))
    bodies = [{"name": "cloud"}, *({"name": name, "pool": True} for name in ("box", "local", "x" * 55))]
    assert [night.request("POST", "/api/runners/invites", body).status_code for body in bodies] == [
        409
    ] * 3 + [422]


def test_machines_come_work_and_go(new_server, start_runner, repo, tmp_path):
    server = new_server(config()).start("--slots", 0)
    (file := tmp_path / "invite").write_text(server.cli("runner", "invite", "cloud", "--pool").stdout)
    began = tmp_path / "began"
    work = f"echo step >> steps; [ -e {began} ] || {{ touch {began}; sleep 900; }}"
    card = server.add(run=work, on=["cloud"], repo=str(repo.path), check="test -s steps")
    assert waiting(server.api.get("/metrics"))["cloud"] == 1

    # The first is stopped in the middle of its run, as when a spot machine is reclaimed.
    first = start_runner("--invite", f"@{file}")
    eventually(began.exists)
    first.process.send_signal(signal.SIGTERM)
    assert (first.process.wait(60), list(runners(server))) == (0, ["local"])

    second = start_runner("--invite", f"@{file}", "--exit-when-idle", "3s")
    done = server.settled(card)
    assert [run["outcome"] for run in done["runs"]] == ["stopped", "finished"]
    assert repo.show(done["branch"], "steps") == "step\nstep"
    assert (second.process.wait(60), list(runners(server))) == (0, ["local"])

    # The merge's check needs a machine too, and a home that has left can join again.
    repo.commit({"moved": "on"})
    server.api.post(f"/api/cards/{card}/merge")
    eventually(lambda: waiting(server.api.get("/metrics"))["cloud"] == 1)
    start_runner(machine=second)
    server.until(card, lambda merged: merged["state"] == "done")

    assert len({each["runner"] for each in events(server, "runner.left")}) == 2
    assert events(server, "alert.raised") == []
    assert "Traceback" not in server.log + first.log + second.log


def test_revoking_a_runner_an_invite_and_the_pool(new_server, start_runner):
    server = new_server(config()).start("--slots", 0)
    old = invite(server, "cloud", pool=True)
    machines = [start_runner("--invite", old, "--slots", 1) for _ in range(2)]
    eventually(
        lambda: [each["presence"] for each in runners(server).values() if each["pool"]] == ["online"] * 2
    )
    revoked, kept = (
        eventually(lambda m=m: "is online" in m.log and m.log).split("runner ")[1].split()[0]
        for m in machines
    )

    server.cli("runner", "revoke", revoked)
    assert machines[0].process.wait(60) == 1
    invite(server, "cloud", pool=True)
    assert start_runner("--invite", old).process.wait(60) == 1
    assert runners(server)[kept]["labels"] == ["cloud"] and "POOL" in server.cli("runner", "ls").stdout

    assert server.cli("runner", "revoke", "cloud").stdout == "The pool cloud is revoked.\n"
    assert (machines[1].process.wait(60), list(runners(server))) == (1, ["local"])
    assert server.api.get("/api/runners/pools")["items"] == []
