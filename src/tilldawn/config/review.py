"""The `[review]` settings."""

from tilldawn.core.clock import DAY, MINUTE
from tilldawn.core.fields import Duration, Line, Model, Name, Period

# What tools make again by themselves.
_REBUILT = """
    node_modules .venv venv __pycache__ *.pyc *.egg-info .tox .nox .hypothesis .coverage htmlcov coverage
    .*cache build dist target .gradle .next .nuxt .turbo .svelte-kit *.tsbuildinfo *.o *.class .DS_Store
"""


class ReviewSettings(Model):
    """Options for pull requests and for removing closed cards' folders."""

    clean: bool = True
    clean_after: Duration = 3 * DAY
    disposable: list[Name] = _REBUILT.split()
    """Names of ignored files and folders that may go with a worktree."""
    gh: Line = "gh"
    pr_every: Period = 5 * MINUTE
