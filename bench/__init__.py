"""Benchmarks. Each module has `measure(folder, scale)`, which yields figures."""

import statistics
from dataclasses import dataclass

from tilldawn.core.fields import MAX_LIST


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def missed(self):
        too_high = self.at_most is not None and self.value > self.at_most
        return too_high or (self.at_least is not None and self.value < self.at_least)

    def __str__(self):
        bounds = (("at most", self.at_most), ("at least", self.at_least))
        target = "".join(f"{words} {bound:g}" for words, bound in bounds if bound is not None)
        return f"{self.name:<64}{self.value:>10.4g} {self.unit:<10}{target}{'  MISSED' * self.missed}"


def p95(values):
    return statistics.quantiles(values, n=20, method="inclusive")[-1]


def post_all(server, path, items):
    """In lists as long as the API takes."""
    lists = (items[first : first + MAX_LIST] for first in range(0, len(items), MAX_LIST))
    return [made for each in lists for made in server.api.post(path, each)]
