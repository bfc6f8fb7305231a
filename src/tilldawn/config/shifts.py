"""The `[shifts]` and `[budget]` settings."""

from tilldawn.core.fields import Duration, Model
from tilldawn.options.models import Dollars, Tokens


class ShiftSettings(Model):
    """How cards and the machine are kept working during a shift."""

    revive_gap: Duration = 60
    keep_awake: bool = True


class BudgetSettings(Model):
    """Daily spending limits."""

    daily_usd: Dollars | None = None
    daily_tokens: Tokens | None = None
