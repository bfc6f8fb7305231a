"""Many simulated runners on one real relay: what each costs, a restart, and how fast presence arrives.

The relay is the real command, with TLS, as always off loopback. The runners and the server are the real
endpoints, on the same machine, so the time to reconnect includes their share of the work.
"""

import asyncio
import gc
import json
import multiprocessing
import os
import resource
import sys
import time
from asyncio.sslproto import SSLProtocol
from contextlib import AsyncExitStack, asynccontextmanager

import psutil

from bench import Figure, p95
from tilldawn.config.fleet import FailoverSettings, FleetSettings
from tilldawn.core.clock import Clock
from tilldawn.relay import frames as f
from tilldawn.relay import tls
from tilldawn.relay.address import Address, Invite
from tilldawn.relay.channel.channel import ChannelHandlers
from tilldawn.relay.client import runner_endpoint
from tilldawn.relay.client.dial import dial
from tilldawn.relay.client.server_endpoint import ServerEndpoint
from tilldawn.relay.identity import Key, new_seed

RUNNERS = 10_000
PROCESSES = 2
"""The processes that the runners share."""
DIALLING = 250
"""In each crowd at once. Real runners have a processor each, and never wait for it."""
REST = 30
"""Two heartbeats."""
CHANGES = 50
"""In each crowd."""
SPEEDUP = 20
"""How much faster time runs for the comparison with polling."""


def measure(folder, scale):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    saved = asyncio.run(against_polling(folder / "six"))
    yield Figure("6 runners, 5 minutes, one away: polls per presence frame", saved, "x", at_least=10)

    count, larger = round(RUNNERS * scale), max(scale, 1)
    with asyncio.Runner() as loop:
        stack = AsyncExitStack()
        try:
            scenario = loop.run(stack.enter_async_context(loaded_relay(folder / "all", count)))
            memory, busy, frames = loop.run(scenario.rest())
            yield Figure(f"{count} runners: memory for each", memory / 1024, "KiB", at_most=50)
            yield Figure("at rest", busy * 100, "% core", at_most=10 * larger)
            yield Figure("presence frames at rest", frames, "", at_most=0)
            yield Figure(
                "a change reaches the subscriber, p95",
                p95(loop.run(scenario.change_delays())),
                "s",
                at_most=2,
            )
            back, cost, others, turn = loop.run(scenario.restart())
            yield Figure("all have a channel again after a restart", back, "s", at_most=30 * larger)
            yield Figure("CPU for the relay to stop and start", turn, "s")
            yield Figure("CPU for one reconnection, in the relay", cost * 1000, "ms")
            yield Figure("CPU for one reconnection, in the runner and the server", others * 1000, "ms")
            loop.run(stack.aclose())
            scenario = loop.run(stack.enter_async_context(loaded_relay(folder / "fifth", count // 5)))
            growth = cost / loop.run(scenario.restart())[1]
            yield Figure("the relay's CPU for one, against a fifth as many runners", growth, "x", at_most=1.5)
        finally:
            loop.run(stack.aclose())


class Relay:
    def __init__(self, home, settings=""):
        home.mkdir()
        certificate = tls.ensure_certificate(home / "own.pem")
        (home / "config.toml").write_text(f"relay.certificate = '{certificate}'\n{settings}")
        self.home, self.port, self.pin = home, 0, tls.server_context(certificate, None)[1]

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *error):
        await self.stop()

    async def start(self):
        argv = ["-m", "tilldawn", "relay", "up", "--host", "127.0.0.1", "--port", str(self.port), "--json"]
        env = os.environ | {"TILLDAWN_HOME": str(self.home)}
        self.child = await asyncio.create_subprocess_exec(sys.executable, *argv, env=env, stdout=-1)
        url = json.loads(await self.child.stdout.readline())["urls"][0]
        self.address, self.port = Address.parse(f"{url}#{self.pin}"), url.rpartition(":")[2]
        self.process = psutil.Process(self.child.pid)
        self.first_memory, self.first_cpu = self.process.memory_info().rss, cpu(self.process)

    async def stop(self):
        if self.child.returncode is None:
            self.child.terminate()
        await self.child.wait()


def cpu(*processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


async def until(holds):
    async with asyncio.timeout(240):
        while not holds():
            await asyncio.sleep(0.05)


class Observer:
    """Observes either kind of endpoint, and calls `watchers` at each change of presence."""

    def __init__(self):
        self.watchers = []

    def on_change(self):
        for watcher in self.watchers:
            watcher()

    def ignore(self, report):
        pass

    on_enrol = on_connected = on_error = on_relays = ignore


@asynccontextmanager
async def server(key, relay, seeds, settings):
    end = ServerEndpoint("server", key, ChannelHandlers(), Observer(), settings, Clock())
    members = {name: Key(seed).public for name, seed in seeds.items()}
    end.update(f.Roster(version=1, members=members, invites={}), [relay.address], [relay.address])
    try:
        await end.links[relay.address].first_attempt_done.wait()
        yield end
    finally:
        await end.close()


def runner(name, seed, network, address):
    invite = Invite(name=name, network=network, secret=new_seed(), relays=[address.for_runners()])
    entry = f.HostEntry(labels=["linux"], slots=4)
    return runner_endpoint.RunnerEndpoint(
        invite, Key(seed), entry, ChannelHandlers(), Observer(), FailoverSettings(), Clock()
    )


async def against_polling(home):
    """Of two servers, the second is refused a subscription and polls. The relay counts for both."""
    times = {"heartbeat": 15, "grace": 10, "debounce": 30, "batch": 1}
    settings = "".join(f"presence.{name} = {seconds / SPEEDUP}\n" for name, seconds in times.items())
    key, seeds = Key(new_seed()), {f"r{number}": new_seed() for number in range(6)}
    fleet = FleetSettings(poll=5 / SPEEDUP)
    async with Relay(home, f"{settings}relay.max_subscriptions = 1") as relay, AsyncExitStack() as stack:
        ends = [runner(name, seed, key.public, relay.address) for name, seed in seeds.items()]
        tasks = [asyncio.create_task(end.run()) for end in ends]
        await asyncio.sleep(0.5)  # the jitter before their first attempt is not hastened
        await stack.enter_async_context(server(key, relay, seeds, fleet))
        poller = await stack.enter_async_context(server(key, relay, seeds, fleet))
        await asyncio.sleep(100 / SPEEDUP)
        tasks[0].cancel()
        await asyncio.sleep(100 / SPEEDUP)
        tasks[0] = asyncio.create_task(ends[0].run())
        await asyncio.sleep(100 / SPEEDUP)
        counters = poller.links[relay.address].counters
        for task in tasks:
            task.cancel()
        return counters.status_hits / (counters.snaps + counters.pushed)


def run_runners(seeds, network, address, cue):
    """On the cue, some runners change their label to the time. It lasts as long as the benchmark does."""

    turns = asyncio.Semaphore(DIALLING)

    async def limited_dial(*arguments):
        async with turns:
            return await dial(*arguments)

    async def live():
        ends = [runner(name, seed, network, address) for name, seed in seeds]
        running = asyncio.gather(*(end.run() for end in ends))
        await asyncio.to_thread(cue.recv)
        for end in ends[:CHANGES]:
            end.announce(f.HostEntry(labels=[str(time.monotonic())], ports=[3000]))
            await asyncio.sleep(0.06)
        await asyncio.to_thread(cue.recv)
        running.cancel()

    runner_endpoint.dial = limited_dial
    # Real runners share neither one heap nor one collector.
    SSLProtocol.max_size = 4096  # asyncio's buffer for each connection, 256 KiB by default
    gc.disable()
    asyncio.run(live())


@asynccontextmanager
async def loaded_relay(home, count):
    key, seeds = Key(new_seed()), {f"r{number}": new_seed() for number in range(count)}
    async with (
        Relay(home) as relay,
        server(key, relay, seeds, FleetSettings()) as end,
        AsyncExitStack() as stack,
    ):
        scenario, spawn = Scenario(relay, end, count), multiprocessing.get_context("spawn")
        for number in range(PROCESSES):
            heard, cue = spawn.Pipe(duplex=False)
            share = list(seeds.items())[number::PROCESSES]
            child = spawn.Process(target=run_runners, args=(share, key.public, relay.address, heard))
            child.start()
            stack.callback(child.join)
            stack.callback(child.kill)
            scenario.cues.append(cue)
            scenario.others.append(psutil.Process(child.pid))
        await until(scenario.all_connected)
        yield scenario


class Scenario:
    def __init__(self, relay, end, count):
        self.relay, self.end, self.link, self.count = relay, end, end.links[relay.address], count
        self.cues, self.others = [], [psutil.Process()]

    def all_connected(self):
        return len(self.link.online or ()) == len(self.end.channels) == self.count

    async def rest(self):
        """Bytes for each runner, the share of a core, and presence frames."""
        relay = self.relay
        used, frames, began = cpu(relay.process), self.link.counters.pushed, time.monotonic()
        await asyncio.sleep(REST)
        busy = (cpu(relay.process) - used) / (time.monotonic() - began)
        memory = (relay.process.memory_info().rss - relay.first_memory) / self.count
        return memory, busy, self.link.counters.pushed - frames

    async def change_delays(self):
        """The seconds from each runner's change until the subscriber knows of it."""
        delays = {}

        def look():
            for name, entry in (self.link.online or {}).items():
                if entry.ports:
                    delays.setdefault(name, time.monotonic() - float(entry.labels[0]))

        self.end.observer.watchers.append(look)
        for cue in self.cues:
            cue.send("change")
        await until(lambda: len(delays) == min(self.count, PROCESSES * CHANGES))
        self.end.observer.watchers.remove(look)
        return list(delays.values())

    async def restart(self):
        """Seconds until all are back; CPU for each, the relay's and all other; CPU to stop and start."""
        relay, began, others = self.relay, time.monotonic(), cpu(*self.others)
        before = cpu(relay.process) + sum(os.times()[2:4])
        await relay.stop()
        stopping = sum(os.times()[2:4]) - before
        await until(lambda: not self.end.channels)
        await relay.start()
        await until(self.all_connected)
        own, others = cpu(relay.process) - relay.first_cpu, cpu(*self.others) - others
        return time.monotonic() - began, own / self.count, others / self.count, stopping + relay.first_cpu
