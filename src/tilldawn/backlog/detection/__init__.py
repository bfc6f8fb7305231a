"""Proposes a project's setup and check from the files that it has committed."""

import shlex

from tilldawn.backlog.detection import compiled, node, python
from tilldawn.backlog.detection.files import MAX_MANIFEST, ProjectFiles, Proposal
from tilldawn.git.repository import Repository

MAX_SUBFOLDERS = 5
_DETECTORS = (python.detect, node.detect, compiled.cargo, compiled.go)
_NOT_PROJECTS = {"doc", "docs", "example", "examples", "test", "tests", "third_party", "vendor"}


async def propose(repository: Repository, commit: str) -> Proposal | None:
    """For the projects at the top, or else for those in its subfolders. None if it knows none."""
    names = await repository.committed_names(commit)
    top = ProjectFiles(names, lambda path: repository.committed_file(commit, path, MAX_MANIFEST))
    found = await _detect(top)
    if not found:
        for folder in top.subfolders():
            if folder not in _NOT_PROJECTS and not folder.startswith(".") and len(found) < MAX_SUBFOLDERS:
                found += [_in_folder(each, folder) for each in await _detect(top.inside(folder))]
    # A Makefile's recipes often assume an active virtual environment, so they are the last choice.
    if not any(each.check for each in found) and (make := await compiled.make(top)):
        found.append(make)
    if not found:
        return None
    return Proposal(
        ", ".join(each.kind for each in found),
        " && ".join(each.setup for each in found if each.setup) or None,
        " && ".join(each.check for each in found if each.check) or None,
    )


async def _detect(files: ProjectFiles) -> list[Proposal]:
    return [found for detect in _DETECTORS if (found := await detect(files))]


def _in_folder(proposal: Proposal, folder: str) -> Proposal:
    def there(command: str | None) -> str | None:
        return command and f"(cd {shlex.quote(f'./{folder}')} && {command})"

    return Proposal(f"{proposal.kind} in {folder}", there(proposal.setup), there(proposal.check))
