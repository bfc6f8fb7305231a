"""A real `tilldawn up` in a process of its own, with an environment built from nothing."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from tests.support import eventually
from tests.support.namespaces import PortForwarder
from tests.support.ports import reserved_port, serving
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
        self.process, self.url, self.api, self.flags = None, None, None, ()
        self._held = ExitStack()
        self.on_removal = self._held.callback
        self.seen_home = self.home
        """Another path if it has mounts of its own."""

    def launch(self, *args):
        """Makes any lasting command this machine's process, such as a runner or a relay."""
        with (self.folder / "server.log").open("ab") as log:
            argv = [*self.prefix, TILLDAWN, *map(str, args)]
            self.process = subprocess.Popen(
                argv, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder
            )
        return self

    def start(self, *flags):
        """Without flags, it takes those of the last start."""
        self.flags = flags or self.flags
        address = self.seen_home / "state/server.json"
        address.unlink(missing_ok=True)
        self.launch("up", "--port", 0, *self.flags)
        eventually(lambda: address.exists() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        found = json.loads(address.read_text())
        self.url, self.token = found["url"], found["token"]
        self.own_url = self.url
        """For a client in its namespace."""
        if self.prefix:
            self.url = self._held.enter_context(
                serving(PortForwarder(self.prefix, urlsplit(self.url).port))
            ).url
        self.api = Client(self.url, self.token)
        return self

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        status = self.process.wait(60)
        if self.url and not self.prefix:
            self._keep_ports()
        return status

    def _keep_ports(self):
        """Clients and runners go on dialling them, and the built-in relay comes back on the same."""
        relay = self.home / "state/relay-port"
        for port in (urlsplit(self.url).port, *([int(relay.read_text())] if relay.exists() else [])):
            with suppress(OSError):  # the test has put something else there
                self._held.enter_context(reserved_port(port))

    def kill(self):
        self.stop(signal.SIGKILL)

    def processes(self, variable="TILLDAWN_HOME", named=""):
        """The living ones that this server started, which have this variable and whose names begin so."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                env = process.environ()
                if (
                    process.pid != os.getpid()
                    and env.get("TILLDAWN_HOME") == str(self.home)
                    and variable in env
                    and process.name().startswith(named)
                ):
                    found.append(process)
        return found

    def signal_all(self, number, **which):
        """Returns the `processes` that it found."""
        for process in (found := self.processes(**which)):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return found

    def remove(self):
        eventually(lambda: not self.signal_all(signal.SIGKILL))
        if self.process:
            self.process.wait()
        self._held.close()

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

    def tie(self, *repos):
        """Lets the limited tokens of the project `shop` use these, in place of those tied before."""
        config, heading = self.home / "config.toml", "\n[projects.shop] # tied\n"
        before, listed = config.read_text().partition(heading)[0], json.dumps([str(repo) for repo in repos])
        (draft := config.with_suffix(".new")).write_text(f"{before}{heading}repos = {listed}\n")
        draft.replace(config)

    def add(self, prompt="Do the work", **fields):
        fields |= {"repo": str(fields["repo"])} if "repo" in fields else {}
        return self.api.post("/api/cards", {"prompt": prompt, **fields})["id"]

    def card(self, card):
        """By the command line if the test has started the server in a way of its own."""
        return self.api.get(f"/api/cards/{card}") if self.api else self.json("show", card)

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
