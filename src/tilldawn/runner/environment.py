"""What a run's environment holds, and which values in it are secret."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

MIN_SECRET = 8
MAX_SECRET_FILE = 1 << 16
_SETTING = re.compile(r"""^\s*(export )?["']?(?P<name>[\w.-]+)["']?\s*(=|: )""")
_NOT_SECRET = re.compile(r"[A-Za-z]{,15}|[\d.:]+|#.*|\w+://(localhost|127\.0\.0\.1)(:\d+)?/?")
_SECRET_NAME = re.compile(r"SECRET|PASSWORD|(KEY|TOKEN|PASSWD|_PASS|_PAT|CREDENTIALS?)$", re.I)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
# Git's variables would turn a run's git commands on the checkout that the server was started from.
_OWN = re.compile(r"TILLDAWN_(?!HOME$).*|GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX)|OLDPWD|PWD")


def without_credentials(environ: Mapping[str, str], credentials: Iterable[str]) -> dict[str, str]:
    """Drops tilldawn's own variables, and any other that holds one of its credentials."""
    known = set(credentials)
    long = [credential for credential in known if len(credential) >= MIN_SECRET]

    def holds_one(name: str, value: str) -> bool:
        passwords = {*_URL_PASSWORD.findall(value), *([value] if _SECRET_NAME.search(name) else [])}
        return bool(passwords & known) or any(credential in value for credential in long)

    return {k: v for k, v in environ.items() if not _OWN.fullmatch(k) and not holds_one(k, v)}


def secrets_in(environ: Mapping[str, str]) -> list[str]:
    found = [value for name, value in environ.items() if _SECRET_NAME.search(name)]
    return found + [password for value in environ.values() for password in _URL_PASSWORD.findall(value)]


def secrets_in_file(path: Path) -> list[str]:
    """The values in a small text file such as `.env`, apart from everyday ones such as `production`."""
    if not path.is_file() or path.stat().st_size > MAX_SECRET_FILE:
        return []
    found = []
    for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines():
        setting = _SETTING.match(line)
        name, value = (
            setting["name"] if setting else "",
            line[setting.end() if setting else 0 :].strip(" \t,;\"'"),
        )
        found += secrets_in({name: value})
        if value.isprintable() and not _NOT_SECRET.fullmatch(value):
            found.append(value)
    return found


def spellings(secrets: Iterable[str]) -> list[str]:
    """Each secret as a log could show it: line by line, and inside a JSON string."""
    lines = {line.strip() for secret in secrets for line in secret.splitlines()}
    long = {line for line in lines if len(line) >= MIN_SECRET}
    return sorted(long | {json.dumps(line, ensure_ascii=False)[1:-1] for line in long})


def sandbox_folders(temp: Path, cache: Path) -> dict[str, str]:
    """Points tools that would write to the home folder at the two folders that they may write to."""
    caches = {"npm_config_cache": "npm", "GOCACHE": "go", "GOMODCACHE": "go-mod", "CARGO_HOME": "cargo"}
    return {"TMPDIR": str(temp), "XDG_CACHE_HOME": str(cache)} | {
        k: str(cache / v) for k, v in caches.items()
    }
