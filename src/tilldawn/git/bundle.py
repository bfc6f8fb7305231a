"""Commits as a file, for a repository on another machine. It holds only what that one lacks."""

import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path

from tilldawn.git.process import Result
from tilldawn.git.repository import Repository

PATIENCE = 3600


async def present(repository: Repository, commits: Iterable[str]) -> list[str]:
    listed = await _rev_list(repository, commits, "--ignore-missing", "--no-walk")
    return listed.text.split()


async def pack(repository: Repository, file: Path, wanted: Sequence[str], had: Iterable[str]) -> None:
    """The file is left empty if whoever has `had` lacks nothing."""
    known = [f"^{commit}" for commit in await present(repository, had)]
    if not (await _rev_list(repository, [*wanted, *known], "--max-count=1")).out:
        file.write_bytes(b"")
        return
    # A bundle can only be made of refs.
    refs = {f"refs/tilldawn/sending/{secrets.token_hex(8)}": commit for commit in wanted}
    await set_refs(repository, refs)
    try:
        options = ("bundle", "create", "-q", str(file), "--stdin")
        await repository.git.run(repository.root, *options, stdin=_lines([*refs, *known]), timeout=PATIENCE)
    finally:
        await delete_refs(repository, refs)


async def unpack(repository: Repository, file: Path, wanted: Sequence[str]) -> None:
    """Fails unless `wanted` is whole afterwards. No ref moves, whatever the file names."""
    if file.stat().st_size:
        await repository.git.run(repository.root, "bundle", "unbundle", str(file), timeout=PATIENCE)
    whole = [f"{commit}^{{commit}}" for commit in wanted]
    await _rev_list(repository, whole, "--objects", "--quiet", "--not", "--all", "--not")


async def set_refs(repository: Repository, refs: dict[str, str]) -> None:
    await _update(repository, [f"update {ref} {commit}" for ref, commit in refs.items()])


async def delete_refs(repository: Repository, refs: Iterable[str]) -> None:
    await _update(repository, [f"delete {ref}" for ref in refs])


async def _update(repository: Repository, commands: list[str]) -> None:
    async with repository.git.gate(repository.common_dir):
        config = await repository.write_config()
        await repository.git.run(
            repository.root, "update-ref", "--stdin", stdin=_lines(commands), config=config
        )


async def _rev_list(repository: Repository, revisions: Iterable[str], *options: str) -> Result:
    return await repository.git.run(repository.root, "rev-list", *options, "--stdin", stdin=_lines(revisions))


def _lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
