"""The `[review]` settings."""

from tilldawn.fields import Model


class ReviewSettings(Model):
    pass
