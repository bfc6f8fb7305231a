"""The `[presence]` and `[relay]` and `[fleet]` settings."""

from tilldawn.fields import Model


class PresenceSettings(Model):
    pass


class RelaySettings(Model):
    pass


class FleetSettings(Model):
    pass
