"""Package manifests and lock files: when they change, the setup has to run again."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

_NAMES = re.compile(
    r"(.*/)?(package\.json|(package-lock|npm-shrinkwrap)\.json|pnpm-(lock|workspace)\.yaml|bun\.lockb?|deno\.jsonc?"
    r"|pyproject\.toml|setup\.(py|cfg)|Pipfile|environment\.ya?ml"
    r"|([\w.-]*[_.-])?(requirements|constraints)[\w.-]*(/[\w.-]+)?\.(txt|in)"
    r"|Cargo\.toml|go\.(mod|sum|work)|Gemfile|[^/]+\.gemspec|pom\.xml|(build|settings)\.gradle(\.kts)?"
    r"|[^/]+\.versions\.toml|composer\.json|mix\.exs|[^/]+\.csproj|Package\.swift|[^/]+\.lock(file)?)"
)


def is_manifest(path: str) -> bool:
    return bool(_NAMES.fullmatch(path))


def fingerprint(folder: Path, names: Iterable[str], built: Sequence[str]) -> str:
    """Of those `names` that are manifests, outside the folders that a setup has `built`."""
    digest = hashlib.sha256()
    for name in sorted(set(filter(is_manifest, names))):
        path = folder / name
        if path.is_file() and not path.is_symlink() and not any(map(path.is_relative_to, built)):
            with path.open("rb") as file:
                digest.update(os.fsencode(name) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
