"""The files of a program that is sandboxed whole.

They lie in a folder that only this program's sandbox shows, and the card's home folder has links to them.
Before and after each start, all but its sessions is removed, so no setting or hook that an agent wrote lasts.
Call these only while no command of the card is live, since that could swap a folder for a link.
"""

import json
import os
import re
import shutil
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path, PurePath

from tilldawn.agents.acp.programs import AcpProgram
from tilldawn.agents.acp.user_files import UserFiles, read_settings
from tilldawn.agents.adapter import Json
from tilldawn.core.home import write_atomically

_RENEWED = re.compile(r"(access|refresh|id)(_?token)?|expir\w+", re.IGNORECASE)
MAX_LOGIN = 1 << 16


class ProgramHome:
    """One program's files on one card."""

    def __init__(
        self, program: AcpProgram, user: UserFiles, folder: Path, card_home: Path, memo: Path
    ) -> None:
        """`memo` is a file that the sandbox cannot see."""
        self._program, self._user = program, user
        self._folder, self._card_home, self._memo = folder, card_home, memo
        loose = [name for name in user.logins if not any(map(PurePath(name).is_relative_to, program.folders))]
        self._linked = [*program.folders, *loose]

    def path(self, name: str) -> Path:
        """Where a path of the program's home folder really is."""
        linked = next(each for each in self._linked if PurePath(name).is_relative_to(each))
        return self._folder / linked.replace("/", "-") / PurePath(name).relative_to(linked)

    def furnish(self, more_settings: Json) -> None:
        self.clear()
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in self._program.folders:
            self.path(name).mkdir(exist_ok=True)
        for name in self._linked:
            _plain_parents(self._card_home, name).symlink_to(self.path(name))
        for name in (*self._user.logins, *self._program.instructions):
            if self._user.path(name).is_file():
                shutil.copy(self._user.path(name), self.path(name))
        for number, (name, settings) in enumerate(self._user.settings.items()):
            if settings := settings | ({**self._program.overrides, **more_settings} if number == 0 else {}):
                write_atomically(self.path(name), json.dumps(settings).encode())
        for name in self._program.read_only:
            (self.path(name) / ".gitignore").touch()  # or the program would try to make it
        given = {name: read_settings(self.path(name)) for name in self._user.logins}
        write_atomically(self._memo, json.dumps(given).encode())

    def clear(self) -> None:
        """Also hands back a login that the program has renewed, since the old one may no longer work."""
        for name, given in read_settings(self._memo).items():
            if name in self._user.logins:
                self._hand_back(name, given)
        self._memo.unlink(missing_ok=True)
        for name in self._linked:
            _remove(_plain_parents(self._card_home, name))
        sessions = [self.path(f"{self._program.folders[0]}/{name}") for name in self._program.sessions]
        if self._folder.is_dir():
            _prune(self._folder, [path.relative_to(self._folder).parts for path in sessions])

    def _hand_back(self, name: str, given: Json) -> None:
        copy, real = self.path(name), self._user.path(name)
        with suppress(OSError):
            if copy.resolve() == copy and copy.is_file() and copy.stat().st_size <= MAX_LOGIN:
                renewed = read_settings(copy)
                if renewed != given == read_settings(real) and _only_tokens_differ(given, renewed):
                    write_atomically(real.resolve(), json.dumps(renewed, indent=2).encode())


def _only_tokens_differ(old: object, new: object, key: str = "") -> bool:
    """A login file can also name a URL or a command, which the user's own sessions would then use."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(
            _only_tokens_differ(old.get(name), new.get(name), name) for name in old.keys() | new.keys()
        )
    is_token = bool(_RENEWED.fullmatch(key)) and type(old) is type(new) and isinstance(new, str | int | float)
    return old == new or (is_token and bool(re.fullmatch(r"[\w.~+/=-]+", str(new))))


def _plain_parents(home: Path, name: str) -> Path:
    """Makes sure that the way to `name` leads through no link."""
    for parent in reversed(PurePath(name).parents):
        if (home / parent).is_symlink() or not (home / parent).is_dir():
            _remove(home / parent)
            (home / parent).mkdir(parents=True)
        (home / parent).chmod(0o700)
    return home / name


def _prune(folder: Path, kept: list[tuple[str, ...]]) -> None:
    """Removes all that matches none of the patterns, each of which is given as its parts."""
    folder.chmod(0o700)
    for path in list(folder.iterdir()):
        rests = [pattern[1:] for pattern in kept if fnmatch(path.name, pattern[0])]
        if path.is_symlink() or not (rests and (path.is_dir() or () in rests)):
            _remove(path)
        elif () not in rests:
            _prune(path, rests)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        _prune(path, [])
        path.rmdir()
    elif os.path.lexists(path):
        path.unlink()
