"""The guard's rules, by function calls: nothing here opens a connection."""

from ipaddress import ip_address, ip_network

import pytest

from tilldawn.triggers.watches.failure import PollFailure
from tilldawn.triggers.watches.fetching.address_guard import AddressGuard, parse_url

PRIVATE = """
    0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.127.255.255 127.0.0.1 127.255.0.1 169.254.1.1 172.16.0.1
    172.31.255.255 192.0.0.8 192.0.2.1 192.168.1.1 198.18.0.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255
    :: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 100::1 2001::1
    2001:db8::1 2002:7f00:1:: fc00::1 fd12::1 fe80::1 fe80::1%eth0 fec0::1 ff02::1 ff0e::1
"""
PUBLIC = """
    1.1.1.1 9.255.255.255 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255
    2606:4700::1111 ::ffff:1.1.1.1 64:ff9b::1.1.1.1 2002:101:101::
"""


def verdict(url, *allow):
    try:
        AddressGuard([ip_network(network) for network in allow]).check_url(parse_url(url))
    except PollFailure as failure:
        return failure.reason
    return "allowed"


def test_only_public_addresses_pass():
    addresses = PRIVATE.split() + PUBLIC.split()
    assert [each for each in addresses if AddressGuard([]).permits(ip_address(each))] == PUBLIC.split()


def test_one_private_answer_refuses_all():
    with pytest.raises(PollFailure, match="mixed.test leads to 10.0.0.1, a private address"):
        AddressGuard([]).check_addresses("mixed.test", map(ip_address, ["1.1.1.1", "10.0.0.1"]))


@pytest.mark.parametrize(
    "host",
    [
        *("127.0.0.1", "127.1", "2130706433", "0x7f000001", "0177.0.0.1", "127.0.0.1.", "0"),
        *("[::1]", "[::ffff:7f00:1]", "example.test@127.0.0.1", "\uff11\uff12\uff17.0.0.1"),
    ],
)
def test_a_private_literal_is_refused_in_any_spelling(host):
    assert verdict(f"http://{host}/") == "ssrf_blocked"


@pytest.mark.parametrize(
    "url",
    [
        *("file:///etc/hosts", "ftp://example.test/", "example.test", "http://", "http://a b/"),
        *("http://[::1/", "http://example.test:99999/", "http://example.test:0/", "http://1.1/"),
        *("https://me:secret@example.test/", "http://127.0.0.1\\@example.test/"),
    ],
)
def test_a_url_must_be_plain_http(url):
    assert verdict(url) == "invalid_url"


def test_allow_opens_only_the_named_networks():
    hosts = ["10.1.2.3", "[::ffff:10.1.2.3]", "10.2.0.1", "127.0.0.1", "bücher.test"]
    assert [verdict(f"https://{host}/", "10.1.0.0/16") for host in hosts] == [
        *("allowed", "allowed", "ssrf_blocked", "ssrf_blocked", "allowed")
    ]
