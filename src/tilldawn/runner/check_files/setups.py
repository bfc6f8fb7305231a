"""Tells whether what a setup has made is out of date after a change of the code."""

import re
from collections.abc import Collection

from tilldawn.git.worktree import Worktree
from tilldawn.runner.check_files.scripts import Scripts

_BUILDS = re.compile(
    r"(?:\S*/)?(?:tsc|cmake|ninja|meson|cc|gcc|g\+\+|clang|javac|protoc|webpack)(?: .*)?"
    r"|(?:(?:sh|bash|node|python[\d.]*) )?(?:\S*/)?(?:build|compile|generate|codegen)\S*(?: .*)?"
    r"|make(?: -\S+| \d+| all)*|mvnw? .*\binstall\b.*"
    r"|(?!.* (?:-e|--editable)\b).*\bpip3? install (?:\S+ )*\.(?:\[\S*)?(?: .*)?"
    r"|(?:\S*/)?(?:make|just|npm|pnpm|yarn|bun|turbo|vite|prisma|buf|cargo|go|mvnw?|gradlew?|rake|dotnet|docker"
    r"|python[\d.]*) (?:\S+ )*(?:\S+:)?(?:build|compile|generate|codegen|package|assemble)\S*(?: .*)?"
)


async def followed(worktree: Worktree, command: str, folder: str | None) -> Scripts:
    """What a setup runs and names, by the committed files."""

    async def read(path: str) -> str:
        blob = await worktree.run("cat-file", "blob", f"HEAD:{path}", ok=(0, 128))
        return blob.out.decode(errors="replace")

    scripts = Scripts(set((await worktree.run("ls-files", "-z")).paths), read)
    await scripts.follow(command, folder or "")
    return scripts


def builds(setup: Scripts) -> bool:
    return any(_BUILDS.fullmatch(" ".join(words)[:1000]) for words in setup.commands)


def is_outdated(setup: Scripts, changed: Collection[str]) -> bool:
    """It is if the setup builds the code, or if a file that it runs or names has changed."""
    return bool(changed) and (builds(setup) or not (setup.found | setup.named).isdisjoint(changed))
