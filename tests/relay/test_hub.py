"""The relay's rules with their default times, on a simulated clock."""

import pytest

from tests.support.night import SimulatedClock
from tilldawn.config.fleet import PresenceSettings, RelaySettings
from tilldawn.relay import frames as f
from tilldawn.relay.hub.hub import CROWDED, MAX_BACKLOG, MAX_SHARE, Hub
from tilldawn.relay.identity import Key, hello_text, network_name, new_seed


class Client:
    def __init__(self, hub):
        self.hub, self.heard, self.closed, self.backlog, self.beats = hub, [], None, 0, False
        self.session = hub.connect(self)
        hub.challenge(self.session)

    def send(self, data):
        self.heard.append(f.decode(data))

    def close(self, code, reason):
        self.closed = (code, reason)

    def allow_large_frames(self):
        pass

    def say(self, frame):
        self.hub.receive(self.session, f.encode(frame))

    def hello(self, key, relay="here", **fields):
        signature = key.sign("hello", hello_text(self.heard[0].nonce, [relay]))
        self.say(f.RelayHello(key=key.public, signature=signature, relay=[relay], **fields))
        self.beats = isinstance(self.heard[-1], f.Welcome | f.Peer)
        return self

    def got(self, *kinds):
        return [frame for frame in self.heard if isinstance(frame, kinds)]


class World:
    def __init__(self, **settings):
        self.clock, self.clients = SimulatedClock(), []
        self.hub = Hub(RelaySettings(**settings), PresenceSettings(), "token", self.clock)
        self.hub.names = {"here"}
        self.key, self.keys = Key(new_seed()), {f"r{n}": Key(new_seed()) for n in range(100)}
        self.name = network_name(self.key.public)
        self.server = self.new_server(self.key)
        self.push()
        self.server.say(f.Sub(network=self.name))

    def client(self):
        self.clients.append(Client(self.hub))
        return self.clients[-1]

    def new_server(self, key):
        return self.client().hello(key, role="server", token="token")

    def push(self, version=1, **invites):
        members = {name: key.public for name, key in self.keys.items()}
        self.server.say(f.Roster(version=version, members=members, invites=invites))

    def runner(self, name="r0", key=None, **fields):
        return self.client().hello(
            key or self.keys[name], role="runner", network=self.name, name=name, **fields
        )

    def wait(self, seconds):
        for _ in range(seconds):
            self.clock.advance(1)
            for client in self.clients:
                if client.beats:
                    client.say(f.Ping())
            self.hub.tick()

    @property
    def pushed(self):
        return [
            {host.removeprefix(f"{self.name}/"): entry for host, entry in frame.hosts.items()}
            for frame in self.server.got(f.Presence)
        ]


@pytest.fixture
def world():
    return World()


def test_snap_comes_first_and_a_hundred_changes_share_a_frame(world):
    for name in world.keys:
        world.runner(name)
    world.wait(120)
    snap, presence = world.server.got(f.Snap, f.Presence)
    assert (type(snap), snap.hosts, len(presence.hosts), presence.number) == (f.Snap, {}, 100, 1)
    late = world.new_server(world.key)
    late.say(f.Sub(network=world.name))
    assert late.got(f.Snap)[0].hosts == presence.hosts


def test_offline_comes_forty_seconds_after_the_last_connection(world):
    first, second = world.runner(), world.runner()
    world.hub.disconnect(first.session)
    world.wait(100)
    world.hub.disconnect(second.session)
    world.wait(39)
    assert world.pushed == [{"r0": f.HostEntry()}]
    world.wait(2)
    assert world.pushed[1:] == [{"r0": None}]


def test_coming_back_in_time_is_no_change(world):
    world.hub.disconnect(world.runner().session)
    world.wait(39)
    world.runner()
    world.wait(100)
    assert len(world.pushed) == 1


def test_a_silent_connection_is_removed(world):
    runner = world.runner()
    runner.beats = False
    world.wait(44)
    assert not runner.closed
    world.wait(1)
    assert runner.closed == (1008, "silent")
    world.wait(11)
    assert world.pushed[-1] == {"r0": None}


def test_any_change_to_an_entry_is_pushed_to_subscribers_only(world):
    runner, other = world.runner(), world.new_server(world.key)
    other.say(f.Sub(network=world.name))
    other.say(f.Unsub())
    for _ in range(2):
        world.wait(2)
        runner.say(f.Announce(entry=f.HostEntry(ports=[3000])))
    world.wait(2)
    assert world.pushed == [{"r0": f.HostEntry()}, {"r0": f.HostEntry(ports=[3000])}]
    assert not other.got(f.Presence) + runner.got(f.Presence)


def test_forbidden_subscriptions_are_refused_and_counted():
    world = World(max_subscriptions=1)
    askers = world.new_server(Key(new_seed())), world.runner(), world.new_server(world.key)
    for principal in askers:
        principal.say(f.Sub(network=world.name))
    codes = [frame.code for principal in askers for frame in principal.got(f.Refused, f.Snap)]
    assert codes == ["forbidden_subscription", "forbidden_subscription", "too_many_subscriptions"]
    assert world.hub.counters.rejected == 3


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"\x01\x63{}", "unknown_frame"),
        (b"\x02\x05{}", "unknown_version"),
        ("text", "malformed_frame"),
        (f.encode(f.Roster(version=9, members={}, invites={})), "unexpected_frame"),
    ],
)
def test_a_bad_frame_closes_with_1008_and_is_counted(world, data, reason):
    for client in (world.runner(), world.client()):
        world.hub.receive(client.session, data)
        assert client.closed == (1008, reason)
    assert world.hub.counters.reasons == {reason: 2}


def test_only_those_who_prove_themselves_are_let_in(world):
    idle, replayer = world.client(), world.client()
    signature = world.keys["r0"].sign("hello", idle.heard[0].nonce)
    replayer.say(f.RelayHello(role="runner", name="r0", key=world.keys["r0"].public, signature=signature))
    stranger = world.client().hello(Key(new_seed()), role="server", token="guess")
    impostor = world.runner("r0", world.keys["r1"])
    world.wait(10)
    reasons = [client.closed[1] for client in (idle, replayer, stranger, impostor)]
    assert reasons == ["auth_timeout", "bad_signature", "bad_token", "no_server"]


def test_a_hello_for_another_relay_is_of_no_use_here(world):
    assert world.runner(relay="there").closed == (1008, "wrong_relay")
    between, key = world.client(), world.keys["r0"]
    signature = key.sign("hello", hello_text(between.heard[0].nonce, ["there"]))
    between.say(
        f.RelayHello(role="server", token="token", key=key.public, signature=signature, relay=["here"])
    )
    assert between.closed == (1008, "bad_signature")


def test_of_two_machines_with_one_invite_only_the_enrolled_one_gets_in(world):
    invite, keys = Key(new_seed()), [Key(new_seed()), Key(new_seed())]
    world.push(new=invite.public)
    first, second = (world.runner("new", key, voucher=invite.sign("voucher", key.public)) for key in keys)
    assert [request.key for request in world.server.got(f.Enrol)] == [key.public for key in keys]
    assert not first.got(f.Welcome)
    world.keys["new"] = keys[0]
    world.push()
    assert first.got(f.Welcome)
    dismissal = f.Dismiss(connection=second.session.id, signature="signed")
    world.new_server(Key(new_seed())).say(dismissal)
    assert not second.closed
    world.server.say(dismissal)
    assert (second.closed, second.heard[-1].signature) == ((1008, "not_a_member"), "signed")


def test_a_stale_roster_turns_nobody_away(world):
    world.hub.disconnect(world.server.session)
    world.keys["new"], world.server = Key(new_seed()), world.new_server(world.key)
    runner = world.runner("new")
    world.push()
    assert runner.got(f.Welcome)


def test_a_runner_that_comes_before_any_server_waits_for_one(world):
    world.hub.disconnect(world.server.session)
    world.keys["new"] = Key(new_seed())
    early = world.runner("new")
    world.wait(10)
    later, world.server = world.runner("new"), world.new_server(world.key)
    world.push()
    assert early.closed == (1008, "no_server")
    assert later.got(f.Welcome)


def test_a_revocation_cuts_at_once_and_an_older_roster_cannot_undo_it(world):
    runner, _ = world.runner(), world.new_server(world.key)
    world.wait(1)
    key = world.keys.pop("r0")
    world.push(version=3)
    assert runner.closed == (1008, "not_a_member")
    world.keys["r0"] = key
    world.push(version=2)
    assert not world.runner().got(f.Welcome)
    world.wait(1)
    assert world.pushed[-1] == {"r0": None}


def test_data_passes_only_between_a_server_and_a_runner_of_one_network(world):
    runner, neighbour, foreign = world.runner(), world.runner("r1"), world.new_server(Key(new_seed()))
    for sender in (neighbour, foreign, world.server):
        sender.say(f.Data(runner.session.id, b"order"))
    assert runner.got(f.Data) == [f.Data(world.server.session.id, b"order")]


def test_a_slow_reader_is_cut_and_its_peer_told(world):
    runner = world.runner()
    runner.backlog = MAX_BACKLOG + 1
    world.server.say(f.Data(runner.session.id, b"more"))
    assert runner.closed == (1008, "slow_reader")
    assert world.server.got(f.Gone) == [f.Gone(connection=runner.session.id)]


def test_a_runner_that_floods_a_slow_server_is_cut_alone(world):
    flooder, neighbour = world.runner(), world.runner("r1")
    piece = f.Data(world.server.session.id, bytes(64 << 10))
    for _ in range(2 * MAX_SHARE >> 16):
        neighbour.say(piece)
    while not flooder.closed:
        flooder.say(piece)
        world.server.backlog += len(piece.payload)
    neighbour.say(piece)
    assert world.server.backlog <= MAX_SHARE
    assert (flooder.closed, neighbour.closed) == ((1008, "beyond_window"), None)
    world.server.backlog = CROWDED + 1
    neighbour.say(piece)
    assert (neighbour.closed, world.server.closed) == ((1008, "slow_server"), None)


def test_a_ping_that_is_stuck_behind_data_is_answered_all_the_same(world):
    runner = world.runner()
    runner.beats = False
    for _ in range(10):
        world.wait(10)
        runner.say(f.Data(world.server.session.id, b"piece"))
    assert (len(runner.got(f.Pong)), runner.closed) == (3, None)


def test_large_entries_neither_burst_a_snap_nor_keep_ordinary_ones_out(world):
    large = f.HostEntry(labels=["\N{ROCKET}" * 200] * 100)
    world.keys |= {f"large{n}": world.key for n in range(450)}
    world.push()
    crowd = [world.runner(f"large{n}", entry=large) for n in range(450)]
    assert (crowd[0].closed, crowd[-1].closed) == (None, (1008, "no_room"))
    ordinary = world.runner()
    assert ordinary.got(f.Welcome)
    ordinary.say(f.Announce(entry=large))
    assert ordinary.closed == (1008, "no_room")
    world.server.say(f.Sub(network=world.name))
    assert len(f.encode(world.server.got(f.Snap)[-1])) < f.LARGE_FRAME
    del world.keys["large0"]
    world.push()
    assert world.runner(entry=large).got(f.Welcome)


def test_a_network_is_forgotten_once_all_have_left(world):
    for client in (world.runner(), world.server):
        world.hub.disconnect(client.session)
    world.wait(39)
    assert world.hub._networks
    world.wait(2)
    assert not world.hub._networks


def test_idle_strangers_cannot_keep_a_member_out():
    world = World(max_connections=3)
    strangers = [world.client(), world.client()]
    assert world.runner().got(f.Welcome)
    assert strangers[0].closed == (1008, "full")


def test_status_needs_a_fresh_signature_and_shows_one_network(world):
    def proof(key, age=0, token="token"):
        at = str(int(world.clock.now() - age))
        return f"{token}.{key.public}.{at}.{key.sign('status', at)}"

    world.runner()
    assert list(world.hub.status(proof(world.key)).hosts) == [f"{world.name}/r0"]
    assert world.hub.status(proof(Key(new_seed()))).hosts == {}
    for bad in ("", proof(world.key, age=600), proof(world.key, token="guess"), proof(world.key)[:-5]):
        assert world.hub.status(bad) is None
    assert world.hub.counters.status_hits == 2
