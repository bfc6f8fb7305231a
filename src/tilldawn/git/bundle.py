"""Git bundles, which carry to another machine the commits that its repository lacks."""

import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path

from tilldawn.git.process import GitResult, lines
from tilldawn.git.repository import Repository

TIMEOUT = 3600


async def present(repository: Repository, commits: Iterable[str]) -> list[str]:
    listed = await _rev_list(repository, commits, "--ignore-missing", "--no-walk")
    return listed.text.split()


async def pack(repository: Repository, file: Path, wanted: Sequence[str], had: Iterable[str]) -> None:
    """Writes an empty file if the receiver, which has the commits `had`, needs nothing."""
    known = [f"^{commit}" for commit in await present(repository, had)]
    if not (await _rev_list(repository, [*wanted, *known], "--max-count=1")).out:
        file.write_bytes(b"")
        return
    # A bundle can only be made of refs.
    refs = {f"refs/tilldawn/sending/{secrets.token_hex(8)}": commit for commit in wanted}
    await repository.set_refs(refs)
    try:
        options = ("bundle", "create", "-q", str(file), "--stdin")
        await repository.git.run(repository.root, *options, stdin=lines([*refs, *known]), timeout=TIMEOUT)
    finally:
        await repository.delete_refs(refs)


async def unpack(repository: Repository, file: Path, wanted: Sequence[str]) -> None:
    """Fails unless all objects of `wanted` are present afterwards. Refs in the bundle are ignored."""
    if file.stat().st_size:
        await repository.git.run(repository.root, "bundle", "unbundle", str(file), timeout=TIMEOUT)
    whole = [f"{commit}^{{commit}}" for commit in wanted]
    await _rev_list(repository, whole, "--objects", "--quiet", "--not", "--all", "--not")


async def _rev_list(repository: Repository, revisions: Iterable[str], *options: str) -> GitResult:
    return await repository.git.run(repository.root, "rev-list", *options, "--stdin", stdin=lines(revisions))
