"""Prices model requests with the offline list in `genai-prices`."""

import re
from typing import NamedTuple

# Gateways and clouds wrap a model's name, as in `us.anthropic.claude-x-v1:0` or `openai/gpt-x`.
_MAKERS_NAME = re.compile(r"(claude|gpt)-[\w.-]+?(?=-v\d+:|[@\[]|$)")


class Request(NamedTuple):
    """The tokens of one model request."""

    model: str
    input: int
    """Includes the cached tokens."""
    output: int
    cache_read: int = 0
    cache_write: int = 0

    @property
    def tokens(self) -> int:
        return self.input + self.output


def cost_usd(request: Request) -> float | None:
    """None if the list has no price for the model."""
    import genai_prices  # loading the list takes 0.2 s

    usage = genai_prices.Usage(
        input_tokens=request.input,
        output_tokens=request.output,
        cache_read_tokens=request.cache_read,
        cache_write_tokens=request.cache_write,
    )
    name = found[0] if (found := _MAKERS_NAME.search(request.model)) else request.model
    try:
        return float(genai_prices.calc_price(usage, name).total_price)
    except (LookupError, ValueError):
        return None


def has_price(model: str) -> bool:
    return cost_usd(Request(model, 1, 1)) is not None
