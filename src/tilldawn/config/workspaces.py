"""The `[workspaces]` settings."""

from pydantic import Field

from tilldawn.core.fields import Integer, Model, Period


class WorkspacesSettings(Model):
    """Options for background fetches and file watching."""

    fetch: bool = True
    """Fetch each repository's main remote in the background."""
    fetch_every: Period = 180
    """The interval between fetches."""
    fetch_timeout: Period = 30
    """The time for one fetch."""
    inotify_budget: Integer = Field(default=50_000, ge=0)
    """Folders to watch, up to a quarter of `fs.inotify.max_user_watches`. 0 polls."""
