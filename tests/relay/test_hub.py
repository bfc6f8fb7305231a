"""The relay's rules with their default times, on a simulated clock."""

import pytest

from tests.support.night import SimulatedClock
from tilldawn.config.fleet import PresenceSettings, RelaySettings
from tilldawn.relay import frames as f
from tilldawn.relay.hub.hub import MAX_BACKLOG, MAX_SHARE, SERVER_BACKLOG_LIMIT, Hub
from tilldawn.relay.identity import Key, hello_text, network_name, new_seed


class Client:
    def __init__(self, hub):
        self.hub, self.heard, self.closed, self.backlog, self.beats = hub, [], None, 0, False
        self.client = hub.connect(self)
        hub.challenge(self.client)

    def send(self, data):
        self.heard.append(f.decode(data))

    def close(self, code, reason):
        self.closed = (code, reason)

    def allow_large_frames(self):
        pass

    def say(self, frame):
        self.hub.receive(self.client, f.encode(frame))

    def hello(self, key, relay="here", **fields):
        signature = key.sign("hello", hello_text(self.heard[0].nonce, [relay]))
        self.say(f.RelayHello(key=key.public, signature=signature, relay=[relay], **fields))
        self.beats = isinstance(self.heard[-1], f.Welcome | f.Peer)
        return self

    def got(self, *kinds):
        return [frame for frame in self.heard if isinstance(frame, kinds)]


class SimulatedRelay:
    def __init__(self, **settings):
        self.clock, self.clients = SimulatedClock(), []
        self.hub = Hub(
            RelaySettings(**settings), PresenceSettings(), "token", {"here"}, self.clock, lambda: None
        )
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
def relay():
    return SimulatedRelay()


def test_snap_comes_first_and_a_hundred_changes_share_a_frame(relay):
    for name in relay.keys:
        relay.runner(name)
    relay.wait(120)
    snap, presence = relay.server.got(f.Snap, f.Presence)
    assert (type(snap), snap.hosts, len(presence.hosts), presence.number) == (f.Snap, {}, 100, 1)
    late = relay.new_server(relay.key)
    late.say(f.Sub(network=relay.name))
    assert late.got(f.Snap)[0].hosts == presence.hosts


def test_offline_comes_forty_seconds_after_the_last_connection(relay):
    first, second = relay.runner(), relay.runner()
    relay.hub.disconnect(first.client)
    relay.wait(100)
    relay.hub.disconnect(second.client)
    relay.wait(39)
    assert relay.pushed == [{"r0": f.HostEntry()}]
    relay.wait(2)
    assert relay.pushed[1:] == [{"r0": None}]


def test_coming_back_in_time_is_no_change(relay):
    relay.hub.disconnect(relay.runner().client)
    relay.wait(39)
    relay.runner()
    relay.wait(100)
    assert len(relay.pushed) == 1


def test_a_silent_connection_is_removed(relay):
    runner = relay.runner()
    runner.beats = False
    relay.wait(44)
    assert not runner.closed
    relay.wait(1)
    assert runner.closed == (1008, "silent")
    relay.wait(11)
    assert relay.pushed[-1] == {"r0": None}


def test_any_change_to_an_entry_is_pushed_to_subscribers_only(relay):
    runner, other = relay.runner(), relay.new_server(relay.key)
    other.say(f.Sub(network=relay.name))
    other.say(f.Unsub())
    for _ in range(2):
        relay.wait(2)
        runner.say(f.Announce(entry=f.HostEntry(ports=[3000])))
    relay.wait(2)
    assert relay.pushed == [{"r0": f.HostEntry()}, {"r0": f.HostEntry(ports=[3000])}]
    assert not other.got(f.Presence) + runner.got(f.Presence)


def test_forbidden_subscriptions_are_refused_and_counted():
    relay = SimulatedRelay(max_subscriptions=1)
    subscribers = relay.new_server(Key(new_seed())), relay.runner(), relay.new_server(relay.key)
    for subscriber in subscribers:
        subscriber.say(f.Sub(network=relay.name))
    codes = [frame.code for subscriber in subscribers for frame in subscriber.got(f.Refused, f.Snap)]
    assert codes == ["forbidden_subscription", "forbidden_subscription", "too_many_subscriptions"]
    assert relay.hub.counters.rejected == 3


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"\x01\x63{}", "unknown_frame"),
        (b"\x02\x05{}", "unknown_version"),
        ("text", "malformed_frame"),
        (f.encode(f.Roster(version=9, members={}, invites={})), "unexpected_frame"),
    ],
)
def test_a_bad_frame_closes_with_1008_and_is_counted(relay, data, reason):
    for client in (relay.runner(), relay.client()):
        relay.hub.receive(client.client, data)
        assert client.closed == (1008, reason)
    assert relay.hub.counters.reasons == {reason: 2}


def test_only_authenticated_clients_are_admitted(relay):
    idle, replayer = relay.client(), relay.client()
    signature = relay.keys["r0"].sign("hello", idle.heard[0].nonce)
    replayer.say(f.RelayHello(role="runner", name="r0", key=relay.keys["r0"].public, signature=signature))
    stranger = relay.client().hello(Key(new_seed()), role="server", token="guess")
    impostor = relay.runner("r0", relay.keys["r1"])
    relay.wait(10)
    reasons = [client.closed[1] for client in (idle, replayer, stranger, impostor)]
    assert reasons == ["auth_timeout", "bad_signature", "bad_token", "no_server"]


def test_a_hello_for_another_relay_is_of_no_use_here(relay):
    assert relay.runner(relay="there").closed == (1008, "wrong_relay")
    between, key = relay.client(), relay.keys["r0"]
    signature = key.sign("hello", hello_text(between.heard[0].nonce, ["there"]))
    between.say(
        f.RelayHello(role="server", token="token", key=key.public, signature=signature, relay=["here"])
    )
    assert between.closed == (1008, "bad_signature")


def test_of_two_machines_with_one_invite_only_the_enrolled_one_gets_in(relay):
    invite, keys = Key(new_seed()), [Key(new_seed()), Key(new_seed())]
    relay.push(new=invite.public)
    first, second = (relay.runner("new", key, voucher=invite.sign("voucher", key.public)) for key in keys)
    assert [request.key for request in relay.server.got(f.Enrol)] == [key.public for key in keys]
    assert not first.got(f.Welcome)
    relay.keys["new"] = keys[0]
    relay.push()
    assert first.got(f.Welcome)
    dismissal = f.Dismiss(connection=second.client.id, signature="signed")
    relay.new_server(Key(new_seed())).say(dismissal)
    assert not second.closed
    relay.server.say(dismissal)
    assert (second.closed, second.heard[-1].signature) == ((1008, "not_a_member"), "signed")


def test_a_stale_roster_rejects_nobody(relay):
    relay.hub.disconnect(relay.server.client)
    relay.keys["new"], relay.server = Key(new_seed()), relay.new_server(relay.key)
    runner = relay.runner("new")
    relay.push()
    assert runner.got(f.Welcome)


def test_a_runner_that_comes_before_any_server_waits_for_one(relay):
    relay.hub.disconnect(relay.server.client)
    relay.keys["new"] = Key(new_seed())
    early = relay.runner("new")
    relay.wait(10)
    later, relay.server = relay.runner("new"), relay.new_server(relay.key)
    relay.push()
    assert early.closed == (1008, "no_server")
    assert later.got(f.Welcome)


def test_a_revocation_cuts_at_once_and_an_older_roster_cannot_undo_it(relay):
    runner, _ = relay.runner(), relay.new_server(relay.key)
    relay.wait(1)
    key = relay.keys.pop("r0")
    relay.push(version=3)
    assert runner.closed == (1008, "not_a_member")
    relay.keys["r0"] = key
    relay.push(version=2)
    assert not relay.runner().got(f.Welcome)
    relay.wait(1)
    assert relay.pushed[-1] == {"r0": None}


def test_data_passes_only_between_a_server_and_a_runner_of_one_network(relay):
    runner, neighbour, foreign = relay.runner(), relay.runner("r1"), relay.new_server(Key(new_seed()))
    for sender in (neighbour, foreign, relay.server):
        sender.say(f.Data(runner.client.id, b"order"))
    assert runner.got(f.Data) == [f.Data(relay.server.client.id, b"order")]


def test_a_slow_reader_is_cut_and_its_peer_told(relay):
    runner = relay.runner()
    runner.backlog = MAX_BACKLOG + 1
    relay.server.say(f.Data(runner.client.id, b"more"))
    assert runner.closed == (1008, "slow_reader")
    assert relay.server.got(f.Gone) == [f.Gone(connection=runner.client.id)]


def test_a_runner_that_floods_a_slow_server_is_cut_alone(relay):
    flooder, neighbour = relay.runner(), relay.runner("r1")
    piece = f.Data(relay.server.client.id, bytes(64 << 10))
    for _ in range(2 * MAX_SHARE >> 16):
        neighbour.say(piece)
    while not flooder.closed:
        flooder.say(piece)
        relay.server.backlog += len(piece.payload)
    neighbour.say(piece)
    assert relay.server.backlog <= MAX_SHARE
    assert (flooder.closed, neighbour.closed) == ((1008, "beyond_window"), None)
    relay.server.backlog = SERVER_BACKLOG_LIMIT + 1
    neighbour.say(piece)
    assert (neighbour.closed, relay.server.closed) == ((1008, "slow_server"), None)


def test_a_ping_that_is_stuck_behind_data_is_answered_all_the_same(relay):
    runner = relay.runner()
    runner.beats = False
    for _ in range(10):
        relay.wait(10)
        runner.say(f.Data(relay.server.client.id, b"piece"))
    assert (len(runner.got(f.Pong)), runner.closed) == (3, None)


def test_large_entries_neither_burst_a_snap_nor_keep_ordinary_ones_out(relay):
    large = f.HostEntry(labels=["\N{ROCKET}" * 200] * 100)
    relay.keys |= {f"large{n}": relay.key for n in range(450)}
    relay.push()
    crowd = [relay.runner(f"large{n}", entry=large) for n in range(450)]
    assert (crowd[0].closed, crowd[-1].closed) == (None, (1008, "no_room"))
    ordinary = relay.runner()
    assert ordinary.got(f.Welcome)
    ordinary.say(f.Announce(entry=large))
    assert ordinary.closed == (1008, "no_room")
    relay.server.say(f.Sub(network=relay.name))
    assert len(f.encode(relay.server.got(f.Snap)[-1])) < f.LARGE_FRAME
    del relay.keys["large0"]
    relay.push()
    assert relay.runner(entry=large).got(f.Welcome)


def test_a_network_is_forgotten_once_all_have_left(relay):
    for client in (relay.runner(), relay.server):
        relay.hub.disconnect(client.client)
    relay.wait(39)
    assert relay.hub._networks
    relay.wait(2)
    assert not relay.hub._networks


def test_idle_unauthenticated_sockets_cannot_keep_a_member_out():
    relay = SimulatedRelay(max_connections=3)
    strangers = [relay.client(), relay.client()]
    assert relay.runner().got(f.Welcome)
    assert strangers[0].closed == (1008, "full")


def test_status_needs_a_fresh_signature_and_shows_one_network(relay):
    def proof(key, age=0, token="token"):
        at = str(int(relay.clock.now() - age))
        return f"{token}.{key.public}.{at}.{key.sign('status', at)}"

    relay.runner()
    assert list(relay.hub.status(proof(relay.key)).hosts) == [f"{relay.name}/r0"]
    assert relay.hub.status(proof(Key(new_seed()))).hosts == {}
    for bad in ("", proof(relay.key, age=600), proof(relay.key, token="guess"), proof(relay.key)[:-5]):
        assert relay.hub.status(bad) is None
    assert relay.hub.counters.status_hits == 2
