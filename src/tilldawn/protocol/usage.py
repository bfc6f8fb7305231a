"""What an agent has spent, and what it may spend."""

from tilldawn.core.fields import Model


class Usage(Model):
    """Tokens and their cost. None is unknown."""

    tokens: int | None = None
    cost_usd: float | None = None
    is_estimate: bool = False
    """The cost comes from the price list, not from the program."""

    def __add__(self, other: "Usage") -> "Usage":
        tokens = [usage.tokens for usage in (self, other) if usage.tokens is not None]
        costs = [usage.cost_usd for usage in (self, other) if usage.cost_usd is not None]
        return Usage(
            tokens=sum(tokens) if tokens else None,
            cost_usd=sum(costs) if costs else None,
            is_estimate=self.is_estimate or other.is_estimate,
        )


class Allowance(Model):
    """The most that one run may spend. None is no limit."""

    usd: float | None = None
    tokens: float | None = None

    def less(self, usage: Usage) -> "Allowance":
        return Allowance(
            usd=self.usd and max(0, self.usd - (usage.cost_usd or 0)),
            tokens=self.tokens and max(0, self.tokens - (usage.tokens or 0)),
        )
