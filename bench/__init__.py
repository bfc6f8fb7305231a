"""Benchmarks. Each module has `measure(folder, scale)`, which yields figures."""

import statistics
import time
from dataclasses import dataclass

from tests.support import eventually
from tilldawn.core.fields import MAX_LIST

NO_OP = {"prompt": "x", "run": ":"}


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    detail: str = ""

    @property
    def missed(self):
        too_high = self.at_most is not None and self.value > self.at_most
        return too_high or (self.at_least is not None and self.value < self.at_least)

    def __str__(self):
        bounds = (("at most", self.at_most), ("at least", self.at_least))
        target = "".join(f"{words} {bound:g}" for words, bound in bounds if bound is not None)
        notes = "  ".join(filter(None, (target, "MISSED" * self.missed, self.detail)))
        return f"{self.name:<64}{self.value:>10.4g} {self.unit:<10}{notes}".rstrip()


def beside(name, ours, theirs, unit, baseline, **target):
    """The ratio of a figure to its baseline from the same run."""
    detail = f"({ours:.4g} {unit}; {baseline} {theirs:.4g})"
    return Figure(name, ours / theirs, "times", detail=detail, **target)


def p95(values):
    return statistics.quantiles(values, n=20, method="inclusive")[-1]


def post_all(server, path, items):
    """In lists as long as the API takes."""
    lists = (items[first : first + MAX_LIST] for first in range(0, len(items), MAX_LIST))
    return [made for each in lists for made in server.api.post(path, each)]


def drain(server, card, count, state):
    """Adds that many of the card, and returns how many a second reach `state`."""
    began = time.perf_counter()
    last = post_all(server, "/api/cards", [card] * count)[-1]
    server.until(last["id"], lambda found: found["state"] != "ready", timeout=3600)
    eventually(
        lambda: not server.api.get("/api/cards", state=["ready", "starting", "running"], limit=1)["items"]
    )
    seconds = time.perf_counter() - began
    assert {each["state"] for each in server.api.each("/api/cards")} == {state}
    return count / seconds
