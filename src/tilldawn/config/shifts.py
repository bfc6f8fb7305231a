"""The `[shifts]` and `[budget]` settings."""

from tilldawn.core.fields import Duration, Model
from tilldawn.options.models import Dollars, Tokens


class ShiftSettings(Model):
    """How cards and the machine are kept working during a shift."""

    revive_gap: Duration = 60
    """The least time between the starts of a keep-going card."""
    keep_awake: bool = True
    """Prevent sleep during work."""


class BudgetSettings(Model):
    """Daily spending limits."""

    daily_usd: Dollars | None = None
    """Dollars for each day, from local midnight."""
    daily_tokens: Tokens | None = None
    """Tokens for each day."""
