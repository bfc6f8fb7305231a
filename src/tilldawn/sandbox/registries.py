"""The registries that package managers are set to use, and copies of those settings without logins."""

import configparser
import io
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w

from tilldawn.core.hosts import Host

_VARIABLES = re.compile(
    r"(PIP|UV)_(EXTRA_)?INDEX_URL|UV_(DEFAULT_)?INDEX|PIP_TRUSTED_HOST|(?i:npm_config_registry)"
    r"|YARN_(NPM_)?REGISTRY(_SERVER)?|GO(PROXY|SUMDB|NOSUMDB|PRIVATE)|CARGO_REGISTRIES_\w+_INDEX"
)
_KEYS = re.compile(
    r"((extra-)?index-)?url|(@[\w.-]+:)?registry|index|replace-with|trusted-host|name|default|explicit"
    r"|protocol|native-tls|cafile|cert"
)
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_URL = re.compile(r"https?://([^/\s\"',|]+)")
_AFTER_HOST = re.compile(r"(https?://[^/?\s\"',|]+)([^\s\"',|]*)")
_LONG_WORD = re.compile(r"[A-Za-z0-9]{16,}")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]|[0-9]+")
MIN_SYLLABLES = 7
"""A token changes between cases and digits this often, and a name such as `ProductionPackages2` does not."""
REMOVED = "token-removed-by-tilldawn"


def without_login(text: str) -> str:
    return _LOGIN.sub("", text)


def _tokens_in(text: str) -> list[str]:
    """Some registries take their token in the URL's path or query."""
    words = (word for _, rest in _AFTER_HOST.findall(text) for word in _LONG_WORD.findall(rest))
    return [word for word in words if len(_SYLLABLE.findall(word)) >= MIN_SYLLABLES]


def _without_secrets(text: str) -> str:
    """The address stays, or a package manager would fetch private names from the public registry."""
    for token in _tokens_in(text := without_login(text)):
        text = text.replace(token, REMOVED)
    return text


def variables(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: _without_secrets(value) for name, value in environ.items() if _VARIABLES.fullmatch(name)}


def url_tokens(home: Path, environ: Mapping[str, str]) -> list[str]:
    """The tokens that `variables` and `settings_in` take out of the user's registry addresses."""
    values = [value for name, value in environ.items() if _VARIABLES.fullmatch(name)]
    return [token for text in (*values, *_read(home, environ).values()) for token in _tokens_in(text)]


def _npmrc(text: str) -> str:
    return "".join(
        f"{line}\n" for line in text.splitlines() if _KEYS.fullmatch(line.partition("=")[0].strip())
    )


def _ini(text: str) -> str:
    parser, copy = configparser.RawConfigParser(), io.StringIO()
    parser.read_string(text)
    for section in parser.values():
        for key in [key for key in section if not _KEYS.fullmatch(key.replace("_", "-"))]:
            parser.remove_option(section.name, key)
    parser.write(copy)
    return copy.getvalue()


def _toml(text: str) -> str:
    return tomli_w.dumps(_addresses(tomllib.loads(text)))


def _pyproject(text: str) -> str:
    tools = tomllib.loads(text).get("tool", {})
    return tomli_w.dumps(_addresses({name: tools.get(name, {}) for name in ("uv", "poetry", "pdm")}))


def _addresses(table: dict[str, Any]) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            kept |= {key: inner} if (inner := _addresses(value)) else {}
        elif isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
            kept[key] = [_addresses(each) for each in value]
        elif _KEYS.fullmatch(key):
            kept[key] = value
    return kept


_FILES: dict[str, Callable[[str], str]] = {
    ".npmrc": _npmrc,
    ".config/pnpm/rc": _npmrc,
    ".config/pip/pip.conf": _ini,
    ".pip/pip.conf": _ini,
    ".config/uv/uv.toml": _toml,
    ".cargo/config.toml": _toml,
    "uv.toml": _toml,
    "pyproject.toml": _pyproject,
}


_MOVED_BY = {
    "XDG_CONFIG_HOME": ".config",
    "CARGO_HOME": ".cargo",
    "NPM_CONFIG_USERCONFIG": ".npmrc",
    "PIP_CONFIG_FILE": ".config/pip/pip.conf",
    "UV_CONFIG_FILE": ".config/uv/uv.toml",
}
"""The variables that put a part of the home folder elsewhere. The last that applies decides."""


def settings_in(folder: Path, environ: Mapping[str, str] | None = None) -> dict[str, str]:
    """The files of a project, or of a home folder with its user's `environ`, reduced to their registries."""
    return {name: _without_secrets(text) for name, text in _read(folder, environ).items()}


def _read(folder: Path, environ: Mapping[str, str] | None) -> dict[str, str]:
    found = {}
    for name, reduce in _FILES.items():
        file = folder / name
        for variable, part in _MOVED_BY.items():
            if environ and environ.get(variable, "").startswith("/") and Path(name).is_relative_to(part):
                file = environ[variable] / Path(name).relative_to(part)
        # A file that its own tool could not read names no registry.
        with suppress(OSError, ValueError, configparser.Error):
            found[name] = reduce(file.read_text(encoding="utf-8-sig"))
    return found


def hosts_in(texts: Iterable[str]) -> set[str]:
    found = set()
    for authority in (authority for text in texts for authority in _URL.findall(text)):
        with suppress(ValueError):
            found.add(Host.parse(authority).short)
    return found
