"""The `[shifts]` and `[budget]` settings."""

from pydantic import Field

from tilldawn.fields import Duration, Model


class ShiftSettings(Model):
    revive_gap: Duration = 60
    keep_awake: bool = True


class BudgetSettings(Model):
    daily_usd: float | None = Field(default=None, gt=0)
    daily_tokens: int | None = Field(default=None, gt=0)
