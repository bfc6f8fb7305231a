"""What the runner tells a bridge."""

from typing import Any

from tilldawn.core.fields import Model


class BridgeSpec(Model):
    """One turn of one program. The prompt comes on standard input."""

    argv: list[str]
    cwd: str
    servers: list[dict[str, Any]] = []
    """MCP servers, in the protocol's form."""
    session: str | None = None
    model: str | None = None
    selects_model: bool = False
    """The model is chosen through the protocol, since `argv` could not name it."""
    model_lacks_key: bool = False
    """The user's keys are each for one model, and none is for this one. The login may be fine."""
    counted_tokens: int = 0
    counted_usd: float = 0
    """What earlier runs of the session have used."""
    records: str | None = None
    """Whose format its records of model requests have."""
    records_folder: str = ""
    logged_error: str | None = None
    """Finds an API error in a line of its standard error."""
    spoken_error: str | None = None
    """How a message begins that is really an API error."""
    spoken_notice: str | None = None
    """How a message begins that is really the program's own."""
    limit: str = "(?!)"
    """Matches the API errors that waiting will not cure."""
