"""A runner's disk fills up, or the server's while a runner has commits for it."""

import subprocess

from tests.fleet.helpers import await_presence, config, invite, runners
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


def test_a_runner_with_a_nearly_full_disk_takes_no_cards_and_says_so(new_server, start_runner):
    server = new_server(config()).start("--slots", 0)
    box = start_runner("--invite", invite(server, "box"), config=f"[oversight]\nmin_free_mb = {10**12}")

    def alerts():
        return [each["message"] for each in server.api.each("/api/alerts") if each["kind"] == "low_disk"]

    assert eventually(alerts)[0].startswith("On the runner box: Only")
    await_presence(server, "online", "box")
    assert runners(server)["box"]["slots"] == 0

    box.kill()
    (box.home / "config.toml").write_text("")
    start_runner(machine=box)
    assert server.settled(server.add(run="true"))["runner"] == "box"
    eventually(lambda: not alerts())
