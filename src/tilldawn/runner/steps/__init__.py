"""The steps that jobs are made of. Each module defines one, with its arguments, its result and its work."""

import importlib
import pkgutil


def load_all() -> None:
    """Importing a step registers it, after which jobs that have it can be parsed."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
