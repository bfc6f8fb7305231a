import os
import tempfile
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

from scripts.screenshots import morning, night
from tests.page.browser import DESKTOP, PHONE, chromium, go, sign_in
from tests.support.agents import Model
from tests.support.repos import Repo
from tests.support.server import Server

PLACES = ("America/", "Asia/", "Atlantic/", "Europe/", "Pacific/")
IMAGES = Path(__file__).parents[2] / "docs/images"
# Wherever it is closest to seven in the morning now.
ZONE = min(
    sorted(name for name in available_timezones() if name.startswith(PLACES)),
    key=lambda name: abs(datetime.now(ZoneInfo(name)).hour - 7),
)


@contextmanager
def staged(folder):
    os.environ["TZ"] = ZONE
    time.tzset()
    repo, model = Repo.create(folder / "shop", morning.FILES), Model(folder / "model")
    server = Server(folder / "server", env=model.env | {"TZ": ZONE}, prefix=model.prefix)
    try:
        (server.home / "state").mkdir()
        night.simulate(folder / "night", f"sqlite:///{server.home}/state/board.db", time.time())
        reviewed = morning.work(server.start(), model, repo)
        server.stop()
        # The browser cannot reach into the agents' namespace, so the server comes out of it, without them.
        server.prefix = []
        server.env = {name: server.env[name] for name in ("HOME", "TZ", "TILLDAWN_HOME")} | {
            "PATH": "/usr/bin:/bin"
        }
        morning.keep_busy(server.start(), repo)
        yield server, reviewed
    finally:
        server.remove()
        model.close()


def shoot(page, name, showing):
    page.locator(showing).first.wait_for()
    page.locator(".pending, .loading").first.wait_for(state="detached")
    page.screenshot(path=IMAGES / f"{name}.png")


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        staged(Path(folder)) as (server, card),
        chromium() as browser,
    ):

        def window(scheme, viewport):
            options = {"color_scheme": scheme, "viewport": viewport, "timezone_id": ZONE}
            return sign_in(browser.new_context(device_scale_factor=2, **options), server.api)

        page = window("dark", PHONE)
        go(page, f"cards/{card}/diff")
        shoot(page, "phone", ".line")
        page = window("light", DESKTOP | {"height": 720})
        shoot(page, "board", ".tile .lines")
        page = window("light", {"width": 1280, "height": 790})
        go(page, "inbox")
        page.get_by_label("Select all: Ready to merge").check()
        page.locator(".inbox-row .lines").nth(len(morning.REPLIES) - 2).wait_for()
        shoot(page, "morning", ".inbox-row")
        page = window("light", DESKTOP)
        go(page, f"cards/{card}/diff")
        page.get_by_role("button", name="Comment on line 17 of shop/cart.py").click()
        page.keyboard.type("Refuse a float here, or the error comes back through the API.")
        shoot(page, "review", ".remark textarea")
        page = window("dark", DESKTOP)
        go(page, "night")
        shoot(page, "night", ".track [data-tone]")


if __name__ == "__main__":
    main()
