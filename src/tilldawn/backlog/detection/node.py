"""Detects projects that use npm, pnpm or yarn."""

import json
from typing import Any

from tilldawn.backlog.detection.files import ProjectFiles, Proposal
from tilldawn.core.errors import Invalid

_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
_WITHOUT_LOCK = {
    "npm": "npm install --no-package-lock",
    "pnpm": "pnpm install --no-lockfile",
    "yarn": "yarn install --no-lockfile",
}
_PLACEHOLDER = "no test specified"
"""In the script that `npm init` writes."""


async def detect(files: ProjectFiles) -> Proposal | None:
    if "package.json" not in files:
        return None
    package = _parse(await files.text("package.json"))
    named, _, version = str(package.get("packageManager", "")).partition("@")
    locked = [manager for lock, manager in _LOCKS.items() if lock in files]
    default = "pnpm" if "pnpm-workspace.yaml" in files else "npm"
    manager = named if named in _WITHOUT_LOCK else next(iter(locked), default)
    if manager == "yarn" and (".yarnrc.yml" in files or not (version or "1").startswith("1")):
        setup = "yarn install --immutable" if manager in locked else "yarn install"
    elif manager in locked:
        setup = "npm ci" if manager == "npm" else f"{manager} install --frozen-lockfile"
    else:
        setup = _WITHOUT_LOCK[manager]
    return Proposal(manager, setup, _check(manager, package, files))


def _check(manager: str, package: dict[str, Any], files: ProjectFiles) -> str | None:
    scripts = package["scripts"] if isinstance(package.get("scripts"), dict) else {}
    if (test := str(scripts.get("test", ""))) and _PLACEHOLDER not in test:
        # Without it, these wait for changes to files and never end.
        waits = any(runner in test for runner in ("react-scripts", "craco", "vitest"))
        return f"{'CI=true ' * waits}{manager} test"
    if manager == "pnpm" and "pnpm-workspace.yaml" in files and files.matching("*/package.json"):
        return "pnpm --recursive run test"
    if manager == "npm" and package.get("workspaces"):
        return "npm test --workspaces --if-present"
    others = [name for name in ("check", "typecheck", "lint", "build") if name in scripts]
    return " && ".join(f"{manager} run {name}" for name in others) or None


def _parse(text: str) -> dict[str, Any]:
    try:
        package = json.loads(text or "{}")
    except (ValueError, RecursionError) as error:
        raise Invalid("bad_manifest", f"The committed package.json is not JSON: {error}.") from None
    return package if isinstance(package, dict) else {}
