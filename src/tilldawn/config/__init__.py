"""Settings, from the command line, the environment and `config.toml`, in that order."""

import os
from typing import Any

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from tilldawn.config.agents import AgentSettings
from tilldawn.config.fleet import FleetSettings, PresenceSettings, RelaySettings
from tilldawn.config.oversight import NotifySettings, OversightSettings, PublicUrl
from tilldawn.config.projects import ProjectSettings
from tilldawn.config.review import ReviewSettings
from tilldawn.config.shifts import BudgetSettings, ShiftSettings
from tilldawn.config.toml import parse_toml
from tilldawn.config.watches import WatchesSettings
from tilldawn.config.workspaces import WorkspacesSettings
from tilldawn.core.errors import Invalid
from tilldawn.core.fields import Integer, Name, describe
from tilldawn.core.home import Home

PREFIX = "TILLDAWN_"
_NOT_SETTINGS = {"home", "url", "token", "card", "run", "supervisor", "attachments"}


class Settings(BaseSettings):
    """All configuration of a server or runner."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_nested_delimiter="__", extra="forbid", allow_inf_nan=False
    )

    host: str = "127.0.0.1"
    """The address of the API and the page."""
    port: Integer = Field(default=7373, ge=0, le=65535)
    """Their port; 0 picks a free one."""
    allowed_hosts: list[Name] = []
    """Other host names by which the server is reached."""
    public_url: PublicUrl | None = None
    """The address that a phone or a webhook's sender uses. Notifications link to it."""
    slots: Integer = Field(default=4, ge=0, le=1000)
    """Runs and merge checks at once on this machine; 0 runs none here."""
    labels: list[Name] = Field(default=[], max_length=50)
    """What `--on` can ask of this machine."""
    db: str | None = None
    """A `postgresql://` URL, in place of SQLite. Unlike `--db`, this keeps a password out of `ps`."""
    default_agent: Name | None = None
    """For a card without `--agent` or `--run`. Unless set, the first built-in agent that is installed."""
    agents: dict[Name, AgentSettings] = {}
    """By name."""
    projects: dict[Name, ProjectSettings] = {}
    """Defaults for each project's cards."""
    shifts: ShiftSettings = ShiftSettings()
    budget: BudgetSettings = BudgetSettings()
    notify: NotifySettings = NotifySettings()
    oversight: OversightSettings = OversightSettings()
    workspaces: WorkspacesSettings = WorkspacesSettings()
    review: ReviewSettings = ReviewSettings()
    watches: WatchesSettings = WatchesSettings()
    presence: PresenceSettings = PresenceSettings()
    relay: RelaySettings = RelaySettings()
    fleet: FleetSettings = FleetSettings()
    _flags: frozenset[str] = frozenset()

    @property
    def from_flags(self) -> frozenset[str]:
        """The settings that the command line gave, which no change to the file overrides."""
        return self._flags

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # The file's values arrive as arguments, and the environment overrides them.
        return env_settings, init_settings


def load(home: Home, **flags: object) -> Settings:
    for name in os.environ:
        key = name.removeprefix(PREFIX).split("__")[0].lower()
        if name.startswith(PREFIX) and key not in Settings.model_fields.keys() | _NOT_SETTINGS:
            raise Invalid("bad_setting", f"Unknown setting in the environment: {name}. Correct or unset it.")
    try:
        settings = Settings(**_read(home))
    except SettingsError as error:
        hint = 'There, a list or a table is written as JSON, such as ["a", "b"].'
        raise Invalid("bad_setting", f"Bad setting in the environment: {error}. {hint}") from None
    except ValidationError as error:
        problem = describe(error.errors())
        raise Invalid("bad_setting", f"Bad setting in {home.config} or the environment: {problem}") from None
    given = {key: value for key, value in flags.items() if value is not None}
    settings._flags = frozenset(given)
    return settings.model_copy(update=given)


def _read(home: Home) -> dict[str, Any]:
    try:
        values = parse_toml(home.config.read_bytes(), str(home.config), "bad_setting")
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise Invalid("bad_setting", f"{home.config} cannot be read: {error.strerror}.") from None
    # BaseSettings would take names with a leading underscore for its own options.
    if unknown := values.keys() - Settings.model_fields.keys():
        raise Invalid("bad_setting", f"Bad setting in {home.config}: {min(unknown)}: unknown key")
    return values
