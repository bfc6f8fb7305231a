from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.page.browser import DESKTOP, chromium, sign_in
from tests.support.server import Server
from tests.watches.site import Site

AXE = Path(__file__).parents[2] / "ui/node_modules/axe-core/axe.min.js"
COLOUR_RULES = ["color-contrast", "link-in-text-block"]
TIMEOUT = 60_000
# The page also reads everything anew twice a minute, which would hide a fault in the stream.
WITHOUT_SLOW_POLLS = (
    "(set => { setInterval = (act, every) => every < 15000 ? set(act, every) : 0 })(setInterval)"
)
# Such a delay wraps around, and is then right or weeks too long, depending on the date.
WITHOUT_TIMER_OVERFLOW = """(set => { setTimeout = (act, delay, ...rest) => {
    if (Math.abs(delay) >= 2 ** 31) console.error(`A timer of ${delay} ms`)
    return set(act, delay, ...rest)
} })(setTimeout)"""
AGENT = '#!/bin/sh\nPROMPT=$(cat)\neval "$(printf %s "$PROMPT" | head -n 1)"\n'
CONFIG = """
[agents.helper]
kind = "command"
program = "{agent}"
[watches]
allow = ["127.0.0.1/32"]
host_gap = 0
"""

expect.set_options(timeout=TIMEOUT)


# Playwright keeps an event loop running in this thread, where other modules' tests run their own.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def errors():
    """What the console shows as errors. A test takes out those that it has caused on purpose."""
    found = []
    yield found
    assert found == [], "\n".join(found)


@pytest.fixture
def new_context(browser, errors):
    contexts = []

    def make(**options):
        contexts.append(context := browser.new_context(**{"viewport": DESKTOP} | options))
        context.set_default_timeout(TIMEOUT)
        context.add_init_script(WITHOUT_SLOW_POLLS)
        context.add_init_script(WITHOUT_TIMER_OVERFLOW)
        context.on("console", lambda message: message.type == "error" and errors.append(message.text))
        context.on("weberror", lambda error: errors.append(str(error.error)))
        return context

    yield make
    for context in contexts:
        context.close()


@pytest.fixture
def context(new_context):
    return new_context()


@pytest.fixture
def page(server, context):
    return sign_in(context, server.api)


@pytest.fixture(scope="module")
def module_server(tmp_path_factory):
    """Like `shared_server`, with an agent that runs its prompt's first line, and watches on loopback."""
    folder = tmp_path_factory.mktemp("server")
    (agent := folder / "agent").write_text(AGENT)
    agent.chmod(0o755)
    server = Server(folder / "s", CONFIG.format(agent=agent))
    try:
        yield server.start()
    finally:
        server.remove()
    assert "Traceback" not in server.log


@pytest.fixture
def shared(module_server):
    """Each test closes its cards, so that the next finds none in the inbox or in a slot."""
    yield module_server
    for card in module_server.api.each("/api/cards"):
        if "cancel" in card["actions"]:
            module_server.api.post(f"/api/cards/{card['id']}/cancel")


@pytest.fixture
def tab(shared, context):
    return sign_in(context, shared.api)


@pytest.fixture
def site():
    with closing(Site()) as site:
        yield site


@pytest.fixture
def check_access():
    """Fails on a serious finding of axe, in what the page shows now, in either theme."""
    if not AXE.exists():
        pytest.skip("needs axe-core; run `npm ci` in ui/")

    def check(page):
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE.read_text())
        options, found = {"resultTypes": ["violations"], "preload": False}, []
        # The themes differ only in their colours.
        for theme, only in (("dark", {"runOnly": COLOUR_RULES}), ("light", {})):
            page.emulate_media(color_scheme=theme)
            found += page.evaluate("options => axe.run(options).then(r => r.violations)", options | only)
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        assert [(node["html"], node["failureSummary"]) for each in serious for node in each["nodes"]] == []

    return check
