"""One supervisor at a time, without a server."""

import asyncio
import fcntl
import os
import signal
import sys
import time
from contextlib import closing

import psutil
import pytest

from tests.support import eventually
from tilldawn.agents import ADAPTERS
from tilldawn.runner.log import Log
from tilldawn.runner.supervisor.client import CommandSpec, ForkServer, SupervisedCommand
from tilldawn.runner.supervisor.output import MAX_LINE, LineWriter
from tilldawn.runner.supervisor.resources import MB, ResourceGuard

RETRY = '{"type":"system","subtype":"api_retry"}'
AS_CLAUDE = {"channel": "claude", "progress": ADAPTERS["claude"].progress}


@pytest.fixture
def kept(tmp_path):
    """Runs a command to its end. `before` is Python for the fork server to run as it starts."""

    def run(command, before="", stall=600, **job):
        (tmp_path / "sitecustomize.py").write_text(before)
        env = {"PATH": os.defpath}
        fork_server = ForkServer(tmp_path / "errors", env | {"PYTHONPATH": str(tmp_path)})
        step = SupervisedCommand(fork_server, str(tmp_path / "step"))
        step.launch(
            CommandSpec(
                "test", ["sh", "-c", command], str(tmp_path), env, str(tmp_path / "log"), 600, stall, **job
            ),
            b"",
        )
        fork_server.close()
        return asyncio.run(step.wait())

    return run


def test_a_command_whose_ending_did_not_reach_the_disk_is_lost(kept, tmp_path):
    assert kept(":").ok
    (tmp_path / "step.exit").write_bytes(b"")
    again = SupervisedCommand(None, str(tmp_path / "step"))

    assert asyncio.run(again.wait()).reason == "lost"


def test_retry_messages_are_not_progress(kept):
    ended = kept(f"while :; do echo '{RETRY}'; sleep 0.2; done", stall=1, **AS_CLAUDE)

    assert (ended.reason, ended.code) == ("stalled", -signal.SIGTERM)


@pytest.mark.slow
def test_a_program_that_stays_after_its_last_word_is_ended_without_blame(kept):
    ended = kept("""echo '{"type":"result"}'; sleep 900""", stall=3, **AS_CLAUDE)

    assert ended.reason == "lingered"


def test_time_asleep_counts_toward_no_limit(kept):
    # After a sleep the time of day has jumped, and the monotonic clock has not.
    slept = "import itertools, time; days, real = itertools.count(), time.time\n"
    slept += "time.time = lambda: real() + 86400 * next(days)"
    ended = kept("for n in 1 2 3; do echo; sleep 0.1; done", before=slept)

    assert ended.at > time.time() + 80000
    assert (ended.code, ended.reason, ended.seconds < 600) == (0, None, True)


def test_a_secret_is_masked_also_where_a_long_line_is_cut():
    channel = LineWriter("out", ["made-up-secret"])
    logged = channel.feed(b"x" * MAX_LINE + b"made-up-") + channel.feed(b"secret\n")

    assert b"made-up" not in logged and logged.endswith(b"[masked]\n")


def test_a_log_is_read_in_whole_lines_from_any_cursor(tmp_path):
    log = Log(tmp_path)
    log.append(b"out one\nerr two\nout unfinis")

    assert log.read(0, limit=1) == (b"out one\n", 8)
    assert log.read(8) == (b"err two\n", 16)
    assert log.read(16) == (b"", 16)


@pytest.mark.skipif(sys.platform != "linux", reason="only a subreaper is used again")
@pytest.mark.anyio
async def test_a_supervisor_that_is_used_again_keeps_nothing_of_its_last_command(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from tilldawn.runner.supervisor import reuse; reuse.SHORT = reuse.MAX_IDLE = 600"
    )
    env, seen = {"PATH": os.defpath}, {}
    fork_server = ForkServer(tmp_path / "errors", env | {"PYTHONPATH": str(tmp_path)})

    async def run(number):
        step = SupervisedCommand(fork_server, str(tmp_path / str(number)))
        argv = ["sh", "-c", "sleep 900 & echo $PPID $(ls /proc/self/fd | wc -l) $(cat); exit 3"]
        with (tmp_path / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # waits until the last supervisor has let go
            log = tmp_path / f"log{number}"
            spec = CommandSpec("test", argv, str(tmp_path), env, str(log), 600, 600, lock=lock.fileno())
            step.launch(spec, b"input-%d" % number)
        assert (await step.wait()).code == 3
        supervisor, descriptors, given = Log(log).tail(0, Log(log).size)[-1][1].split()
        assert given == f"input-{number}"
        process = psutil.Process(int(supervisor))
        eventually(lambda: len(process.net_connections("unix")) == 2)  # it has made its offer
        assert (process.num_fds(), process.children()) == (4, [])  # those two, and its output and errors
        seen.setdefault(process, []).append(descriptors)

    with closing(fork_server):
        for number in range(4):
            await run(number)

    [(supervisor, counts)] = seen.items()
    assert len(set(counts)) == 1
    eventually(lambda: not supervisor.is_running() or supervisor.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.parametrize(
    ("looks", "is_blamed"),
    [
        pytest.param([(400, 2), (0, 2), (0, 4)], False, id="another fills the disk between two looks"),
        pytest.param([(400, 2), (0, 402), (0, 402)], True, id="it fills the disk between two looks"),
        pytest.param([(400, 2), (90, 2), (50, 4)], False, id="another takes the rest"),
        pytest.param([(400, 2), (90, 2), (50, 42)], True, id="it takes the rest"),
    ],
)
def test_only_the_tree_that_uses_up_a_resource_is_stopped(looks, is_blamed):
    guard, verdicts = ResourceGuard("disk", 100 * MB, lambda: look[0] * MB, lambda: look[1] * MB), []
    for number, look in enumerate(looks):  # noqa: B007
        verdicts.append(guard.is_exhausting(10 * number))
    assert verdicts == [False, False, is_blamed]
