"""An invited machine asks for what is not its own."""

import asyncio

import pytest

from tests.fleet.crew import config, invite, log_of
from tilldawn.config import Settings
from tilldawn.core.clock import Clock
from tilldawn.core.home import Home
from tilldawn.relay.client.dial import Lost
from tilldawn.runner.remote import wire
from tilldawn.server.standalone_runner import join


@pytest.mark.anyio
async def test_a_runner_reaches_nothing_of_anothers_run(new_server, repo, tmp_path):
    server = new_server(config()).start()
    card = server.settled(server.add(run="touch work", repo=repo))
    run, head, refs = card["runs"][0]["id"], repo.git("rev-parse", "main"), repo.git("for-each-ref")
    log, home, paths = log_of(server, run), Home(tmp_path / "box"), asyncio.Queue()
    home.create()
    end = join(home, Settings(), Clock(), invite(server, "box"), print)
    end.handlers.on_path = paths.put_nowait
    running = asyncio.create_task(end.run())
    path = await asyncio.wait_for(paths.get(), 60)

    async def refusal(service, argument):
        with path.open(service, argument.model_dump_json()) as stream, pytest.raises(Lost) as refused:
            await stream.write(b"out x\n")
            stream.end()
            await stream.read()
        return refused.value.code

    assert await refusal("manifest", wire.JobRef(run=run)) == "not_its_run"
    assert await refusal("bundle", wire.BundleRequest(run=run, had=[])) == "not_its_run"
    assert await refusal("commits", wire.HandIn(run=run, head=head)) == "not_its_run"
    assert await refusal("log", wire.LogChunk(run=run, since=0, until=6)) == "not_its_run"
    assert await refusal("tool", wire.ToolCall(tool="note", token=f"tdr_{run}_x")) == "not_its_run"
    assert await refusal("tool", wire.ToolCall(tool="note", token=server.token)) == "not_a_run_token"
    running.cancel()
    await asyncio.wait([running])
    assert (repo.git("for-each-ref"), log_of(server, run)) == (refs, log)
