import random
from collections import Counter

import pytest

from tilldawn.core.errors import Invalid
from tilldawn.relay import frames as f
from tilldawn.relay.address import Address, Invite

ENTRY = f.HostEntry(labels=["gpü"], slots=2, ports=[8080])
SAMPLES = {
    1: f.Challenge(nonce="n"),
    2: f.RelayHello(role="runner", key="k", signature="s", name="box", entry=ENTRY),
    3: f.Welcome(heartbeat=15),
    4: f.Refused(code="full", detail="No."),
    5: f.Ping(),
    6: f.Pong(),
    7: f.Sub(network="n"),
    8: f.Unsub(),
    9: f.Snap(incarnation="i", number=1, hosts={"n/box": ENTRY}),
    10: f.Presence(incarnation="i", number=2, hosts={"n/box": None}),
    11: f.Announce(entry=ENTRY),
    12: f.Roster(version=1, members={"box": "k"}, invites={}),
    13: f.Enrol(name="box", key="k", voucher="v", connection=1),
    14: f.Peer(connection=1),
    15: f.Gone(connection=1),
    16: f.Counters(subs=1),
    17: f.Data(2**40, b"\0\xff"),
    18: f.Dismiss(connection=1, signature="s"),
}


def test_every_kind_keeps_its_number_and_survives_the_wire():
    assert SAMPLES.keys() == {*f.KINDS, f.DATA}
    for number, frame in SAMPLES.items():
        assert f.encode(frame)[:2] == bytes((1, number))
        assert f.decode(f.encode(frame)) == frame


def test_fuzzed_input_is_a_frame_or_a_bad_frame():
    rng, results = random.Random(6), Counter()
    seeds = [f.encode(frame) for frame in SAMPLES.values()]
    pieces = [b"[" * 5000, b"9" * 5000, b"NaN", b"1e999", b'"\\ud800"', b"null", b"\xff", b"-1"]
    for _ in range(30_000):
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data) + 1)
            data[at : at + rng.choice((0, 1, 1, 4, 999))] = rng.choice((rng.randbytes(1), b"", *pieces))
        try:
            frame = f.decode(bytes(data))
        except f.BadFrame as error:
            results[error.reason] += 1
        else:
            assert f.decode(f.encode(frame)) == frame
            results["frame"] += 1
    assert results.keys() == {"frame", "malformed_frame", "unknown_frame", "unknown_version"}


def test_a_relay_url_holds_its_token_and_pin():
    address = Address.parse("wss://secret@[::1]:7374#pin")
    assert (address.urls, address.token, address.pin) == (("wss://[::1]:7374",), "secret", "pin")
    assert address.connection_urls() == ["wss://secret@[::1]:7374#pin"]


@pytest.mark.parametrize("url", ["ws://secret@relay.example", "https://secret@a", "", "wss://secret@a:x"])
def test_a_relay_url_without_tls_or_sense_is_refused(url):
    with pytest.raises(Invalid) as error:
        Address.parse(url)
    assert "secret" not in error.value.detail


def test_an_invite_survives_line_breaks_but_not_a_cut():
    invite = Invite(name="box", network="n" * 43, secret="s" * 43, relays=[Address(urls=("wss://a",))])
    text = invite.text()
    assert Invite.parse(f" {text[:50]}\n{text[50:]}\n") == invite
    for broken in (text[:-9], "", "ü"):
        with pytest.raises(Invalid, match="invite is incomplete"):
            Invite.parse(broken)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("relay.example", "Bad relay address: a relay's URL looks like wss://HOST:PORT."),
        ("wss://a:1#pin", "wss://a:1 lacks its token. Use the whole URL that `tilldawn relay up` prints."),
    ],
)
def test_the_error_for_a_bad_relay_url_names_only_its_fault(url, message):
    with pytest.raises(Invalid) as error:
        Address.parse(url)
    assert error.value.detail == message
