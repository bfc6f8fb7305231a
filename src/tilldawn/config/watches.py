"""The `[watches]` settings."""

from tilldawn.fields import Model


class WatchesSettings(Model):
    pass
