"""Git bundles, which carry to another machine the commits that its repository lacks."""

import logging
import secrets
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from tilldawn.git.process import GitError, GitResult, lines
from tilldawn.git.repository import Repository

log = logging.getLogger(__name__)

TIMEOUT = 3600
MAX_UNPACKED_OBJECTS, MAX_UNPACKED_BYTES = 100, 4 << 20
MAX_PACKS, MAX_LOOSE = 20, 6700
_TIDYING: set[Path] = set()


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
    run = partial(repository.git.run, repository.root, timeout=TIMEOUT)
    if small := _small_pack(file):
        await run("unpack-objects", "-q", stdin=small)
    elif file.stat().st_size:
        await run("bundle", "unbundle", str(file))
    whole = [f"{commit}^{{commit}}" for commit in wanted]
    await _rev_list(repository, whole, "--objects", "--quiet", "--not", "--all", "--not")
    await _tidy(repository)


def _small_pack(file: Path) -> bytes | None:
    """The bundle's pack, if `git fetch` would store its objects loose."""
    if file.stat().st_size > MAX_UNPACKED_BYTES:
        return None
    found = file.read_bytes().partition(b"\n\n")[2]
    return found if found.startswith(b"PACK") and int.from_bytes(found[8:12]) < MAX_UNPACKED_OBJECTS else None


async def _tidy(repository: Repository) -> None:
    """Combines small packs and loose objects. Unlike `git gc`, it drops nothing and spares large packs."""
    objects = repository.common_dir / "objects"
    kept = {path.stem for suffix in ("keep", "promisor") for path in objects.glob(f"pack/*.{suffix}")}
    packs = {path.stem for path in objects.glob("pack/*.pack")} - kept
    loose = 256 * len(list(objects.glob("17/*")))  # estimated from one folder, as git does
    if (len(packs) <= MAX_PACKS and loose <= MAX_LOOSE) or objects in _TIDYING:
        return
    _TIDYING.add(objects)
    try:
        options = ("-d", "-l", "-n", "-q", "--geometric=2", "--no-write-bitmap-index")
        await repository.git.run(repository.root, "repack", *options, timeout=TIMEOUT)
    except GitError as error:
        log.warning("The packs in %s were not combined: %s", objects, error)
    finally:
        _TIDYING.remove(objects)


async def _rev_list(repository: Repository, revisions: Iterable[str], *options: str) -> GitResult:
    return await repository.git.run(repository.root, "rev-list", *options, "--stdin", stdin=lines(revisions))
