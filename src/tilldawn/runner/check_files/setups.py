"""Tells whether what a setup has made is out of date after a change of the code."""

import re
from collections.abc import Collection

from tilldawn.runner.check_files.scripts import Scripts

_BUILDS = re.compile(
    r"(?:\S*/)?(?:tsc|cmake|ninja|meson|cc|gcc|g\+\+|clang|javac|protoc|webpack)(?: .*)?"
    r"|(?:(?:sh|bash|node|python[\d.]*) )?(?:\S*/)?(?:build|compile|generate|codegen)\S*(?: .*)?"
    r"|make(?: -\S+| \d+| all)*|mvnw? .*\binstall\b.*"
    r"|(?!.* (?:-e|--editable)\b).*\bpip3? install (?:\S+ )*\.(?:\[\S*)?(?: .*)?"
    r"|(?:\S*/)?(?:make|just|npm|pnpm|yarn|bun|turbo|vite|prisma|buf|cargo|go|mvnw?|gradlew?|rake|dotnet|docker"
    r"|python[\d.]*) (?:\S+ )*(?:\S+:)?(?:build|compile|generate|codegen|package|assemble)\S*(?: .*)?"
)


async def is_outdated(scripts: Scripts, command: str, folder: str, changed: Collection[str]) -> bool:
    """It is if the setup builds the code, or if a file that it runs or names has changed."""
    await scripts.follow(command, folder)
    builds = any(_BUILDS.fullmatch(" ".join(words)[:1000]) for words in scripts.commands)
    return bool(changed) and (builds or not (scripts.found | scripts.named).isdisjoint(changed))
