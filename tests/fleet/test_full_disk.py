"""The server's disk fills up while a runner has commits for it."""

import subprocess

from tests.fleet.helpers import config, invite
from tests.support import eventually, need


def test_a_run_waits_for_room_on_the_server_and_counts_no_failure(new_server, start_runner, repo):
    # With mounts of its own, so that any user can give it a small disk.
    own_mounts = [need("unshare"), "--map-current-user", "--keep-caps", "--mount"]
    server = new_server(config(), prefix=own_mounts).start("--slots", 0)
    start_runner("--invite", invite(server, "box"))

    def mount(*options):
        there = [need("nsenter"), "-t", str(server.process.pid), "-U", "-m", "--preserve-credentials"]
        subprocess.run([*there, "mount", *options, server.home / "state/transit"], check=True)

    mount("-t", "tmpfs", "-o", "size=64k", "tmpfs")
    card = server.add(run="head -c 200000 /dev/urandom > work", repo=repo)
    eventually(lambda: "No space left on device" in server.cli("logs", card).stdout)
    mount("-o", "remount,size=1m")

    found = server.settled(card)
    assert (found["state"], [run["outcome"] for run in found["runs"]]) == ("review", ["finished"])
    assert "work" in repo.files(found["branch"])
