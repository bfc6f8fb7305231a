"""What a run's environment holds, and which values in it are secret."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

MIN_SECRET = 8
MAX_SECRET_FILE = 1 << 16
_SETTING = re.compile(r"""^\s*(export )?["']?(?P<name>[\w.-]+)["']?\s*(=|: )""")
_NOT_SECRET = re.compile(r"[A-Za-z]{,15}|[\d.:]+|#.*|\w+://(localhost|127\.0\.0\.1)(:\d+)?/?")
_QUOTED = re.compile(r"""(["'])(.*?)\1[,;]?(\s+#.*)?""")
_TOKEN_IN_JSON = re.compile(r'(?:(?:token|key|access|refresh)" *: *"|"(?=gh[opu]_))([^"]{20,})"', re.I)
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
    found += [token for value in environ.values() for token in _TOKEN_IN_JSON.findall(value)]
    return found + [password for value in environ.values() for password in _URL_PASSWORD.findall(value)]


def _settings_in(path: Path) -> Iterator[tuple[str, str]]:
    """The names and values in a small text file such as `.env`. A line of any other form has no name."""
    if path.is_file() and path.stat().st_size <= MAX_SECRET_FILE:
        for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines():
            setting = _SETTING.match(line)
            value = line[setting.end() if setting else 0 :].strip()
            quoted = _QUOTED.fullmatch(value)
            value = quoted[2] if quoted else value.partition(" #")[0]
            yield setting["name"] if setting else "", value.strip(" \t,;\"'")


def named_secrets(path: Path) -> list[str]:
    """The values in a file whose names say that they are secret, and the passwords in its URLs."""
    return [secret for name, value in _settings_in(path) for secret in secrets_in({name: value})]


def secrets_in_file(path: Path) -> list[str]:
    """All values in a file, apart from common ones such as `production`."""
    values = (value for _, value in _settings_in(path))
    return named_secrets(path) + [
        each for each in values if each.isprintable() and not _NOT_SECRET.fullmatch(each)
    ]


def login_tokens(files: Iterable[Path]) -> list[str]:
    """The tokens in agent programs' login files."""
    found: list[str] = []
    for file in filter(Path.is_file, files):
        in_json = _TOKEN_IN_JSON.findall(file.read_text(errors="replace"))
        found += named_secrets(file) if file.name == ".env" else in_json
    return found


def looks_random(value: str) -> bool:
    return bool(re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=-]{20,}", value))


def spellings(secrets: Iterable[str]) -> list[str]:
    """Each secret as a log could show it: line by line, and inside a JSON string."""
    lines = {line.strip() for secret in secrets for line in secret.splitlines()}
    long = {line for line in lines if len(line) >= MIN_SECRET}
    return sorted(long | {json.dumps(line, ensure_ascii=False)[1:-1] for line in long})
