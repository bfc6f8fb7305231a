"""A scripted runner whose agents make priced model requests, and stop at their allowance."""

from collections import Counter
from dataclasses import dataclass

from tests.support.night import Order, Plan, ScriptedRunner
from tilldawn.protocol.jobs import Job
from tilldawn.protocol.messages import Allow, Outcome, Progress
from tilldawn.protocol.usage import Usage


@dataclass
class Task:
    requests: int
    seconds: float = 20
    tokens: int = 1000
    usd: float = 0.25
    """The last three are those of one request."""


class MeteredRunner(ScriptedRunner):
    def __init__(self, clock, slots, task_of):
        super().__init__(clock, "scripted", slots, lambda order: Plan())
        self.task_of, self.made, self.allowances = task_of, Counter(), {}
        self._by_run = Counter()

    @classmethod
    def take_over(cls, night, slots, task_of):
        night.runner = cls(night.clock, slots, task_of)
        night.call(lambda: night.runner.connect(night.server.dispatcher))
        return night.runner

    def billed(self, unit):
        """The model's own count."""
        return sum(count * getattr(self.task_of(card), unit) for card, count in self.made.items())

    def receive(self, message):
        self._work()
        if isinstance(message, Job | Allow):
            self.allowances[message.run] = (Order(message) if isinstance(message, Job) else message).allowance
        super().receive(message)

    def due(self):
        for live in self._open():
            yield live.began + (self._by_run[live.order.run] + 1) * self.task_of(live.order.card).seconds

    def report(self):
        self._work()
        for live in self._open():
            self.send(Progress(**self._so_far(live, self.clock.now()), usage=live.plan.usage))

    def _open(self):
        return [live for live in self.live.values() if not live.ended]

    def _work(self):
        """Makes the requests that have fallen due, also while no server was there."""
        for live in self._open():
            run, card, task = live.order.run, live.order.card, self.task_of(live.order.card)
            while (
                not live.ended
                and (at := live.began + (self._by_run[run] + 1) * task.seconds) <= self.clock.now()
            ):
                self._by_run[run] += 1
                self.made[card] += 1
                used = Usage(tokens=self._by_run[run] * task.tokens, cost_usd=self._by_run[run] * task.usd)
                live.plan.usage = used
                left = self.allowances[run].less(used)
                if self.made[card] >= task.requests:
                    self.end(live, at)
                elif 0 in (left.usd, left.tokens):
                    self.end(live, at, outcome=Outcome.STOPPED, stopped_by="allowance")
