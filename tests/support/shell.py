"""Pieces of the shell commands that tests give to cards."""


def until_exists(path):
    """Waits for the test."""
    return f"until [ -e {path} ]; do sleep 0.1; done"


def commit(name):
    """Commits a new file."""
    git = "git -c user.name=Test -c user.email=test@example.org"
    return f"echo {name} > {name} && git add {name} && {git} commit -qm {name}"
