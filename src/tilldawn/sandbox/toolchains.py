"""Finds the toolchains that a PATH leads to, so that they can be shown without the rest of a home folder."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tilldawn.sandbox.policy import SYSTEM_FOLDERS

_IN_HOME = (".rustup/toolchains", ".rustup/settings.toml", ".local/share/uv/python", ".local/share/uv/tools")
_MIXED = (".local", ".cargo", ".config", ".local/share")
"""These hold credentials beside programs."""
_CREDENTIAL_FILES = ("etc/npmrc", ".npmrc", "pip.conf", ".condarc", ".env", ".netrc")
_VENV_BASE = re.compile(r"^home *= *(.+)$", re.MULTILINE)


def visible(path: str, programs: Iterable[Path], home: Path) -> list[Path]:
    """The outermost folders and files to show for this PATH and these further programs."""
    entries = [Path(os.path.normpath(entry)) for entry in path.split(os.pathsep) if os.path.isabs(entry)]
    found = {home / name for name in _IN_HOME}
    programs = list(programs)
    for entry in entries:
        if os.path.isdir(entry) and not _is_system(entry.resolve(), home):
            found |= {*_installation(entry, home), *_installation(entry.resolve(), home)}
            with suppress(OSError):
                programs += [Path(each) for each in os.scandir(entry) if each.is_symlink()]
    for program in programs:
        for file in _link_chain(program):
            found.update(_needed_by(file, home))
    too_wide = {home, *home.parents, Path("/tmp"), *(home / name for name in _MIXED)}
    kept = {each for each in found - too_wide if os.path.exists(each) and not _is_system(each, home)}
    return sorted(each for each in kept if kept.isdisjoint(each.parents))


def credential_files(toolchains: Iterable[Path]) -> list[Path]:
    return [file for each in toolchains for name in _CREDENTIAL_FILES if os.path.isfile(file := each / name)]


def _is_system(path: Path, home: Path) -> bool:
    return any(map(path.is_relative_to, SYSTEM_FOLDERS)) and (
        home == Path("/") or not path.is_relative_to(home)
    )


def _installation(folder: Path, home: Path) -> Iterator[Path]:
    """A folder of programs, and the prefix that holds their libraries."""
    yield folder
    prefix = folder.parent
    if folder.name not in ("bin", "shims"):
        return
    has = {
        name for name in ("lib", "libexec", "pyvenv.cfg", "installs", ".git") if os.path.exists(prefix / name)
    }
    # A checkout with `bin` and `lib` is someone's project. Those of pyenv and rbenv have `libexec`.
    if "libexec" in has or (has and ".git" not in has):
        yield prefix
    with suppress(OSError):
        if base := _VENV_BASE.search((prefix / "pyvenv.cfg").read_text(errors="replace")):
            yield from (Path(base[1]), Path(base[1]).parent) if base[1].endswith("/bin") else ()


def _needed_by(file: Path, home: Path) -> Iterator[Path]:
    if "node_modules" in file.parts:
        yield Path(*file.parts[: file.parts.index("node_modules") + 1])
    elif file.parent.name == "bin":
        yield from _installation(file.parent, home)
    elif os.path.isfile(file) and os.access(file, os.X_OK):
        yield file


def _link_chain(file: Path) -> Iterator[Path]:
    for _ in range(10):
        yield file
        if not file.is_symlink():
            break
        file = Path(os.path.normpath(file.parent / os.readlink(file)))
    yield Path(os.path.realpath(file))
