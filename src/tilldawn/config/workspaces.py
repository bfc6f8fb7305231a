"""The `[workspaces]` settings."""

from tilldawn.fields import Model


class WorkspacesSettings(Model):
    pass
