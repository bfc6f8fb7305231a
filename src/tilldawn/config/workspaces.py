"""The `[workspaces]` settings."""

from pydantic import Field

from tilldawn.fields import Model, Period


class WorkspacesSettings(Model):
    fetch: bool = True
    fetch_every: Period = 180
    fetch_timeout: Period = 30
    inotify_budget: int = Field(default=50_000, ge=0)
