"""The fetcher against real servers on loopback. 127.0.0.1 is allowed; 127.0.0.2 stands for private."""

import asyncio
import gzip
import socket
import ssl
import subprocess
import tracemalloc
from email.utils import formatdate

import pytest

from tests.support import need
from tests.support.night import EVENING, SimulatedClock
from tests.watches.site import Reply, redirect
from tests.watches.watching import SETTINGS
from tilldawn.config.watches import WatchesSettings
from tilldawn.triggers.watches.failure import PollFailure
from tilldawn.triggers.watches.fetching.address_guard import AddressGuard
from tilldawn.triggers.watches.fetching.fetch import HttpFetcher
from tilldawn.triggers.watches.options import Target
from tilldawn.triggers.watches.parsing.content import MAX_BODY

SECRET = {"X-Key": "hush"}


def fetch_each(urls, known=None, headers=None, timeout=60, **settings):
    """With one fetcher. Returns each answer or failure."""

    async def run():
        fetcher, results = HttpFetcher(WatchesSettings(**SETTINGS | settings), SimulatedClock()), []
        for url in urls:
            try:
                target = Target(url=url, headers=headers or {}, fetch_timeout=timeout)
                results.append(await fetcher.fetch(target, known))
            except PollFailure as failure:
                results.append(failure)
        await fetcher.close()
        return results

    return asyncio.run(run())


def fetch(url, **options):
    return fetch_each([url], **options)[0]


@pytest.fixture
def closed_port():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "site.pem"
    make = [need("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    names = ["-subj", "/CN=site.test", "-addext", "subjectAltName=DNS:site.test"]
    subprocess.run([*make, *names, "-keyout", path, "-out", path], check=True, capture_output=True)
    return path


@pytest.fixture
def tls_site(new_site, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    greeted = []
    context.sni_callback = lambda _, name, __: greeted.append(name)
    site = new_site(tls=context)
    site["/"], site.greeted = "over TLS", greeted
    return site


def test_the_checked_address_is_connected_to_and_the_name_is_verified(tls_site, dns, certificate):
    answers = iter([["127.0.0.1"], ["127.0.0.2"]])
    dns["site.test"] = lambda: next(answers)
    url = tls_site.url(host="site.test")

    first, rebound = fetch_each([url, url], ca_file=certificate)

    assert first.body.data == b"over TLS"
    assert rebound.reason == "ssrf_blocked"
    assert dns.asked == ["site.test"] * 2
    assert tls_site.greeted == ["site.test"]
    assert tls_site.requests[0].headers["Host"] == f"site.test:{tls_site.port}"


def test_a_certificate_for_another_name_or_from_an_unknown_ca_fails(tls_site, site, dns, certificate):
    dns["site.test"] = dns["other.test"] = ["127.0.0.1"]
    urls = [tls_site.url(host="site.test"), tls_site.url(host="other.test")]

    good, other_name = fetch_each(urls, ca_file=certificate)
    untrusted, no_tls = fetch_each([urls[0], f"https://site.test:{site.port}/"])

    assert good.body.data == b"over TLS"
    assert [other_name.reason, untrusted.reason, no_tls.reason] == ["tls"] * 3
    assert "not valid for 'other.test'" in other_name.detail
    assert len(tls_site.requests) == 1


@pytest.mark.parametrize("addresses", [["127.0.0.1", "127.0.0.2"], ["127.0.0.1", "::1"]])
def test_a_mixed_answer_is_refused_before_any_request(site, dns, addresses):
    dns["mixed.test"] = addresses
    assert fetch(site.url(host="mixed.test")).reason == "ssrf_blocked"
    assert site.requests == []


def test_the_socket_is_guarded_even_if_the_url_was_let_through(site, monkeypatch):
    monkeypatch.setattr(AddressGuard, "check_url", lambda self, url: None)
    assert fetch(site.url(), allow=[]).reason == "ssrf_blocked"
    assert site.requests == []


def test_every_redirect_is_checked(site, dns):
    dns["inner.test"] = ["127.0.0.2"]
    site["/literal"] = redirect(site.url(host="127.0.0.2"))
    site["/named"] = redirect(site.url(host="inner.test"))
    site["/file"], site["/nowhere"] = redirect("file:///nothing"), Reply(status=302)
    site["/malformed"] = redirect("http://[/")

    failures = fetch_each(map(site.url, site.pages))

    assert [failure.reason for failure in failures] == ["ssrf_blocked"] * 2 + ["redirect"] * 3


def test_ten_redirects_are_followed_and_no_more(site):
    site.pages = {f"/{left}": redirect(str(left - 1)) for left in range(1, 12)} | {"/0": "there"}
    ten, eleven = fetch_each([site.url("/10"), site.url("/11")])
    assert (ten.body.data, eleven.reason) == (b"there", "redirect")


def test_a_redirect_keeps_its_own_escapes(site):
    site["/"], site["/file?sig=a%2Fb%3D&k=%7E"] = redirect("/file?sig=a%2Fb%3D&k=%7E"), "signed"
    assert fetch(site.url()).body.data == b"signed"


def test_secret_headers_and_cookies_stay_with_their_origin(site, new_site):
    other = new_site()
    site["/"] = Reply(status=301, headers={"Location": "/moved", "Set-Cookie": "id=1"})
    site["/moved"], other["/"], site["/back"] = redirect(other.url()), redirect(site.url("/back")), "home"

    assert fetch(site.url(), headers=SECRET).body.data == b"home"

    assert [request.headers.get("X-Key") for request in site.requests] == ["hush", "hush", None]
    assert not other.requests[0].headers.keys() & {"X-Key", "Cookie"}


def test_validators_go_only_to_the_url_that_gave_them(site):
    site["/latest"], site["/1"] = redirect("/1"), Reply("one", headers={"ETag": '"same"'})
    known = fetch(site.url("/latest")).validators
    site["/1"] = site["/2"] = lambda asked: Reply(status=304) if asked.headers["If-None-Match"] else "two"

    assert fetch(site.url("/latest"), known=known) is None
    site["/latest"] = redirect("/2")
    assert fetch(site.url("/latest"), known=known).body.data == b"two"


def test_a_date_of_this_very_second_is_no_validator(site):
    now, earlier = formatdate(EVENING, usegmt=True), formatdate(EVENING - 1, usegmt=True)
    site["/fresh"] = Reply("x", headers={"Date": now, "Last-Modified": now})
    site["/old"] = Reply("x", headers={"Date": now, "Last-Modified": earlier})
    fresh, old = fetch_each(map(site.url, site.pages))
    assert (fresh.validators.conditions(), old.validators.conditions()) == (
        {},
        {"If-Modified-Since": earlier},
    )


def raw(data):
    return lambda handler: handler.wfile.write(data) and None


@pytest.mark.parametrize(
    ("page", "reason"),
    [
        (Reply("LEAK", 500), "http_status"),
        (Reply("LEAK", 206), "http_status"),
        (Reply(status=304), "http_status"),
        (raw(b"HTTP/1.1 403 LEAK\r\nContent-Length: 0\r\n\r\n"), "http_status"),
        (raw(b"LEAK, and not HTTP\r\n\r\n"), "network"),
        (raw(b"HTTP/1.1 200 OK\r\nX: LEAK"), "network"),
        (Reply("LEAK", headers={"Content-Length": 100}), "network"),
        (Reply("LEAK", headers={"Content-Encoding": "gzip"}), "network"),
        (Reply(gzip.compress(bytes(range(256)))[:-99], headers={"Content-Encoding": "gzip"}), "network"),
        (Reply("LEAK", headers={"Content-Encoding": "br"}), "network"),
        (lambda handler: None, "network"),
    ],
)
def test_a_bad_answer_fails_and_leaves_none_of_its_text(site, page, reason):
    site["/"] = page
    failure = fetch(site.url())
    assert failure.reason == reason
    assert "LEAK" not in failure.detail


def test_what_cannot_be_reached_says_why(dns, closed_port):
    urls = ["http://unknown.test/", f"http://127.0.0.1:{closed_port}/"]
    assert [(failure.reason, failure.detail) for failure in fetch_each(urls)] == [
        ("dns", "unknown.test cannot be looked up: Name or service not known."),
        ("network", "The connection failed: Connection refused."),
    ]


def test_the_timeout_is_for_the_whole_fetch(site):
    def drip(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        while not site.opened.wait(0.05):
            handler.wfile.write(b"x")

    site["/"] = drip
    assert fetch(site.url(), timeout=1).reason == "timeout"


def test_size_counts_after_decompression(site):
    def packed(size):
        return Reply(gzip.compress(b"x" * size, 1), headers={"Content-Encoding": "gzip"})

    site["/fits"], site["/over"], site["/bomb"] = map(packed, (MAX_BODY, MAX_BODY + 1, 100 << 20))
    assert len(fetch(site.url("/fits")).body.data) == MAX_BODY

    tracemalloc.start()
    reasons = [fetch(site.url(path)).reason for path in ("/bomb", "/over")]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert reasons == ["too_large"] * 2
    assert peak < 5 * MAX_BODY


@pytest.mark.parametrize(
    ("header", "wait"),
    [("120", 120), (formatdate(EVENING + 60, usegmt=True), 60), ("9" * 400, 86400), ("soon", None)],
    ids=["seconds", "date", "absurd", "malformed"],
)
def test_retry_after(site, header, wait):
    site["/"] = Reply(status=429, headers={"Retry-After": header})
    failure = fetch(site.url())
    assert (failure.reason, getattr(failure, "until", None)) == ("http_status", wait and EVENING + wait)


class TestProxies:
    @pytest.fixture
    def proxy(self, new_site, site, dns, monkeypatch):
        proxy = new_site()
        dns["site.test"], dns["inner.test"] = ["127.0.0.1"], ["127.0.0.2"]
        site["/"], proxy[site.url(host="site.test")] = "direct", "proxied"
        for name in ("no_proxy", "NO_PROXY", "https_proxy", "HTTPS_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url(""))
        return proxy

    def test_only_on_request_and_never_against_no_proxy(self, site, proxy, monkeypatch):
        def ways():
            chosen = [{}, {"proxy": "env"}, {"proxy": proxy.url("")}]
            return [fetch(site.url(host="site.test"), **settings).body.data for settings in chosen]

        assert ways() == [b"direct", b"proxied", b"proxied"]
        monkeypatch.setenv("NO_PROXY", "other.test, site.test")
        assert ways() == [b"direct"] * 3

    def test_the_guard_runs_first(self, site, proxy):
        urls = [site.url(host="inner.test"), site.url(host="127.0.0.2")]
        assert [failure.reason for failure in fetch_each(urls, proxy="env")] == ["ssrf_blocked"] * 2
        assert proxy.requests == []

    def test_its_failures_are_its_own_and_hide_its_password(self, site, proxy, closed_port):
        url = site.url(host="site.test")
        proxy[url] = Reply(status=407)
        failures = [
            fetch(url, proxy=f"http://me:hush@127.0.0.1:{closed_port}"),
            *fetch_each([url, url.replace("http", "https")], proxy=f"http://me:hush@127.0.0.1:{proxy.port}"),
        ]
        assert [failure.reason for failure in failures] == ["proxy"] * 3
        assert not any("hush" in failure.detail for failure in failures)
        assert proxy.requests[0].headers["Proxy-Authorization"] == "Basic bWU6aHVzaA=="


def test_no_connection_stays_open_between_spaced_requests(site):
    site["/"] = "a"
    fetch(site.url(), host_gap=1)
    assert site.requests[0].headers["Connection"] == "close"
