"""Notifications that lead to the page, and the page behind a proxy."""

import pytest
from pydantic import ValidationError

from tests.support.night import fails
from tilldawn.config import Settings
from tilldawn.journal.alerts import Alert
from tilldawn.notifications.links import alert_links
from tilldawn.protocol.messages import Outcome

PUBLIC = "https://board.test"


def test_an_alert_links_its_card_and_a_report_the_night(begin_night, receiver):
    notify = {"urls": [receiver.channel]}
    night = begin_night(
        lambda order: fails("No such flag", 1, Outcome.FATAL), notify=notify, public_url=PUBLIC
    )
    night.post("/api/shift/start", {"until": "1h"})
    night.add()
    night.pass_time(10)
    night.post("/api/shift/end")

    alert, report = (sent["message"].splitlines() for sent in receiver.notifications)
    assert (alert[-1], report[0]) == (f"{PUBLIC}/#/cards/1", f"{PUBLIC}/#/night")


@pytest.mark.parametrize(
    ("alert", "paths"),
    [
        (Alert("question", "", "", cards=[4, 5, 6, 7]), ["cards/4", "cards/5", "cards/6"]),
        (Alert("watch_failing", "3", ""), ["watches/3"]),
        (Alert("runner_gone", "box", ""), ["runners"]),
        (Alert("low_disk", "", ""), [""]),
    ],
)
def test_a_link_leads_to_what_the_alert_is_about(alert, paths):
    assert alert_links(PUBLIC, alert) == [f"{PUBLIC}/#/{path}" for path in paths]
    assert alert_links(None, alert) == []


def test_the_public_url_is_an_origin():
    assert Settings(public_url="https://Board.test:443/").public_url == PUBLIC
    assert Settings(public_url="http://[fd7a::1]:7373").public_url == "http://[fd7a::1]:7373"
    for wrong in ("board.test", f"{PUBLIC}/tilldawn", "https://me:password@board.test"):
        with pytest.raises(ValidationError):
            Settings(public_url=wrong)


def test_the_public_address_is_allowed_whether_or_not_a_proxy_keeps_the_host(begin_night):
    night = begin_night(public_url=PUBLIC)

    def sign_in(host, origin):
        headers = {"Host": host, "Origin": origin, "Authorization": f"Bearer {night.server.token}"}
        return night.do(night._http.post("/api/sign-in", json={"public": True}, headers=headers)).json()

    for host in ("board.test", "127.0.0.1:7373"):
        assert sign_in(host, PUBLIC)["url"].startswith(f"{PUBLIC}/sign-in?code=")
    assert sign_in("other.test", PUBLIC)["code"] == "foreign_host"
    assert sign_in("board.test", "https://other.test")["code"] == "foreign_origin"
    night.settings.public_url = None
    assert sign_in("localhost", "http://localhost")["code"] == "no_public_url"
