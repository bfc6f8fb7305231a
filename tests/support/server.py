"""A real `tilldawn up` in a process of its own, with an environment built from nothing."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support import eventually
from tilldawn.client import Client

TILLDAWN = str(Path(sys.executable).parent / "tilldawn")
AT_REST = ("review", "done", "asking", "tripped", "paused", "cancelled")


class Server:
    def __init__(self, folder, config="", env=None, prefix=()):
        """`prefix` goes before every command, to enter a namespace."""
        self.folder, self.home, self.prefix = folder, folder / "home", list(prefix)
        self.home.mkdir(parents=True)
        (folder / "user").mkdir()
        (self.home / "config.toml").write_text(config)
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(folder / "user"), "TZ": "UTC", "LANG": "C.UTF-8"}
        self.env |= {"TILLDAWN_HOME": str(self.home), "TILLDAWN_SHIFTS__KEEP_AWAKE": "false", **(env or {})}
        self.process = None
        self.flags = ()

    def start(self, *flags):
        """Without flags, it takes those of the last start."""
        self.flags = flags or self.flags
        address = self.home / "state/server.json"
        address.unlink(missing_ok=True)
        with (self.folder / "server.log").open("ab") as log:
            argv = [*self.prefix, TILLDAWN, "up", "--port", "0", *map(str, self.flags)]
            self.process = subprocess.Popen(
                argv, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder
            )
        eventually(lambda: address.exists() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        found = json.loads(address.read_text())
        self.url, self.token = found["url"], found["token"]
        self.api = Client(self.url, self.token)
        return self

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)

    def processes(self, variable="TILLDAWN_HOME"):
        """The living processes that this server started, known by its home, which have this variable."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                env = process.environ()
                if (
                    process.pid != os.getpid()
                    and env.get("TILLDAWN_HOME") == str(self.home)
                    and variable in env
                ):
                    found.append(process)
        return found

    def remove(self):
        while found := self.processes():
            for process in found:
                with suppress(psutil.Error):
                    process.kill()
        if self.process:
            self.process.wait()

    @property
    def log(self):
        return (self.folder / "server.log").read_text()

    def cli(self, *args, status=0, cwd=None, stdin=b"", env=None):
        """Runs a command as a user would. `status=None` takes any exit status."""
        argv, env = [*self.prefix, TILLDAWN, *map(str, args)], self.env | (env or {})
        done = subprocess.run(argv, env=env, cwd=cwd or self.folder, input=stdin, capture_output=True)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *args, **options):
        return json.loads(self.cli(*args, "--json", **options).stdout)

    def client(self, name, **limits):
        """The API as a new named token sees it."""
        return Client(self.url, self.api.post("/api/tokens", {"name": name, **limits})["token"])

    def add(self, prompt="Do the work", **fields):
        fields |= {"repo": str(fields["repo"])} if "repo" in fields else {}
        return self.api.post("/api/cards", {"prompt": prompt, **fields})["id"]

    def card(self, card):
        return self.json("show", card) if self.prefix else self.api.get(f"/api/cards/{card}")

    def until(self, card, holds, timeout=60):
        """Returns the card as soon as `holds` for it."""
        try:
            return eventually(lambda: holds(found := self.card(card)) and found, timeout)
        except AssertionError:
            raise AssertionError(f"{self.card(card)}\n{self.log}") from None

    def settled(self, card, timeout=60):
        return self.until(card, lambda found: found["state"] in AT_REST and not found["open_run"], timeout)

    def ran(self, card, runs=1):
        """Returns the card once that many of its runs have ended."""
        return self.until(card, lambda found: sum(bool(run["outcome"]) for run in found["runs"]) >= runs)
