"""The `[workspaces]` settings."""

from pydantic import Field

from tilldawn.core.fields import Integer, Model, Period


class WorkspacesSettings(Model):
    """Options for background fetches and file watching."""

    fetch: bool = True
    fetch_every: Period = 180
    fetch_timeout: Period = 30
    inotify_budget: Integer = Field(default=50_000, ge=0)
