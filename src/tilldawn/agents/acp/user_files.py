"""What a program that is sandboxed whole gets of the user's own: its login, its model, and their hosts."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath
from urllib.parse import urlsplit

from tilldawn.agents.acp.programs import PROVIDERS, AcpProgram
from tilldawn.agents.adapter import Json
from tilldawn.core.hosts import Host

_COMMENT_OR_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/|,(?=\s*[}\]])', re.DOTALL)
_NAMED_VARIABLE = re.compile(r'(?:\$\{?|\{env:|"envKey": ?")(\w+)')
_NAMED_KEY = re.compile(
    r'(?:"envKey": ?"|(?:key|token|authorization)": ?"[^"]*?(?:\$\{?|\{env:))(\w+)', re.IGNORECASE
)
_URL = re.compile(r"https?://[^\s\"'\\]+")


def read_settings(path: Path) -> Json:
    """JSON that may have comments. The program itself reports a file that it cannot read."""
    with suppress(OSError, ValueError):
        text = path.read_text(encoding="utf-8-sig")
        for _ in range(2):  # a comment can hide that a comma is the last
            text = _COMMENT_OR_LAST_COMMA.sub(lambda found: found[1] or "", text)
        if isinstance(found := json.loads(text), dict):
            return found
    return {}


def _only(settings: Json, keys: Sequence[str]) -> Json:
    kept: Json = {}
    for outer, _, inner in (key.partition(".") for key in keys):
        if not inner and outer in settings:
            kept[outer] = settings[outer]
        elif isinstance(group := settings.get(outer), dict) and inner in group:
            kept.setdefault(outer, {})[inner] = group[inner]
    return kept


class UserFiles:
    """The user's files and variables for one program."""

    def __init__(self, program: AcpProgram, env: Mapping[str, str], logins: Sequence[str] = ()) -> None:
        """`logins` are more files, from the agent's settings."""
        self._program, self._env = program, env
        self.logins = [*program.logins, *(name.removeprefix("~/") for name in logins)]

    def path(self, name: str) -> Path:
        for folder, variable in self._program.moved_by.items():
            if self._env.get(variable) and PurePath(name).is_relative_to(folder):
                return Path(self._env[variable]) / PurePath(name).relative_to(folder)
        return Path(self._env.get("HOME", "/")) / name

    @cached_property
    def settings(self) -> dict[str, Json]:
        return {
            name: _only(read_settings(self.path(name)), keys) for name, keys in self._program.settings.items()
        }

    def variables(self, model: str | None) -> dict[str, str]:
        """Its own, those that its settings name, and those of providers for which it has no other key."""
        own = [self._program.variables, *map(re.escape, _NAMED_VARIABLE.findall(self._choices))]
        for name in self._providers(model):
            has_key = name in self._logged_in_to or re.search('"(api|env)Key"', self._choices)
            own.append(f"({PROVIDERS[name][0]})_(BASE_URL|MODEL{'' if has_key else '|API_KEY'})")
        return {name: value for name, value in self._env.items() if re.fullmatch("|".join(own), name)}

    def named_keys(self) -> list[str]:
        """Such a variable can also be set in its settings, or in its `.env` file."""
        found = []
        for name in _NAMED_KEY.findall(self._choices):
            setting = rf"""(?m)(?:^\s*(?:export )?{name}\s*=\s*["']?|"{name}": ")([^\s"']+)"""
            found += [self._env.get(name, ""), *re.findall(setting, f"{self._choices}\n{self._env_files}")]
        return list(filter(None, found))

    def lacks_key_for(self, model: str | None) -> bool:
        """Qwen Code's settings can list models, each with its own key."""
        return bool(model) and '"envKey"' in self._choices and json.dumps(model) not in self._choices

    def hosts(self, model: str | None, given: Mapping[str, str]) -> list[str]:
        """`given` are the variables in the agent's settings."""
        texts = [self._choices, self._env_files, *self.variables(model).values(), *given.values()]
        of_providers = [host for name in self._providers(model) for host in PROVIDERS[name][1:]]
        return [*self._program.hosts, *of_providers, *_hosts_in("\n".join(texts))]

    @cached_property
    def _choices(self) -> str:
        """All settings that it gets, as text. Some programs take settings from a variable too."""
        own = [value for name, value in self._env.items() if re.fullmatch(self._program.variables, name)]
        chosen = [json.dumps(each) for each in self.settings.values() if each]
        return "\n".join([*chosen, *(value for value in own if value.lstrip().startswith("{"))])

    @cached_property
    def _env_files(self) -> str:
        files = (self.path(name) for name in self.logins if name.endswith(".env"))
        return "\n".join(file.read_text(errors="replace") for file in files if file.is_file())

    @cached_property
    def _logged_in_to(self) -> list[str]:
        return [key for name in self.logins for key in read_settings(self.path(name))]

    def _providers(self, model: str | None) -> list[str]:
        if not self._program.has_providers:
            return []
        if not (self._choices or self._env_files or self._logged_in_to or "/" in (model or "")):
            # With nothing chosen it takes any provider with a key. It gets one: the most fully set up.
            found = {
                name: [each for each in self._env if re.match(f"({start})_", each)]
                for name, (start, *_) in PROVIDERS.items()
            }
            with_key = [name for name, own in found.items() if any(each.endswith("_API_KEY") for each in own)]
            return sorted(with_key, key=lambda name: -len(found[name]))[:1]
        text = self._choices + json.dumps([model, *self._logged_in_to])
        return [name for name in PROVIDERS if re.search(f'"{name}["/]', text)]


def _hosts_in(text: str) -> Iterator[str]:
    for found in _URL.findall(text):
        with suppress(ValueError):
            url = urlsplit(found)
            host = Host.parse(url.netloc.rpartition("@")[2])
            yield Host(host.name, host.port or (443 if url.scheme == "https" else 80)).short
