"""The environment variables that sandboxed code gets."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from tilldawn.sandbox.registries import without_login

_GENERAL = r"PATH|LANG|LANGUAGE|LC_\w+|TZ|TERM|USER|LOGNAME|CI|NO_COLOR|TILLDAWN_(HOME|CARD|RUN)"
_TOOLCHAINS = (
    r"PYENV_(ROOT|VERSION)|RBENV_(ROOT|VERSION)|NVM_(DIR|BIN)|ASDF_(DATA_)?DIR|VOLTA_HOME|CONDA_PREFIX"
    r"|RUSTUP_(HOME|TOOLCHAIN)|GOROOT|JAVA_HOME|DOTNET_ROOT|UV_PYTHON(_INSTALL_DIR)?|CC|CXX|(C|CXX|LD)FLAGS"
    r"|LD_LIBRARY_PATH|PKG_CONFIG_PATH|CUDA_(HOME|VISIBLE_DEVICES)|SDKROOT|DEVELOPER_DIR"
)
_CERTIFICATES = re.compile(r"SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|PIP_CERT")
_ALLOWED = re.compile(f"{_GENERAL}|{_TOOLCHAINS}|{_CERTIFICATES.pattern}")
_PROXY = re.compile(r"(https?|all|no)_proxy", re.IGNORECASE)
_FOUND_THROUGH_HOME = {
    "RUSTUP_HOME": ".rustup",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
    "ASDF_DATA_DIR": ".asdf",
    "VOLTA_HOME": ".volta",
}


def allowed(environ: Mapping[str, str], real_home: Path, home: Path, temp: Path) -> dict[str, str]:
    """Only variables that are known to hold no secret, with a private home and temporary folder."""
    toolchains = {
        k: str(real_home / v) for k, v in _FOUND_THROUGH_HOME.items() if os.path.isdir(real_home / v)
    }
    passed = {name: without_login(value) for name, value in environ.items() if _ALLOWED.fullmatch(name)}
    private = {"HOME": str(home), "TMPDIR": str(temp), "XDG_CACHE_HOME": str(home / ".cache")}
    return toolchains | passed | private | {"GIT_EDITOR": "true", "TILLDAWN_SANDBOX": "1"}


def certificates(environ: Mapping[str, str]) -> list[Path]:
    return [
        Path(value) for name, value in environ.items() if _CERTIFICATES.fullmatch(name) and value[:1] == "/"
    ]


def proxies(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if _PROXY.fullmatch(name)}
