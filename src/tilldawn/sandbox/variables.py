"""The environment variables that sandboxed code gets."""

import re
from collections.abc import Mapping
from pathlib import Path

from tilldawn.sandbox import toolchains
from tilldawn.sandbox.registries import without_login

_GENERAL = r"LANG|LANGUAGE|LC_\w+|TZ|TERM|USER|LOGNAME|CI|NO_COLOR|TILLDAWN_(HOME|CARD|RUN)"
_TOOLCHAINS = "|".join(
    (*toolchains.VARIABLES, r"(PYENV|RBENV)_VERSION|RUSTUP_TOOLCHAIN|(C|CXX|LD)FLAGS|CUDA_VISIBLE_DEVICES")
)
_CERTIFICATES = re.compile(r"SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|PIP_CERT")
_ALLOWED = re.compile(f"{_GENERAL}|{_TOOLCHAINS}|{_CERTIFICATES.pattern}")
_PROXY = re.compile(r"(https?|all|no)_proxy", re.IGNORECASE)


def allowed(environ: Mapping[str, str], real_home: Path, home: Path, temp: Path) -> dict[str, str]:
    """Only variables that are known to hold no secret, with a private home and temporary folder."""
    found = toolchains.found_through_home(environ, real_home)
    passed = {name: without_login(value) for name, value in environ.items() if _ALLOWED.fullmatch(name)}
    private = {"HOME": str(home), "TMPDIR": str(temp), "XDG_CACHE_HOME": str(home / ".cache")}
    return found | passed | private | {"GIT_EDITOR": "true", "TILLDAWN_SANDBOX": "1"}


def certificates(environ: Mapping[str, str]) -> list[Path]:
    return [
        Path(value) for name, value in environ.items() if _CERTIFICATES.fullmatch(name) and value[:1] == "/"
    ]


def proxies(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if _PROXY.fullmatch(name)}
