"""A server and a runner in network namespaces of their own, and a cable between them that is pulled."""

import os
import subprocess
from contextlib import ExitStack, closing

import pytest

from tests.fleet.crew import commit, config, until_exists
from tests.support import eventually, need
from tests.support.island import Island

SERVER, RUNNER = "10.77.0.1", "10.77.0.2"


class Cable:
    def __init__(self, stack):
        self._ip = need("ip", f"{os.environ['PATH']}:/usr/sbin:/sbin")
        self.near = stack.enter_context(closing(Island())).prefix
        argv = [*self.near, "unshare", "-n", "sh", "-c", "echo ready; exec cat"]
        far = stack.enter_context(subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        far.stdout.readline()
        self.far = [self.near[0], "-t", str(far.pid), *self.near[3:]]
        self._run(self.near, f"link add near type veth peer name far netns {far.pid}")
        for side, name, address in ((self.near, "near", SERVER), (self.far, "far", RUNNER)):
            self._run(side, f"address add {address}/24 dev {name}")
            self._run(side, f"link set {name} up")

    def pull(self):
        self._run(self.near, "link set near down")

    def plug_in(self):
        self._run(self.near, "link set near up")

    def _run(self, side, command):
        subprocess.run([*side, self._ip, *command.split()], check=True)


@pytest.fixture
def cable():
    with ExitStack() as stack:
        yield Cable(stack)


@pytest.fixture
def cut_off_in_mid_run(cable, new_server, start_runner, repo, tmp_path):
    """The run has one commit that the server has received, one that it has not, and a loose file."""

    def begin(**lease):
        server = new_server(config(**lease).replace("127.0.0.1", SERVER), prefix=cable.near).start()
        box = start_runner("--invite", server.json("runner", "invite", "box")["invite"], prefix=cable.far)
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
    eventually(lambda: "offline" in server.cli("runner", "ls").stdout)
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
