"""Many simulated runners on one real relay: what each costs, a restart, and how fast presence arrives.

The runners are the real `RunnerEnd`, all in this process and on loopback, so the time to reconnect
includes their share of the work.
"""

import asyncio
import gc
import json
import os
import resource
import sys
import time
from contextlib import suppress

import psutil

from bench import Figure, p95
from tilldawn.clock import Clock
from tilldawn.config.fleet import FailoverSettings
from tilldawn.relay import frames as f
from tilldawn.relay import tls
from tilldawn.relay.address import Address, Invite
from tilldawn.relay.dial import Lost, dial
from tilldawn.relay.identity import Key, network_name, new_seed
from tilldawn.relay.runner_end import RunnerEnd

RUNNERS = 10_000
REST = 30
"""Two heartbeats."""


def measure(folder, scale):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    count = round(RUNNERS * scale)
    small = asyncio.run(trial(folder / "small", count // 5, "ws", rest=0))
    for scheme in ("ws", "wss"):
        seen = asyncio.run(trial(folder / scheme, count, scheme, REST))
        name = f"{count} runners, {scheme}"
        yield Figure(f"{name}: memory for each", seen["memory"] / 1024, "KiB", at_most=50)
        yield Figure(f"{name}: at rest", seen["rest"] * 100, "% core", at_most=10 * max(scale, 1))
        yield Figure(f"{name}: a change reaches the subscriber, p95", seen["news"], "s", at_most=2)
        yield Figure(f"{name}: all back after a restart", seen["back"], "s", at_most=30 * max(scale, 1))
        if scheme == "ws":
            growth = seen["cost"] / small["cost"]
            yield Figure(
                "CPU for one reconnection, against a fifth as many runners", growth, "x", at_most=1.5
            )
            polls = count * REST / 5
            saved = polls / max(seen["frames"], 1)
            yield Figure("a poll per runner each 5 s, against presence frames", saved, "x", at_least=10)


class Relay:
    """The real command, and a subscriber that stands for the server."""

    def __init__(self, home, scheme, keys):
        home.mkdir()
        if scheme == "wss":
            (home / "config.toml").write_text(f"relay.certificate = '{tls.generated(home / 'own.pem')}'")
        self.home, self.keys, self.key, self.port = home, keys, Key(new_seed()), 0
        self.pin = tls.serving(home / "own.pem", None)[1] if scheme == "wss" else ""

    async def start(self):
        argv = ["-m", "tilldawn", "relay", "up", "--host", "127.0.0.1", "--port", str(self.port), "--json"]
        env = os.environ | {"TILLDAWN_HOME": str(self.home)}
        self.child = await asyncio.create_subprocess_exec(sys.executable, *argv, env=env, stdout=-1)
        url = json.loads(await self.child.stdout.readline())["urls"][0]
        self.address, self.port = Address.parse(f"{url}#{self.pin}"), url.rpartition(":")[2]
        self.process, self.online, self.heard_at, self.frames = psutil.Process(self.child.pid), {}, {}, 0
        self.empty = self.process.memory_info().rss, self.cpu()
        connection = None
        while connection is None and self.child.returncode is None:
            with suppress(Lost):  # as a server does, which is one in the crowd
                connection = await dial(self.address, self.hello, 60)
        members = {name: key.public for name, key in self.keys.items()}
        connection.send(f.Roster(version=1, members=members, invites={}))
        connection.send(f.Sub(network=network_name(self.key.public)))
        self.subscriber = asyncio.create_task(connection.attend(self.hear))

    async def stop(self):
        self.child.terminate()
        await self.child.wait()
        await self.subscriber

    def hello(self, nonce):
        signature = self.key.sign("hello", nonce)
        return f.Hello(role="server", key=self.key.public, signature=signature, token=self.address.token)

    def hear(self, frame):
        if isinstance(frame, f.Snap | f.Presence):
            self.frames += 1
            for host, entry in frame.hosts.items():
                name = host.partition("/")[2]
                self.online[name], self.heard_at[name] = entry, time.monotonic()

    def cpu(self):
        return sum(self.process.cpu_times()[:2])


async def until(holds):
    async with asyncio.timeout(300):
        while not holds():
            await asyncio.sleep(0.05)


async def trial(home, count, scheme, rest):
    keys = {f"r{number}": Key(new_seed()) for number in range(count)}
    relay, ends, tasks, seen = Relay(home, scheme, keys), [], [], {}
    await relay.start()
    try:
        for name, key in keys.items():
            invite = Invite(name=name, network=relay.key.public, secret=new_seed(), relays=[relay.address])
            ends.append(
                RunnerEnd(invite, key, f.Entry(labels=["linux"], slots=4), FailoverSettings(), Clock())
            )
            tasks.append(asyncio.create_task(ends[-1].run()))
            await until(lambda: len(ends) - len(relay.online) < 2000)
        await until(lambda: len(relay.online) == count)
        gc.freeze()  # real runners do not share one collector
        if rest:
            cpu, frames = relay.cpu(), relay.frames
            await asyncio.sleep(rest)
            seen["rest"], seen["frames"] = (relay.cpu() - cpu) / rest, relay.frames - frames
            seen["memory"] = (relay.process.memory_info().rss - relay.empty[0]) / count
            seen["news"] = p95(await delays(relay, ends[:100]))
        began = time.monotonic()
        await relay.stop()
        await relay.start()
        await until(lambda: len(relay.online) == count)
        seen["back"], seen["cost"] = time.monotonic() - began, (relay.cpu() - relay.empty[1]) / count
        return seen
    finally:
        gc.unfreeze()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await relay.stop()


async def delays(relay, ends):
    said_at = {}
    for end in ends:
        said_at[end.name] = time.monotonic()
        end.announce(f.Entry(ports=[3000]))
        await asyncio.sleep(0.03)
    await until(lambda: all(relay.online[name].ports for name in said_at))
    return [relay.heard_at[name] - at for name, at in said_at.items()]
