"""Starting tilldawn, or one of its modules, as another process."""

import sys


def command(module: str, *args: str) -> list[str]:
    # Without -P, a module that an agent has written into the current folder could be imported.
    return [sys.executable, "-P", "-m", module, *args]
