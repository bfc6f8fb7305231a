"""An invited machine asks for what is not its own."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from tests.fleet.helpers import config, invite, log_of
from tests.support import eventually
from tests.support.repos import Repo
from tests.support.shell import until_exists
from tilldawn.config.fleet import FailoverSettings
from tilldawn.core.clock import Clock
from tilldawn.core.home import Home
from tilldawn.fleet import submodule_sources
from tilldawn.git.process import Git, lines
from tilldawn.git.repository import Repository
from tilldawn.relay.channel.channel import ChannelHandlers
from tilldawn.relay.client.runner_endpoint import RunnerEndpoint
from tilldawn.relay.errors import ConnectionLost
from tilldawn.relay.frames import HostEntry
from tilldawn.runner.remote import wire
from tilldawn.runner.remote.membership import Membership


@asynccontextmanager
async def connected(member):
    """Gives a function that opens one of the server's services as that member, and expects an error."""
    channels = asyncio.Queue()
    handlers = ChannelHandlers(channels.put_nowait)
    endpoint = RunnerEndpoint(
        member.invite, member.key, HostEntry(), handlers, member, FailoverSettings(), Clock()
    )
    running = asyncio.create_task(endpoint.run())
    channel = await asyncio.wait_for(channels.get(), 60)

    async def error_code(service, argument, body=b"out x\n"):
        with (
            channel.open(service, argument.model_dump_json()) as stream,
            pytest.raises(ConnectionLost) as refused,
        ):
            await stream.write(body)
            stream.end()
            await stream.read()
        return refused.value.code

    yield error_code
    running.cancel()
    await asyncio.wait([running])


@pytest.mark.anyio
async def test_a_runner_cannot_access_another_runners_job(new_server, repo, tmp_path):
    server = new_server(config()).start()
    card = server.settled(server.add(run="touch work", repo=repo))
    run, head, refs = card["runs"][0]["id"], repo.git("rev-parse", "main"), repo.git("for-each-ref")
    log, home = log_of(server, run), Home(tmp_path / "box")
    home.create()
    async with connected(Membership(home, invite(server, "box"), print)) as error_code:
        assert await error_code("manifest", wire.JobRef(run=run)) == "not_its_run"
        assert await error_code("bundle", wire.BundleRequest(run=run, had=[])) == "not_its_run"
        assert await error_code("commits", wire.CommitUpload(run=run, head=head)) == "not_its_run"
        assert await error_code("log", wire.LogChunk(run=run, since=0, until=6)) == "not_its_run"
        assert await error_code("tool", wire.ToolCall(tool="note", token=f"tdr_{run}_x")) == "not_its_run"
        assert await error_code("tool", wire.ToolCall(tool="note", token=server.token)) == "not_a_run_token"
        assert await error_code("lfs", wire.RepositoryRef(run=run)) == "not_its_run"
    assert (repo.git("for-each-ref"), log_of(server, run)) == (refs, log)


@pytest.mark.anyio
async def test_a_runner_gets_only_its_jobs_lfs_objects_and_submodules(
    new_server, start_runner, repo, tmp_path
):
    server, started, go = new_server(config()).start(), tmp_path / "started", tmp_path / "go"
    box = start_runner("--invite", invite(server, "box"))
    card = server.add(run=f"touch {started}; {until_exists(go)}", repo=repo, on=["box"])
    eventually(started.exists)
    box.kill()
    go.touch()
    run = server.api.get(f"/api/cards/{card}")["runs"][0]["id"]
    whole, submodule = wire.RepositoryRef(run=run), wire.BundleRequest(run=run, submodule=0, had=[])
    async with connected(Membership(Home(box.home), None, print)) as error_code:
        assert await error_code("lfs", whole, b'["%s"]' % (b"a" * 64)) == "not_its_object"
        assert await error_code("lfs", whole, b'["../../config"]') == "bad_lfs_request"
        assert await error_code("bundle", submodule) == "no_submodule"


@pytest.mark.anyio
async def test_a_commit_cannot_name_a_repository_elsewhere_as_its_submodule(repo):
    inside, outside = Repo.create(repo.path / "inside"), Repo.create(repo.path.parent / "outside")
    (repo.path / "link").symlink_to(outside.path)
    repository = await Repository.discover(Git(), repo.path)

    async def tree(entries):
        return (await repository.git.run(repo.path, "mktree", stdin=lines(entries))).text

    own, other = (f"160000 commit {each.git('rev-parse', 'HEAD')}" for each in (inside, outside))
    above = await tree([f"{other}\toutside"])
    top = await tree([f"{own}\tinside", f"{other}\tlink", f"040000 tree {above}\t.."])
    found = await submodule_sources.find(repository, [repo.git("commit-tree", top, "-m", "Links")])
    assert [each.repository.root for each in found] == [inside.path]
