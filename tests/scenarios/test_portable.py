"""The code that macOS uses, run on this system with the two faults that it has there."""

import signal
from pathlib import Path

import psutil
import pytest

from tests.support import eventually
from tilldawn.monitoring.keep_awake import KEPT_AWAKE, systemd_effect
from tilldawn.sandbox.policy import SandboxPolicy
from tilldawn.sandbox.seatbelt import Seatbelt

LIKE_MACOS = """
import asyncio, os, select, stat
import psutil
from tilldawn.runner.supervisor import system

system.SYSTEM = system.Portable()

# kqueue does not report the end of a FIFO.
add_reader = asyncio.selector_events.BaseSelectorEventLoop.add_reader
def only_data(loop, fd, callback, *args):
    def ready():
        poll = select.poll()
        poll.register(fd, select.POLLIN)
        if any(events & select.POLLIN for _, events in poll.poll(0)):
            callback(*args)
        else:
            loop.remove_reader(fd)
    is_fifo = isinstance(fd, int) and stat.S_ISFIFO(os.fstat(fd).st_mode)
    return add_reader(loop, fd, ready) if is_fifo else add_reader(loop, fd, callback, *args)
asyncio.selector_events.BaseSelectorEventLoop.add_reader = only_data

environ = psutil.Process.environ
def failing(process):
    if process.pid == 1:
        raise SystemError("proc_environ returned a result with an exception set")
    return environ(process)
psutil.Process.environ = failing
"""


@pytest.fixture
def mac(new_server, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(LIKE_MACOS)
    server = new_server(env={"PYTHONPATH": str(tmp_path)}).start()
    yield server
    assert "Traceback" not in server.log + (server.home / "state/supervisors.log").read_text()


def test_a_card_finishes_and_leaves_no_process(mac, repo):
    detach = 'python3 -c \'import os, time; os.setsid(); open("new", "w"); time.sleep(600)\' &'
    card = mac.settled(mac.add(run=f"{detach} until [ -e new ]; do sleep 0.1; done", check="true", repo=repo))
    assert (card["state"], mac.processes("TILLDAWN_RUN")) == ("review", [])


def test_a_killed_supervisor_is_noticed_and_its_tree_is_ended(mac):
    card = mac.add(run="[ -e begun ] || { touch begun; exec sleep 600; }")
    [sleeper] = eventually(lambda: mac.processes("TILLDAWN_RUN", "sleep"))
    sleeper.parent().send_signal(signal.SIGKILL)
    assert [run["outcome"] for run in mac.settled(card)["runs"]] == ["lost", "finished"]
    assert not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE


def test_the_seatbelt_profile_allows_loopback_and_hides_the_home_folder():
    rules = Seatbelt().arguments(SandboxPolicy(writable=[Path("/w")]))[1].splitlines()
    assert rules.index("(deny network*)") < rules.index('(allow network-outbound (remote ip "localhost:*"))')
    [denied, allowed] = [rule for rule in rules if "file-read-data" in rule]
    assert denied.startswith("(deny") and str(Path.home()) in denied and '"/w"' in allowed


def test_only_a_systemd_whose_lock_binds_its_holder_promises_to_keep_awake():
    assert systemd_effect(b"systemd 257 (257.1)\n") == KEPT_AWAKE
    assert "can still suspend" in systemd_effect(b"systemd 252 (252.39-1)\n")
