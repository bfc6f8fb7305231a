"""The `[notify]` and `[oversight]` settings."""

from tilldawn.fields import Model


class NotifySettings(Model):
    pass


class OversightSettings(Model):
    pass
