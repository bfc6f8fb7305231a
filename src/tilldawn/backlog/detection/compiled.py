"""Detects projects that are built with cargo, Go or make."""

import re

from tilldawn.backlog.detection.files import ProjectFiles, Proposal


async def cargo(files: ProjectFiles) -> Proposal | None:
    if "Cargo.toml" not in files:
        return None
    locked = " --locked" if "Cargo.lock" in files else ""
    return Proposal("cargo", f"cargo fetch{locked}", "cargo test --offline --workspace")


async def go(files: ProjectFiles) -> Proposal | None:
    if "go.work" in files:
        # At the top of a workspace, `./...` matches nothing outside a module.
        return Proposal("Go", "go mod download", "go test $(go list -m -f '{{.Path}}/...')")
    if "go.mod" not in files:
        return None
    return Proposal("Go", None if "vendor/modules.txt" in files else "go mod download", "go test ./...")


async def make(files: ProjectFiles) -> Proposal | None:
    name = next((name for name in ("GNUmakefile", "makefile", "Makefile") if name in files), None)
    if name is None:
        return None
    rules = re.findall(r"^([\w -]+?) *::?(?![:=])", await files.text(name), re.MULTILINE)
    targets = {target for rule in rules for target in rule.split()}
    # Never `install`: that copies the built program to the system.
    setup = next((f"make {name}" for name in ("setup", "deps", "bootstrap") if name in targets), None)
    check = next((f"make {name}" for name in ("test", "check", "tests") if name in targets), "make")
    return Proposal("make", setup, check)
