"""What a soak runs on, and the harm that can be done to it."""

import os
import struct
import subprocess
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

from tests.support import eventually
from tests.support.postgres import Postgres, free_port
from tests.support.repos import Repo
from tests.support.server import TILLDAWN, Server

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


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        body = f"release {self.server.release}\n".encode()
        self.send_response(200)
        self.send_header("content-type", "text/plain")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class World(ExitStack):
    """A server on PostgreSQL with a small disk, a second runner, a repository and a watched page."""

    def __init__(self, folder, fault=False):
        super().__init__()
        self.folder, self._fault = folder, fault
        self.ledger, self._clock, self._offset = folder / "ledger", folder / "clock", 0.0

    def open(self):
        self.ledger.mkdir()
        self._clock.write_bytes(struct.pack("d", 0))
        self.repo = Repo.create(self.folder / "shop")
        self.postgres = Postgres()
        self.callback(self.postgres.remove)
        self.site = ThreadingHTTPServer(("127.0.0.1", 0), Page)
        self.site.release = 0
        threading.Thread(target=self.site.serve_forever, daemon=True).start()
        self.callback(self.site.shutdown)

        env = {"PYTHONPATH": str(Path(__file__).with_name("site")), "SOAK_CLOCK": str(self._clock)}
        env |= {"LEDGER": str(self.ledger), "SOAK_FAULT": "1" * self._fault}
        self.server = Server(self.folder / "server", CONFIG, env)
        self._mount_small_disk(self.server.home)
        self.callback(self.server.remove)
        self.server.start("--db", self.postgres.new_database(), "--port", free_port())
        self.runner = Server(self.folder / "runner", env=env)
        self.callback(self.runner.remove)
        self._start_runner("--invite", self.server.json("runner", "invite", "box")["invite"])
        eventually(
            lambda: [each["presence"] for each in self.server.api.each("/api/runners")] == ["online"] * 2
        )

    def _mount_small_disk(self, home):
        self.has_own_disk = os.geteuid() == 0
        if self.has_own_disk:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", home], check=True)
            self.callback(subprocess.run, ["umount", "--lazy", home], check=True)
            (home / "config.toml").write_text(CONFIG)

    def _start_runner(self, *flags):
        with (self.runner.folder / "server.log").open("ab") as log:
            argv = [TILLDAWN, "runner", "up", "--slots", "2", *flags]
            self.runner.process = subprocess.Popen(argv, env=self.runner.env, stdout=log, stderr=log)

    def keepers(self):
        found = []
        for process in (*self.server.processes(), *self.runner.processes()):
            with suppress(psutil.Error):
                if process.cmdline()[-1:] == ["tilldawn.runner.keeper"]:
                    found.append(process)
        return found

    def kill_server(self, rng):
        self.server.kill()
        self.server.start()

    def kill_runner(self, rng):
        self.runner.kill()
        self._start_runner()

    def kill_keeper(self, rng):
        """Or a nursery, which looks the same."""
        with suppress(psutil.NoSuchProcess):
            rng.choice(eventually(self.keepers)).kill()

    def restart_database(self, rng):
        self.postgres.kill()
        self.postgres.start()

    def jump_clock(self, rng):
        self.move_clock(rng.choice([-600, -60, 60, 3600]))

    def move_clock(self, seconds):
        self._offset += seconds
        with self._clock.open("r+b") as file:
            file.write(struct.pack("d", self._offset))

    def fill_disk(self, rng):
        ballast = self.server.home / "ballast"
        with suppress(OSError), ballast.open("wb", buffering=0) as file:
            while file.write(bytes(1 << 20)):
                pass
        threading.Event().wait(rng.uniform(1, 3))
        ballast.unlink()
