"""Starting and ending the processes of git, ssh and `gh`."""

import asyncio
import os

import psutil
import pytest

from tests.support import eventually
from tilldawn.git.process import spawn

pytestmark = pytest.mark.anyio
ENV = {"PATH": os.defpath}


async def test_input_and_output_can_be_larger_than_a_pipe():
    done = await spawn(["sh", "-c", "cat; echo no >&2; exit 3"], b"x" * 1_000_000, ENV, 60)
    assert (done.code, len(done.out), done.error) == (3, 1_000_000, "no")


async def test_a_missing_program_is_an_os_error():
    with pytest.raises(FileNotFoundError):
        await spawn(["no-such-program"], None, ENV, 60)


@pytest.mark.parametrize("when", ["at once", "later"])
async def test_a_cancellation_leaves_no_process(tmp_path, when):
    mark = str(tmp_path / "begun")
    script = f"sh -c 'trap \"\" TERM; touch $0; while sleep 1; do :; done' {mark} & wait"
    running = asyncio.create_task(spawn(["sh", "-c", script], None, ENV, 60))
    await asyncio.sleep(0)
    if when == "later":
        await asyncio.to_thread(eventually, lambda: os.path.exists(mark))
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running

    def living():
        return [
            each for each in psutil.process_iter(["cmdline"]) if mark in " ".join(each.info["cmdline"] or ())
        ]

    eventually(lambda: not living())
