"""A server's end and a runner's end, through real relays on loopback."""

import asyncio
import random
from contextlib import AsyncExitStack, suppress
from types import SimpleNamespace

import pytest
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from tests.support.ports import reserved_port
from tilldawn.config.fleet import FailoverSettings, FleetSettings, PresenceSettings, RelaySettings
from tilldawn.core.clock import Clock
from tilldawn.core.errors import Forbidden, NotFound
from tilldawn.relay import frames as f
from tilldawn.relay import tls
from tilldawn.relay.address import Address, Invite
from tilldawn.relay.channel.channel import MAX_MESSAGE, MAX_QUEUE, Channel, ChannelHandlers
from tilldawn.relay.channel.encryption import Cipher, Handshake, HandshakeMessage
from tilldawn.relay.channel.stream import CHUNK, WINDOW, Stream
from tilldawn.relay.client.dial import dial, fetch_status
from tilldawn.relay.client.runner_endpoint import RunnerEndpoint
from tilldawn.relay.client.server_endpoint import ServerEndpoint
from tilldawn.relay.errors import ConnectionLost
from tilldawn.relay.hub.accepted_socket import MAX_REQUEST
from tilldawn.relay.hub.listener import listen
from tilldawn.relay.identity import Key, dismissal_text, new_seed

pytestmark = pytest.mark.anyio


async def until(probe):
    async with asyncio.timeout(60):
        while not (value := probe()):
            await asyncio.sleep(0.005)
    return value


def recording(notes):
    return ChannelHandlers(
        on_open=lambda channel: notes.append("new"),
        on_lost=lambda channel: notes.append("lost"),
        on_message=lambda channel, message: notes.append(message),
    )


def observer():
    """Ignores every report, until a test replaces one of its methods."""
    names = ("on_change", "on_enrol", "on_connected", "on_error", "on_relays")
    return SimpleNamespace(**dict.fromkeys(names, lambda *arguments: None))


class LoopbackNetwork:
    async def open(self, stack, folder, presence):
        self.stack, self.hubs, self.stops, self.relays = stack, [], [], []
        certificate = tls.ensure_certificate(folder / "relay.pem")
        for _ in range(2):
            self.stops.append(await stack.enter_async_context(AsyncExitStack()))
            port = stack.enter_context(reserved_port())
            settings = RelaySettings(host="127.0.0.1", port=port, certificate=certificate)
            opening = listen(settings, presence, folder, "token", Clock(), lambda: None)
            relay = await self.stops[-1].enter_async_context(opening)
            self.hubs.append(relay.hub)
            self.relays.append(relay.local)
        self.runner_observer = observer()
        self.key, self.machine, self.at_server, self.at_runner = Key(new_seed()), Key(new_seed()), [], []
        self.server = ServerEndpoint(
            "one", self.key, recording(self.at_server), observer(), FleetSettings(), Clock()
        )
        stack.push_async_callback(self.server.close)
        roster = f.Roster(version=1, members={"box": self.machine.public}, invites={})
        self.server.update(roster, self.relays, self.relays)
        await until(lambda: all(link.is_subscribed for link in self.server.links.values()))
        self.runner, self.running = self.start_runner(self.at_runner)
        await until(lambda: self.server.channels)
        self.channel = self.server.channels["box"]
        return self

    def start_runner(self, notes):
        invite = Invite(name="box", network=self.key.public, secret=new_seed(), relays=self.relays[:1])
        runner = RunnerEndpoint(
            invite,
            self.machine,
            f.HostEntry(),
            recording(notes),
            self.runner_observer,
            FailoverSettings(restart_window=0),
            Clock(),
        )
        task = asyncio.create_task(runner.run())
        self.stack.callback(task.cancel)
        return runner, task


@pytest.fixture
async def net(tmp_path):
    async with AsyncExitStack() as stack:
        yield await LoopbackNetwork().open(stack, tmp_path, PresenceSettings())


async def test_messages_of_any_size_arrive_in_order_both_ways(net):
    messages = [random.Random(size).randbytes(size) for size in (0, 1, CHUNK, CHUNK + 1, 3 << 20, 5)]
    for message in messages:
        net.channel.send(message)
        net.runner.channels[0].send(message)
    await until(lambda: len(net.at_runner) == len(net.at_server) == 7)
    assert net.at_runner == net.at_server == ["new", *messages]


async def test_either_end_opens_named_streams(net):
    async def echo(channel, stream):
        await stream.write(f"{channel.peer} {stream.argument} ".encode())
        async for chunk in stream:
            await stream.write(chunk)

    async def feed(stream):
        await stream.write(data)
        stream.end()

    data = random.Random(1).randbytes(5 * WINDOW)
    net.server.handlers.services["echo"] = net.runner.handlers.services["echo"] = echo
    for channel, opener in ((net.channel, b"one"), (net.runner.channels[0], b"box")):
        with channel.open("echo", "a b") as stream:
            feeding = asyncio.create_task(feed(stream))
            assert b"".join([chunk async for chunk in stream]) == opener + b" a b " + data
            await feeding


async def test_a_stalled_stream_holds_one_window_and_delays_nothing_else(net):
    written = []

    async def flood(channel, stream):
        while True:
            await stream.write(bytes(CHUNK))
            written.append(CHUNK)

    net.runner.handlers.services["flood"] = flood
    with net.channel.open("flood") as stream:
        await until(lambda: sum(written) >= WINDOW)
        net.runner.channels[0].send(b"still here")
        await until(lambda: b"still here" in net.at_server)
        assert sum(written) == WINDOW
        await stream.read()
        await until(lambda: sum(written) > WINDOW)


async def test_an_error_reaches_the_opener_of_a_stream(net):
    async def refuse(channel, stream):
        raise NotFound("no_log", "That run has no log.")

    net.runner.handlers.services["log"] = refuse
    for service, words in (("log", "That run has no log"), ("other", "offers no 'other'")):
        with pytest.raises(ConnectionLost, match=words), net.channel.open(service) as stream:
            await stream.read()


async def test_only_published_ports_are_reached(net):
    async def shout(reader, writer):
        writer.write((await reader.read()).upper())
        writer.close()

    async with await asyncio.start_server(shout, "127.0.0.1", 0) as dev:
        port = dev.sockets[0].getsockname()[1]
        with (
            pytest.raises(ConnectionLost, match="not published"),
            net.channel.open("port", str(port)) as stream,
        ):
            await stream.read()
        net.runner.announce(f.HostEntry(ports=[port]))
        with net.channel.open("port", str(port)) as stream:
            await stream.write(b"hello")
            stream.end()
            assert [chunk async for chunk in stream] == [b"HELLO"]


async def test_a_runner_moves_to_a_relay_that_it_learned_of_and_both_ends_are_told(net):
    net.runner.handlers.services["wait"] = lambda channel, stream: stream.read()
    stream = net.channel.open("wait")
    net.channel.send(b"after the relays")
    await until(lambda: len(net.at_runner) == 2)
    await net.stops[0].aclose()
    with pytest.raises(ConnectionLost, match="connection to box is lost"):
        await stream.read()
    await until(lambda: net.at_server == ["new", "lost", "new"])
    net.server.channels["box"].send(b"again")
    await until(lambda: net.at_runner[2:] == ["lost", "new", b"again"])


@pytest.mark.slow
async def test_a_runner_leaves_a_relay_that_no_server_reaches(tmp_path):
    async with AsyncExitStack() as stack:
        net = await LoopbackNetwork().open(stack, tmp_path, PresenceSettings(heartbeat=1))
        net.channel.send(b"after the relays")
        await until(lambda: b"after the relays" in net.at_runner)
        net.server.update(net.server.roster, net.relays[1:], net.relays)
        await until(lambda: net.at_server == ["new", "lost", "new"])


async def test_a_superseded_connection_gets_the_channel_back(net):
    _, running = net.start_runner([])
    await until(lambda: len(net.at_server) == 3)
    running.cancel()
    await until(lambda: net.at_runner == ["new", "lost", "new"])
    await until(lambda: net.at_server == ["new", "lost", "new", "lost", "new"])


async def test_a_relay_with_another_certificate_is_told_nothing(net):
    wrong = net.relays[0].model_copy(update={"pin": "another"})
    with pytest.raises(ConnectionLost, match="not the pinned one"):
        await dial(wrong, pytest.fail, 60)
    with pytest.raises(ConnectionLost, match="CERTIFICATE_VERIFY_FAILED"):
        await dial(Address(urls=wrong.urls), pytest.fail, 60)
    assert await asyncio.to_thread(fetch_status, wrong, "proof", 60) is None
    assert net.hubs[0].counters.rejected == 0


@pytest.mark.parametrize(
    ("data", "code", "reason"),
    [(b"\x01\x63", 1008, "unknown_frame"), (bytes(f.SMALL_FRAME + 1), 1009, "frame_too_large")],
    ids=["unknown", "large"],
)
async def test_a_bad_frame_closes_the_socket(net, data, code, reason):
    async with connect(net.relays[0].urls[0], ssl=tls.pinned_context(), proxy=None) as socket:
        await socket.send(data)
        with pytest.raises(ConnectionClosed) as closed:
            while True:
                await socket.recv()
    assert closed.value.rcvd.code == code
    await until(lambda: net.hubs[0].counters.reasons == {reason: 1})


async def test_a_man_in_the_middle_cannot_reuse_a_hello(net, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    context, pin = tls.server_context(tls.ensure_certificate(elsewhere / "relay.pem"), None)

    async def pass_on(client):
        async with connect(net.relays[0].urls[0], ssl=tls.pinned_context(), proxy=None) as relay:
            await client.send(await relay.recv())
            await relay.send(await client.recv())
            await client.send(await relay.recv())

    async with serve(pass_on, "127.0.0.1", 0, ssl=context) as between:
        url = f"wss://127.0.0.1:{between.sockets[0].getsockname()[1]}"
        with pytest.raises(ConnectionLost) as lost:
            await dial(Address(urls=(url,), pin=pin), net.runner._hello, 60)
    assert lost.value.code == "wrong_relay"


async def test_only_the_network_can_dismiss_a_runner(net):
    errors, link = [], net.server.links[net.relays[0]]
    net.runner_observer.on_error = lambda why: errors.append(why.code)
    nobody = f.Roster(version=2, members={}, invites={})

    def forge(request):
        text = dismissal_text(request.name, request.key, request.voucher)
        link._send(f.Dismiss(connection=request.connection, signature=net.machine.sign("dismissal", text)))
        link.push_roster()

    net.server.observer.on_enrol = forge
    link._send(nobody)
    await until(lambda: net.at_server == ["new", "lost", "new"])
    assert errors == ["not_a_member"] * 2

    def update():
        net.server.update(nobody, net.relays, net.relays)

    net.server.observer.on_enrol = lambda request: None
    net.server.observer.on_change = lambda: asyncio.get_running_loop().call_soon(update)
    update()
    assert (net.server.channels, net.server.routes) == ({}, {})
    with pytest.raises(Forbidden, match="revoked"):
        await asyncio.wait_for(net.running, 60)
    net.server.observer.on_change = lambda: None


async def test_a_server_that_is_behind_reads_again_before_it_dismisses(net):
    asked, known = [], net.server.roster
    net.running.cancel()
    behind = f.Roster(version=2, members={}, invites={})
    net.server.observer.on_enrol = asked.append
    net.server.update(behind, net.relays, net.relays)
    await until(lambda: not any(n.roster.members for hub in net.hubs for n in hub._networks.values()))
    runner, running = net.start_runner([])
    await until(lambda: asked)
    for roster in (behind, known):
        net.server.update(roster, net.relays, net.relays)
    await until(lambda: runner.channels or running.done())
    assert not running.done()


async def test_a_replayed_offer_does_not_replace_the_channel(net):
    connection = await dial(net.relays[0], net.runner._hello, 60)
    server = (await connection.receive()).connection
    connection.send(f.Data(server, Handshake("box", net.machine).offer()))
    assert isinstance(await connection.receive(), f.Data)
    connection.send(f.Data(server, bytes(16)))
    assert (await connection.receive()).code == "path_broken"
    assert (net.at_server, net.channel.is_open) == (["new"], True)
    net.running.cancel()
    await until(lambda: not net.server.channels)
    assert not net.server.routes


async def test_an_entry_is_announced_only_if_it_has_changed_since_the_hello(net, monkeypatch):
    kinds, receive = [], net.hubs[0].receive

    def note(client, data):
        kinds.append(type(f.decode(data)))
        if kinds[-1] is f.RelayHello and kinds.count(f.RelayHello) == 2:
            runner.announce(f.HostEntry(slots=7))
        receive(client, data)

    monkeypatch.setattr(net.hubs[0], "receive", note)
    runner, _ = net.start_runner([])
    await until(lambda: runner.channels)
    assert f.Announce not in kinds
    runner, _ = net.start_runner([])
    await until(lambda: f.Announce in kinds)


async def test_a_channel_stays_within_its_window_and_is_cut_when_far_behind():
    sent, notes = [], []
    channel = Channel(
        "box", Cipher(bytes(32), bytes(32)), sent.append, recording(notes), 1, lambda: channel.close()
    )
    channel.send(bytes(MAX_MESSAGE))
    assert f.CHANNEL_WINDOW - CHUNK <= sum(map(len, sent)) <= f.CHANNEL_WINDOW
    for _ in range(MAX_QUEUE // MAX_MESSAGE):
        channel.send(bytes(MAX_MESSAGE))
    await until(lambda: notes == ["lost"])


@pytest.mark.parametrize(
    ("settings", "message", "reason"),
    [
        ({"max_connections": 1}, b"", "full"),
        ({"auth_timeout": 0.05}, b"", "auth_timeout"),
        (
            {},
            b"GET / HTTP/1.1\r\n" + b"A: %b\r\n" % (b"a" * 1024) * (MAX_REQUEST >> 10),
            "request_too_large",
        ),
    ],
    ids=["counted", "timed", "bounded"],
)
async def test_a_socket_is_limited_before_its_upgrade(tmp_path, settings, message, reason):
    certificate = None if message else tls.ensure_certificate(tmp_path / "relay.pem")
    settings = {"host": "127.0.0.1", "port": 0, "auth_timeout": 600, "certificate": certificate, **settings}
    opening = listen(RelaySettings(**settings), PresenceSettings(), tmp_path, "token", Clock(), lambda: None)
    async with opening as listening:
        hub = listening.hub
        (reader, first), (_, second) = [
            await asyncio.open_connection("127.0.0.1", listening.port) for _ in "12"
        ]
        first.write(message)
        await until(lambda: hub.tick() and reason in hub.counters.reasons)
        with suppress(ConnectionResetError):
            assert await reader.read() == b""
        first.close()
        second.close()


async def test_a_relay_that_stops_says_that_it_will_be_back(net):
    errors = []
    net.runner_observer.on_error = lambda why: errors.append(why.code)
    await net.stops[0].aclose()
    assert (await until(lambda: errors))[0] == "restarting"


def test_a_relay_can_neither_pose_as_a_server_nor_replay_a_message():
    network, machine = Key(new_seed()), Key(new_seed())
    runner = Handshake("box", machine)
    offer = HandshakeMessage.read(runner.offer())
    forged, _ = Handshake("one", Key(new_seed())).answer(offer, machine.public)
    answer, sending = Handshake("one", network).answer(offer, machine.public)
    for handshake, greeting in ((runner, forged), (Handshake("box", machine), answer)):
        with pytest.raises(f.BadFrame, match="bad_signature"):
            handshake.finish(HandshakeMessage.read(greeting), network.public)
    receiving, sealed = (
        runner.finish(HandshakeMessage.read(answer), network.public),
        sending.encrypt(b"order"),
    )
    assert b"order" not in sealed
    assert receiving.decrypt(sealed) == b"order"
    with pytest.raises(f.BadFrame, match="broken_seal"):
        receiving.decrypt(sealed)


def test_a_writer_that_ignores_its_window_breaks_the_channel():
    stream = Stream("", lambda part, body: None, lambda: None)
    stream.receive(5, bytes(WINDOW))
    with pytest.raises(f.BadFrame, match="beyond_window"):
        stream.receive(5, b"x")
