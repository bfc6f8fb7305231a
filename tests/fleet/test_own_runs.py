"""An invited machine asks for what is not its own."""

import asyncio

import pytest

from tests.fleet.helpers import config, invite, log_of
from tilldawn.config.fleet import FailoverSettings
from tilldawn.core.clock import Clock
from tilldawn.core.home import Home
from tilldawn.relay.channel.channel import ChannelHandlers
from tilldawn.relay.client.runner_endpoint import RunnerEndpoint
from tilldawn.relay.errors import ConnectionLost
from tilldawn.relay.frames import HostEntry
from tilldawn.runner.remote import wire
from tilldawn.runner.remote.membership import Membership


@pytest.mark.anyio
async def test_a_runner_cannot_access_another_runners_job(new_server, repo, tmp_path):
    server = new_server(config()).start()
    card = server.settled(server.add(run="touch work", repo=repo))
    run, head, refs = card["runs"][0]["id"], repo.git("rev-parse", "main"), repo.git("for-each-ref")
    log, home, channels = log_of(server, run), Home(tmp_path / "box"), asyncio.Queue()
    home.create()
    member, handlers = Membership(home, invite(server, "box"), print), ChannelHandlers(channels.put_nowait)
    endpoint = RunnerEndpoint(
        member.invite, member.key, HostEntry(), handlers, member, FailoverSettings(), Clock()
    )
    running = asyncio.create_task(endpoint.run())
    channel = await asyncio.wait_for(channels.get(), 60)

    async def error_code(service, argument):
        with (
            channel.open(service, argument.model_dump_json()) as stream,
            pytest.raises(ConnectionLost) as refused,
        ):
            await stream.write(b"out x\n")
            stream.end()
            await stream.read()
        return refused.value.code

    assert await error_code("manifest", wire.JobRef(run=run)) == "not_its_run"
    assert await error_code("bundle", wire.BundleRequest(run=run, had=[])) == "not_its_run"
    assert await error_code("commits", wire.CommitUpload(run=run, head=head)) == "not_its_run"
    assert await error_code("log", wire.LogChunk(run=run, since=0, until=6)) == "not_its_run"
    assert await error_code("tool", wire.ToolCall(tool="note", token=f"tdr_{run}_x")) == "not_its_run"
    assert await error_code("tool", wire.ToolCall(tool="note", token=server.token)) == "not_a_run_token"
    running.cancel()
    await asyncio.wait([running])
    assert (repo.git("for-each-ref"), log_of(server, run)) == (refs, log)
