"""The settings under `[projects.NAME]`."""

import os
from typing import Annotated

from pydantic import AfterValidator

from tilldawn.core.fields import LocalPath
from tilldawn.options.models import CardDefaults


def _absolute(path: str) -> str:
    if not os.path.isabs(path):
        raise ValueError("give an absolute path")
    return path


class ProjectSettings(CardDefaults):
    """Defaults for a project's cards, and the repositories that belong to it."""

    repos: list[Annotated[LocalPath, AfterValidator(_absolute)]] = []
    """The checkouts that a limited token may use, besides those of the project's cards."""
