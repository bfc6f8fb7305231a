"""Sign-in links, and the two halves that they leave in a browser."""

import re

import httpx2
import pytest

from tests.support import eventually
from tests.support.night import SimulatedClock
from tilldawn.api.signin import KEY_HEADER, LINK_LIFETIME, MAX_LINKS, SignInLinks


def visit(url, **headers):
    return httpx2.get(url, headers=headers, trust_env=False, timeout=60)


def halves(link):
    response = visit(link)
    cookie, key = response.headers["set-cookie"], response.headers["location"].removeprefix("/#key=")
    return {"Cookie": cookie.partition(";")[0], KEY_HEADER: key}


def test_the_links_of_up_and_open_each_work_once(shared_server):
    printed = eventually(lambda: re.search(r"http\S+code=\S+", shared_server.log))[0]
    for link in (printed, shared_server.json("open")["url"]):
        first, second = visit(link), visit(link)

        assert {"HttpOnly", "SameSite=strict"} <= set(first.headers["set-cookie"].split("; "))
        assert shared_server.token not in str(first.headers) + link
        assert "set-cookie" not in second.headers

    opened = shared_server.folder / "opened"
    shared_server.cli("open", env={"BROWSER": f"sh -c 'echo \"$0\" > {opened}' %s"})
    assert "set-cookie" in visit(opened.read_text().strip()).headers


def test_a_request_needs_both_halves_and_the_right_origin(shared_server):
    ours, others = (halves(shared_server.api.post("/api/sign-in")["url"]) for _ in range(2))

    def status(**headers):
        return visit(f"{shared_server.url}/api/cards", **headers).status_code

    assert status(**ours) == 200
    assert status(Cookie=ours["Cookie"]) == 401, "a dev server on this host is sent the cookie"
    assert status(**{KEY_HEADER: ours[KEY_HEADER]}) == 401
    for key in (others[KEY_HEADER], "", "zz", "00"):
        assert status(**ours | {KEY_HEADER: key}) == 401
    assert status(**ours, Origin="http://127.0.0.1:3000") == 403


def test_only_the_page_is_open_and_it_has_a_strict_policy(shared_server):
    page = visit(f"{shared_server.url}/")
    policy = page.headers["content-security-policy"]

    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    for asset in re.findall(r'"(/assets/[^"]+)"', page.text):
        assert visit(shared_server.url + asset).status_code == 200
    for path in ("/assets/missing.js", "/assets/%2e%2e", "/assets/..%2findex.html", "/assets/%00"):
        assert visit(shared_server.url + path).status_code == 404
    for path in ("/api/board", "/api/timeline", "/api/viewer", "/api/sign-in", "/openapi.json"):
        assert visit(shared_server.url + path).status_code == 401


def test_a_link_has_the_rights_of_its_token_for_as_long_as_that_lasts(shared_server):
    reader = shared_server.client("reader", projects=["shop"], read_only=True)
    signed, unused = halves(reader.post("/api/sign-in")["url"]), reader.post("/api/sign-in")["url"]

    viewer = visit(f"{shared_server.url}/api/viewer", **signed).json()
    rights = {"name": "reader", "projects": ["shop"], "read_only": True, "is_owner": False}
    assert viewer == rights | {"zones": {"UTC": 0}}
    shared_server.api.request("DELETE", "/api/tokens/reader")
    for headers in (signed, halves(unused)):
        assert visit(f"{shared_server.url}/api/viewer", **headers).status_code == 401


@pytest.mark.parametrize(("age", "token"), [(LINK_LIFETIME - 1, "owner"), (LINK_LIFETIME, None)])
def test_a_link_expires_and_another_token_cannot_crowd_it_out(age, token):
    links = SignInLinks(clock := SimulatedClock())
    ours, oldest, *_ = [
        links.issue("", name).url.partition("=")[2] for name in ("owner", *["other"] * (MAX_LINKS + 1))
    ]
    clock.advance(age)

    assert (links.redeem(ours), links.redeem(oldest)) == (token, None)
