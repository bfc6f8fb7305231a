"""Finds the toolchains that an environment leads to, so that they can be shown without all that is near."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from tilldawn.sandbox.policy import SYSTEM_FOLDERS

_FOLDERS = (
    *("PYENV_ROOT", "RBENV_ROOT", "NVM_DIR", "NVM_BIN", "ASDF_DIR", "ASDF_DATA_DIR", "VOLTA_HOME"),
    *("CONDA_PREFIX", "GOROOT", "JAVA_HOME", "DOTNET_ROOT", "UV_PYTHON_INSTALL_DIR", "CUDA_HOME"),
    *("SDKROOT", "DEVELOPER_DIR", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH"),
)
_PROGRAMS = ("CC", "CXX", "UV_PYTHON")
VARIABLES = ("PATH", "RUSTUP_HOME", *_FOLDERS, *_PROGRAMS)
"""Sandboxed code gets these, so it must also see what they name."""
_MIXED = (".local", ".cargo", ".config", ".local/share")
"""These hold credentials beside programs."""
_CREDENTIAL_FILES = ("etc/npmrc", ".npmrc", "pip.conf", ".condarc", ".env", ".netrc")
_NODES = ("versions/node", "installs/nodejs", "tools/image/node")
"""Where nvm, asdf and Volta keep their versions of Node, each with its own settings."""
_VENV_BASE = re.compile(r"^home *= *(.+)$", re.MULTILINE)


def found_through_home(environ: Mapping[str, str], home: Path) -> dict[str, str]:
    """Variables for the toolchains that programs would look for in the home folder, which is another."""
    usual = {
        "RUSTUP_HOME": home / ".rustup",
        "UV_PYTHON_INSTALL_DIR": _data_home(environ, home) / "uv/python",
        "ASDF_DATA_DIR": home / ".asdf",
        "VOLTA_HOME": home / ".volta",
    }
    return {name: str(folder) for name, folder in usual.items() if os.path.isdir(folder)}


def visible(environ: Mapping[str, str], programs: Iterable[Path], home: Path) -> list[Path]:
    """The outermost folders and files to show for this environment and these further programs."""
    environ = {"PATH": os.defpath, **found_through_home(environ, home), **environ}
    entries = _paths(environ, "PATH")
    found = {*_paths(environ, *_FOLDERS), _data_home(environ, home) / "uv/tools"}
    for rustup in _paths(environ, "RUSTUP_HOME"):
        # It would try to make the last, and fail, if it did not see it.
        found |= {rustup / name for name in ("toolchains", "settings.toml", "update-hashes")}
    programs = [*programs, *_paths(environ, *_PROGRAMS)]
    for entry in entries:
        if os.path.isdir(entry) and not _is_system(entry.resolve(), home):
            found |= {*_installation(entry, home), *_installation(entry.resolve(), home)}
            with suppress(OSError):
                programs += [Path(each) for each in os.scandir(entry) if each.is_symlink()]
    for program in programs:
        for file in _link_chain(program):
            found.update(_needed_by(file, home))
    mixed = [*(home / name for name in _MIXED), *_paths(environ, "CARGO_HOME", "XDG_DATA_HOME")]
    too_wide = {os.path.realpath(each) for each in (home, *home.parents, Path("/tmp"), *mixed)}
    kept = {
        each
        for each in found
        if os.path.exists(each) and not _is_system(each, home) and os.path.realpath(each) not in too_wide
    }
    return sorted(each for each in kept if kept.isdisjoint(each.parents))


def credential_files(toolchains: Iterable[Path], environ: Mapping[str, str]) -> list[Path]:
    """Also cargo's, whose folder is often a system folder, such as /usr/local/cargo."""
    cargos = _paths(environ, "CARGO_HOME")
    files = [f"{each}/{name}" for each in cargos for name in ("credentials", "credentials.toml")]
    for each in toolchains:
        files += [f"{each}/{name}" for name in _CREDENTIAL_FILES]
        for nodes in filter(os.path.isdir, (f"{each}/{name}" for name in _NODES)):
            files += map(str, Path(nodes).glob("*/etc/npmrc"))
    return [Path(file) for file in files if os.path.isfile(file)]


def _paths(environ: Mapping[str, str], *names: str) -> list[Path]:
    entries = (entry for name in names for entry in environ.get(name, "").split(os.pathsep))
    return [Path(os.path.normpath(entry)) for entry in entries if os.path.isabs(entry)]


def _data_home(environ: Mapping[str, str], home: Path) -> Path:
    return next(iter(_paths(environ, "XDG_DATA_HOME")), home / ".local/share")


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
