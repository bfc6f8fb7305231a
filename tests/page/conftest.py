from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.page.browser import DESKTOP, chromium, sign_in

AXE = Path(__file__).parents[2] / "ui/node_modules/axe-core/axe.min.js"
TIMEOUT = 60_000
# The page also reads everything anew twice a minute, which would hide a fault in the stream.
WITHOUT_SLOW_POLLS = (
    "(set => { setInterval = (act, every) => every < 15000 ? set(act, every) : 0 })(setInterval)"
)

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
    assert found == []


@pytest.fixture
def context(browser, errors):
    context = browser.new_context(viewport=DESKTOP)
    context.set_default_timeout(TIMEOUT)
    context.add_init_script(WITHOUT_SLOW_POLLS)
    context.on("console", lambda message: message.type == "error" and errors.append(message.text))
    context.on("weberror", lambda error: errors.append(str(error.error)))
    yield context
    context.close()


@pytest.fixture
def page(server, context):
    return sign_in(context, server.api)


@pytest.fixture
def check_access():
    """Fails on a serious finding of axe, in what the page shows now."""
    if not AXE.exists():
        pytest.skip("needs axe-core; run `npm ci` in ui/")

    def check(page):
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE.read_text())
        found = page.evaluate(
            "axe.run({resultTypes: ['violations'], preload: false}).then(r => r.violations)"
        )
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        assert [(node["html"], node["failureSummary"]) for each in serious for node in each["nodes"]] == []

    return check
