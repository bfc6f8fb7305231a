"""What a soak runs on, and the harm that can be done to it."""

import subprocess
import time
from contextlib import ExitStack, suppress
from http.server import ThreadingHTTPServer

import psutil

from tests.support import eventually
from tests.support.clocks import JumpingClock
from tests.support.database_link import DatabaseLink
from tests.support.ports import QuietHandler, reserved_port, serving
from tests.support.postgres import Postgres
from tests.support.repos import Repo
from tests.support.server import Server
from tilldawn.client import ApiError, NoServer

CONFIG = """
[relay]
host = "127.0.0.1"
port = 0
[watches]
allow = ["127.0.0.0/8"]
cooldown = 0
daily_cap = 10000
host_gap = 0
[oversight]
min_free_mb = 10
"""
STALL_SHOWN_WITHIN = 30
FAULT = "from tilldawn.runner.supervisor import process_tree; process_tree.kill_strays = lambda *_: None"


class Page(QuietHandler):
    def do_GET(self):  # noqa: N802
        self.answer(200, f"release {self.server.release}\n")


class World(ExitStack):
    """A server on PostgreSQL with a small disk, a second runner, a repository and a watched page."""

    def __init__(self, folder, agent_env=None, fault=False):
        """With `agent_env`, its machines have the real agent programs. Use it in the model's namespace."""
        super().__init__()
        self.agent_env, self.problems = agent_env or {}, []
        self.folder, self.ledger = folder, folder / "ledger"
        self.clock = JumpingClock(folder / "clock", FAULT if fault else "")

    def open(self):
        self.ledger.mkdir()
        self.repo = Repo.create(self.folder / "shop")
        self.postgres = Postgres()
        self.callback(self.postgres.remove)
        self.site = self.enter_context(serving(ThreadingHTTPServer(("127.0.0.1", 0), Page)))
        self.site.release = 0

        env = self.clock.env | {"LEDGER": str(self.ledger)} | self.agent_env
        self.server = Server(self.folder / "server", CONFIG, env)
        self._mount_small_disk(self.server.home)
        self.callback(self.server.remove)
        self.link = self.enter_context(serving(DatabaseLink(self.postgres.new_database())))
        self.server.start("--db", self.link.url, "--port", self.enter_context(reserved_port()))
        self.runner = Server(self.folder / "runner", env=env)
        self.callback(self.runner.remove)
        self._start_runner("--invite", self.server.json("runner", "invite", "box")["invite"])
        eventually(
            lambda: [each["presence"] for each in self.server.api.each("/api/runners")] == ["online"] * 2
        )

    def _mount_small_disk(self, home):
        mount = ["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", home]
        self.has_own_disk = subprocess.run(mount, stderr=subprocess.DEVNULL).returncode == 0
        if self.has_own_disk:
            self.callback(subprocess.run, ["umount", "--lazy", home], check=True)
            (home / "config.toml").write_text(CONFIG)

    def _start_runner(self, *flags):
        self.runner.launch("runner", "up", "--slots", 2, *flags)

    def supervisors(self):
        found = []
        for process in (*self.server.processes(), *self.runner.processes()):
            with suppress(psutil.Error):
                if process.cmdline()[-1:] == ["tilldawn.runner.supervisor"]:
                    found.append(process)
        return found

    def kill_server(self, rng):
        self.server.kill()
        self.server.start()

    def kill_runner(self, rng):
        self.runner.kill()
        self._start_runner()

    def kill_supervisor(self, rng):
        """Or a fork server, which looks the same."""
        with suppress(psutil.NoSuchProcess):
            rng.choice(eventually(self.supervisors)).kill()

    def restart_database(self, rng):
        self.postgres.kill()
        self.postgres.start()

    def stall_database(self, rng):
        """For as long as the server takes to say so, and a little more."""
        self.link.stall()
        try:
            self.server.api.request("GET", "/api/cards", timeout=STALL_SHOWN_WITHIN)
            self.problems.append("the server listed cards without its database")
        except (NoServer, ApiError) as error:
            if getattr(error, "status", None) != 503:
                self.problems.append(f"with a stalled database, the answer was: {error}")
        time.sleep(rng.uniform(0, 3))
        self.link.resume()

    def jump_clock(self, rng):
        self.clock.jump(rng.choice([-600, -60, 60, 3600]))

    def fill_disk(self, rng):
        ballast = self.server.home / "ballast"
        with suppress(OSError), ballast.open("wb", buffering=0) as file:
            while file.write(bytes(1 << 20)):
                pass
        time.sleep(rng.uniform(1, 3))
        ballast.unlink()
