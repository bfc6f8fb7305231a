"""The system's Chromium, and a signed-in page in it."""

import re
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support import need

# Without these, Chromium calls its maker's hosts.
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
DESKTOP, PHONE = {"width": 1440, "height": 900}, {"width": 390, "height": 844}


@contextmanager
def chromium():
    program = need("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield browser
        browser.close()


def sign_in(context, api):
    """A new tab on the board, with the rights of that client's token."""
    page = context.new_page()
    page.goto(api.post("/api/sign-in")["url"])
    page.get_by_role("heading", name="Board").wait_for()
    return page


def go(page, view):
    """Within the page, as a link does."""
    page.evaluate("view => { location.hash = `#/${view}` }", view)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def field(within, label):
    return within.get_by_label(label, exact=True)


def choose(page, menu, item):
    button(page, menu).click()
    page.get_by_role("menuitem", name=item, exact=True).click()


def dialog(page):
    return page.get_by_role("dialog")


def open_card(page, card, tab=""):
    go(page, f"cards/{card}/{tab}")
    page.get_by_role("heading", level=1).filter(has_text=f"#{card} ").wait_for()


def expect_refusals(errors, *statuses):
    """Takes the answers that a test has provoked out of the console's errors."""
    assert [re.search(r"status of (\d+)|$", error)[1] for error in errors] == list(map(str, statuses)), errors
    errors.clear()
