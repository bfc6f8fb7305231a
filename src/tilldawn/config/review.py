"""The `[review]` settings."""

from typing import Annotated

from pydantic import Field

from tilldawn.core.clock import DAY, MINUTE
from tilldawn.core.fields import NUMERIC, Duration, Integer, Line, Model, Name, Period

# What tools make again by themselves.
_REBUILT = """
    node_modules .venv venv __pycache__ *.pyc *.egg-info .tox .nox .hypothesis .coverage htmlcov coverage
    .*cache build dist target .gradle .next .nuxt .turbo .svelte-kit *.tsbuildinfo *.o *.class .DS_Store
"""


class ReviewSettings(Model):
    """Options for pull requests and for removing closed cards' folders."""

    clean: bool = True
    """Whether closed cards' folders are removed without being asked."""
    clean_after: Duration = 3 * DAY
    """How long after a card is closed."""
    disposable: list[Name] = _REBUILT.split()
    """Names of ignored files and folders that may go with a worktree. Your list replaces this one."""
    keep_refs: Duration = 30 * DAY
    """How long after a folder's removal its refs under `refs/tilldawn/` stay."""
    max_file_mb: Annotated[float, Field(gt=0, le=1e9), NUMERIC] = 50
    """A larger file is left uncommitted, with the flag `large_files`."""
    max_new_files: Annotated[Integer, Field(gt=0)] = 5000
    """The same for more new files than this."""
    gh: Line = "gh"
    """The GitHub CLI's name or path."""
    pr_every: Period = 5 * MINUTE
    """How often a pull request is read; every minute while CI runs."""
    pr_rounds: Annotated[Integer, Field(ge=0, le=100)] = 3
    """Automatic follow-ups in a row, before the card asks. With 0, it asks before each."""
    pr_ready: bool = True
    """Whether a draft without flags is marked ready."""
