"""A server and a runner in network namespaces of their own, and a cable between them that is pulled."""

import pytest

from tests.fleet.helpers import await_presence, config, invite
from tests.support import eventually
from tests.support.shell import commit, until_exists


@pytest.fixture
def cut_off_in_mid_run(cable, new_server, start_runner, repo, tmp_path):
    """The run has one commit that the server has received, one that it has not, and a loose file."""

    def begin(**lease):
        server = new_server(config(host=cable.NEAR, **lease), prefix=cable.near.prefix).start()
        box = start_runner("--invite", invite(server, "box"), prefix=cable.far.prefix)
        server.cli("runner", "drain", "local")
        run = f"""
            exec 9> {tmp_path}/lock; flock -n 9 || touch {tmp_path}/twice-at-once
            if [ -e received ]; then touch taken-over; exit; fi
            {commit("received")}; {until_exists(tmp_path / "cut")}
            {commit("offline")}; touch loose; echo said offline; touch {tmp_path}/worked
            {until_exists(tmp_path / "go")}; touch {tmp_path}/over
        """
        card = server.json("add", "Work", "--run", run, "--repo", repo)
        eventually(lambda: repo.git("show", f"{card['branch']}:received", check=False))
        cable.pull()
        (tmp_path / "cut").touch()
        eventually((tmp_path / "worked").exists)
        server.cli("runner", "resume", "local")
        return server, box, card

    yield begin
    assert not (tmp_path / "twice-at-once").exists()


def endings(card):
    return [(run["runner"], run["outcome"]) for run in card["runs"]]


def test_a_runner_that_is_back_within_its_lease_loses_nothing(cut_off_in_mid_run, cable, repo, tmp_path):
    server, box, card = cut_off_in_mid_run(lease=600)
    eventually(lambda: "Trying again" in box.log)
    await_presence(server, "offline", "box")
    assert "offline" in server.cli("runner", "ls").stdout
    (tmp_path / "go").touch()
    eventually((tmp_path / "over").exists)
    assert endings(server.card(card["id"])) == [("box", None)]

    cable.plug_in()

    assert endings(server.settled(card["id"])) == [("box", "finished")]
    assert repo.files(card["branch"]) == ["README.md", "loose", "offline", "received"]
    assert "said offline\n" in server.cli("logs", card["id"]).stdout


@pytest.mark.parametrize("runner", ["alive", "killed"])
def test_after_its_lease_the_card_goes_on_elsewhere(cut_off_in_mid_run, cable, start_runner, repo, runner):
    server, box, card = cut_off_in_mid_run(lease=12, margin=5)
    if runner == "killed":
        box.kill()
    eventually(lambda: "taken-over" in repo.files(card["branch"]))
    found = server.settled(card["id"])
    assert (found["state"], endings(found)) == ("review", [("box", "lost"), ("local", "finished")])

    cable.plug_in()
    if runner == "killed":
        start_runner(machine=box)
    eventually(lambda: not any(box.home.glob("state/runs/*")))

    assert repo.files(card["branch"]) == ["README.md", "received", "taken-over"]
    [salvaged] = repo.git("for-each-ref", "--format=%(refname)", "refs/tilldawn/runs").split()
    assert repo.files(salvaged) == ["README.md", "loose", "offline", "received"]
    assert endings(server.card(card["id"])) == endings(found)
    assert "Traceback" not in server.log + box.log
