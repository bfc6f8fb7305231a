"""Reads `tilldawn.toml`, in which a team shares defaults for a repository's cards."""

import asyncio
from typing import Any

from tilldawn.config.toml import parse_toml
from tilldawn.core.errors import Invalid
from tilldawn.core.text import quote
from tilldawn.git.repository import Base, Repository
from tilldawn.options.declaration import PROJECT_FILE, SHARED_OPTIONS
from tilldawn.options.models import CardDefaults, check_paths

MAX_SIZE = 64 << 10
_CODE = "bad_project_file"


async def read(repository: Repository, base: Base) -> dict[str, Any]:
    """The options that the file sets at the base commit, where no agent can change them."""
    name = f"{PROJECT_FILE} on {base.name}"
    try:
        data = await repository.committed_file(base.commit, PROJECT_FILE, MAX_SIZE)
    except Invalid as error:
        raise Invalid(_CODE, error.detail) from None
    return {} if data is None else parse(data, name)


def parse(data: bytes, name: str) -> dict[str, Any]:
    values = parse_toml(data, name, _CODE)
    if unknown := [key for key in values if key not in SHARED_OPTIONS]:
        hint = f"It may set only {', '.join(SHARED_OPTIONS)}, as top-level keys."
        if unknown[0] in CardDefaults.model_fields:
            hint += " Give other options on the card, or under [projects.NAME] in config.toml."
        raise Invalid(_CODE, f"{name} sets {quote(unknown[0], 80)!r}. {hint}")
    if pasted := [key for key, value in values.items() if isinstance(value, str) and "\xa0" in value]:
        raise Invalid(_CODE, f"In {name}, {pasted[0]} holds a no-break space. Type a plain one.")
    try:
        defaults = CardDefaults.from_input(values)
        check_paths(defaults)
    except Invalid as error:
        raise Invalid(_CODE, f"Bad value in {name}: {error.detail}") from None
    return {key: getattr(defaults, key) for key in values}


async def uncommitted_warning(repository: Repository, base: Base) -> str | None:
    """For a file that has been written or edited in the checkout, which is easily taken to be in force."""
    path = repository.root / PROJECT_FILE
    if not await asyncio.to_thread(path.is_file) or path.stat().st_size > MAX_SIZE:
        return None
    committed = await repository.committed_file(base.commit, PROJECT_FILE, MAX_SIZE)
    if committed is not None and committed.split() == path.read_bytes().split():
        return None
    return f"The {PROJECT_FILE} in your checkout is not the one on {base.name}. Only a committed one counts."
