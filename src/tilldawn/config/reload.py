"""Applies changes to `config.toml` while a server or runner is up."""

import logging
import time
from contextlib import suppress

from tilldawn.config import Settings, load
from tilldawn.config.agents import available
from tilldawn.core.errors import Invalid
from tilldawn.core.home import Home

log = logging.getLogger(__name__)

CHECK_EVERY = 2.0
SETTLE_TIME = 0.5
"""Editors empty or rename a file before they write it, and a part of the file could lift a budget."""
RELOADED = (
    "slots",
    "labels",
    "default_agent",
    "agents",
    "projects",
    "shifts",
    "budget",
    "notify",
    "public_url",
)
"""Whoever uses one of these reads it from the `Settings` each time."""


class Reloader:
    """Updates one process's `Settings` in place. An invalid file leaves them as they are."""

    def __init__(self, home: Home, settings: Settings) -> None:
        self._home, self._settings = home, settings
        self._text = self._read()
        self._at_start = self._loaded = settings
        with suppress(Invalid):  # it was valid a moment ago
            self._at_start = self._loaded = load(home)
        self.error: str | None = None
        self.needs_restart: list[str] = []

    def check(self, *, wait_for_editor: bool = True) -> bool:
        """Returns whether the file has changed."""
        if (text := self._read()) == self._text:
            return False
        if (wait_for_editor or not text) and self._is_being_written():
            return False
        self._text = text
        try:
            loaded = load(self._home)
            available(loaded.agents)
            if not text and self._changes(self._loaded, loaded):
                hint = "To go back to the defaults, put a comment in it."
                raise Invalid("bad_setting", f"{self._home.config} is empty or missing. {hint}")
        except Invalid as error:
            self.error = f"{error.detail} The last good settings stay in force."
            log.warning("%s", self.error)
            return True
        for name in self._changes(self._loaded, loaded):
            if name in RELOADED:
                setattr(self._settings, name, getattr(loaded, name))
        self._loaded, self.error = loaded, None
        self.needs_restart = [name for name in self._changes(self._at_start, loaded) if name not in RELOADED]
        log.info("Reloaded %s", self._home.config)
        return True

    def _changes(self, old: Settings, new: Settings) -> list[str]:
        names = [name for name in Settings.model_fields if name not in self._settings.from_flags]
        return [name for name in names if getattr(old, name) != getattr(new, name)]

    def _read(self) -> bytes | None:
        with suppress(OSError):
            return self._home.config.read_bytes()
        return None

    def _is_being_written(self) -> bool:
        path = self._home.config if self._home.config.exists() else self._home.root
        return 0 <= time.time() - path.stat().st_mtime < SETTLE_TIME
