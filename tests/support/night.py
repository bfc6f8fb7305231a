"""A night on a simulated clock: the real server with all its loops, and a runner whose runs are scripted."""

import asyncio
import math
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime

import httpx2

from tilldawn.api.app import create_app
from tilldawn.config import Settings
from tilldawn.core.clock import Clock
from tilldawn.core.home import Home
from tilldawn.protocol.jobs import Job
from tilldawn.protocol.messages import Ack, Capacity, Ended, Hello, Outcome, Progress, Stop
from tilldawn.protocol.usage import Usage
from tilldawn.runner.steps.agent import AgentResult
from tilldawn.runner.steps.check import CheckResult
from tilldawn.runner.steps.commit import CommitResult
from tilldawn.server.main import assemble

EVENING = datetime(2030, 3, 4, 22, tzinfo=UTC).timestamp()
REPORT_EVERY = 30


class SimulatedClock(Clock):
    def __init__(self, now=EVENING):
        self._now, self._awake = now, 0.0

    def now(self):
        return self._now

    def awake(self):
        return self._awake

    def advance(self, seconds):
        self._now, self._awake = self._now + seconds, self._awake + seconds

    def sleep(self, seconds):
        """The machine is suspended: only the time of day moves."""
        self._now += seconds


@dataclass
class Plan:
    """How a scripted run goes. `ending` holds more fields of its `Ended` message."""

    seconds: float = 60
    outcome: Outcome = Outcome.FINISHED
    error: str | None = None
    changed: bool = True
    works_after: float | None = 5
    """When its first tool call completes, if ever."""
    usage: Usage = field(default_factory=Usage)
    ending: dict = field(default_factory=dict)


def fails(error, seconds=60, outcome=Outcome.ERROR, **ending):
    return Plan(seconds, outcome, error, changed=False, works_after=None, ending=ending)


class Order:
    """A job, with the fields of its agent step and of its workspace at hand."""

    def __init__(self, job):
        self.job, self.agent_step = job, next((step for step in job.steps if step.kind == "agent"), None)
        self.check_only = self.agent_step is None
        self.title = next((step.title for step in job.steps if step.kind == "commit"), None)
        self.score_base = any(step.kind == "score" and step.of_base for step in job.steps)

    def __getattr__(self, name):
        return getattr(
            next(each for each in (self.job, self.job.workspace, self.agent_step) if hasattr(each, name)),
            name,
        )


def ended(*, scores=(), **fields):
    """An `Ended` message, with the fields of its steps' results given beside its own."""

    def result(kind):
        return kind(
            **{name: fields.pop(name) for name in kind.model_fields.keys() & fields.keys() - {"usage"}}
        )

    results = [*map(result, (AgentResult, CommitResult, CheckResult)), *scores]
    return Ended(**fields, results=results)


@dataclass
class Live:
    order: Order
    plan: Plan
    began: float
    ended: Ended | None = None


class ScriptedRunner:
    """Speaks a runner's messages. `script` turns each order into a `Plan`."""

    def __init__(self, clock, name, slots, script):
        self.clock, self.name, self.slots, self.script = clock, name, slots, script
        self.labels, self.agents = [], ["claude", "codex"]
        self.live, self.history = {}, []
        self.send = None

    @property
    def orders(self):
        return [live.order for live in self.history]

    def connect(self, dispatcher):
        self.send = lambda message: dispatcher.receive(self.name, message)
        dispatcher.link(self.name, self.receive, self._greet)

    def _greet(self):
        self.send(
            Hello(
                capacity=Capacity(slots=self.slots, labels=self.labels, agents=self.agents), runs=[*self.live]
            )
        )
        for live in self.live.values():
            if live.ended:
                self.send(live.ended)

    def receive(self, message):
        live = self.live.get(message.run)
        if isinstance(message, Job) and not live:
            order = Order(message)
            same_folder = [each for each in self.live.values() if each.order.folder == order.folder]
            assert order.is_warm or all(other.ended for other in same_folder)
            self.live[message.run] = Live(order, self.script(order), self.clock.now())
            self.history.append(self.live[message.run])
        elif isinstance(message, Stop) and live and not live.ended:
            self.end(live, outcome=Outcome.STOPPED, error=None, at=self.clock.now())
        elif isinstance(message, Ack):
            self.live.pop(message.run, None)

    def due(self):
        """When it next has something to say."""
        now = self.clock.now()
        for live in (live for live in self.live.values() if not live.ended):
            yield max(now, live.began + live.plan.seconds)
            yield live.began + ((now - live.began + 1e-3) // REPORT_EVERY + 1) * REPORT_EVERY
            if live.plan.works_after and live.began + live.plan.works_after > now:
                yield live.began + live.plan.works_after

    def report(self):
        for live in [live for live in self.live.values() if not live.ended]:
            if self.clock.now() >= (at := live.began + live.plan.seconds):
                self.end(live, at=at)
            else:
                self.send(Progress(**self._so_far(live, self.clock.now())))

    def end(self, live, at, **changes):
        plan = live.plan
        said = {"outcome": plan.outcome, "error": plan.error, "changed": plan.changed, "usage": plan.usage}
        said |= {"has_work": plan.changed or live.order.has_work, **plan.ending, **changes}
        live.ended = ended(**self._so_far(live, at) | said, at=at)
        self.send(live.ended)

    def _so_far(self, live, now):
        age, works_after = now - live.began, live.plan.works_after
        calls = int(works_after is not None and age >= works_after) if live.order.options.agent else None
        times = {"seconds": age, "agent_seconds": age, "agent_started_at": live.began}
        return {"run": live.order.run, "tool_calls": calls, **times}


class Night:
    """Driven from plain synchronous tests. Time moves only in `pass_time`."""

    def __init__(self, folder, db, script=lambda order: Plan(), slots=4, now=EVENING, **settings):
        self.home, self.clock = Home(folder), SimulatedClock(now)
        agents = {"claude": {}, "codex": {}} | settings.pop("agents", {})
        settings["shifts"] = {"keep_awake": False} | settings.get("shifts", {})
        settings["relay"] = {"host": "127.0.0.1", "port": 0} | settings.get("relay", {})
        self.settings = Settings(db=db, slots=0, agents=agents, **settings)
        self.runner = ScriptedRunner(self.clock, "scripted", slots, script)
        self.frozen = set()
        """The names of loops that make no more passes."""
        self._events = asyncio.new_event_loop()
        self.do = self._events.run_until_complete
        self.start()

    def start(self):
        self._stack = AsyncExitStack()
        self.server = self.do(self._stack.enter_async_context(assemble(self.home, self.settings, self.clock)))
        self.journal = self.server.core.journal
        self._http = httpx2.AsyncClient(
            transport=httpx2.ASGITransport(create_app(self.server.core, self.server.routers)),
            base_url="http://localhost",
        )
        self._due = dict.fromkeys(self.server.core.loops.all, 0.0)
        self._named = {}
        self.steps = {name: loop.step for name, loop in self.server.core.loops.all.items()}
        for loop in self.server.core.loops.all.values():
            loop.step = self._noting_its_next_work(loop.name, loop.step)
        self.call(lambda: self.runner.connect(self.server.dispatcher))

    def _noting_its_next_work(self, name, step):
        async def noted():
            seconds = await step()
            self._named[name] = math.inf if seconds is None else self.clock.now() + seconds
            return seconds

        return noted

    def stop(self):
        self.do(self._stack.aclose())

    def restart(self, after=0):
        self.stop()
        self.clock.advance(after)
        self.start()

    def close(self):
        self.stop()
        self._events.close()

    def request(self, method, path, body=None, token=None):
        """Returns the response, after the server has done all that follows from it. The token "" is none."""

        async def ask():
            headers = {} if token == "" else {"Authorization": f"Bearer {token or self.server.token}"}
            asking = asyncio.ensure_future(self._http.request(method, path, json=body, headers=headers))
            # A pause answers only once dispatch has stopped the run.
            while not (await asyncio.wait([asking], timeout=0.02))[0]:
                await self._settle()
            await self._settle()
            return asking.result()

        return self.do(ask())

    def get(self, path, token=None):
        return _answer(self.request("GET", path, token=token))

    def post(self, path, body=None, token=None):
        return _answer(self.request("POST", path, {} if body is None else body, token))

    def add(self, prompt="Do the work", **fields):
        return self.post("/api/cards", {"prompt": prompt, **fields})["id"]

    def card(self, card):
        return self.get(f"/api/cards/{card}")

    def act(self, card, action, **body):
        return self.request("POST", f"/api/cards/{card}/{action}", body)

    def events(self, kind=None):
        found, after = [], 0
        while after is not None:
            page = self.get(f"/api/events?limit=1000&after={after}" + (f"&kind={kind}" if kind else ""))
            found, after = found + page["items"], page["next"]
        return found

    def alerts(self, kind=None):
        """Those that are open."""
        return [alert for alert in self.get("/api/alerts")["items"] if kind in (None, alert["kind"])]

    def outcomes(self, card):
        return [run["outcome"] for run in self.card(card)["runs"]]

    def token(self, name, **limits):
        return self.post("/api/tokens", {"name": name, **limits})["token"]

    def make_a_pass(self, loop):
        """Even of a loop that is frozen or not due."""
        self.do(self.server.core.loops.all[loop].once())

    def call(self, action):
        """Calls it inside the event loop, as a runner's message needs, and does all that follows."""

        async def call():
            action()
            await self._settle()

        self.do(call())

    def read(self, job):
        return self.do(self.journal.read(job))

    def write(self, job):
        async def write():
            result = await self.journal.write(job)
            await self._settle()
            return result

        return self.do(write())

    def pass_time(self, seconds, stride=REPORT_EVERY):
        """Stops at each moment that a loop or a run names, and for idle passes at most every `stride`."""
        self.do(self._pass_time(self.clock.now() + seconds, stride))

    async def _pass_time(self, until, stride):
        while (now := self.clock.now()) < until:
            thawed = {name: due for name, due in self._due.items() if name not in self.frozen}
            named = [at for name, at in self._named.items() if name in thawed]
            idle = max(min(thawed.values(), default=until), now + stride)
            self.clock.advance(max(1e-3, min(until, idle, *named, *self.runner.due()) - now))
            self.runner.report()
            await self._settle()

    async def _settle(self):
        """Runs the loops that are due or woken, until none is."""
        while True:
            await self.journal.write(lambda tx: None)  # all that was queued before it has committed
            await asyncio.sleep(0)
            loops = [loop for name, loop in self.server.core.loops.all.items() if name not in self.frozen]
            due = [loop for loop in loops if loop.is_woken or self._due.get(loop.name, 0) <= self.clock.now()]
            if not due:
                return
            for loop in due:
                rest = await loop.once()
                self._due[loop.name] = self.clock.now() + rest


def _answer(response):
    assert response.status_code == 200, response.text
    return response.json()
