"""`tilldawn init` proposes a setup and a check that work, and writes them down."""

import os
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support import need
from tests.support.agents import PROGRAMS
from tests.support.namespaces import NetworkNamespace
from tilldawn.backlog.detection import propose
from tilldawn.git.process import Git
from tilldawn.git.repository import Repository

FILE = "tilldawn.toml"
PROJECT = '[project]\nname = "shop"\nversion = "1"\n'
TEST = {"tests/test_shop.py": ""}
PYTEST = "python -m pytest -q"
VENV = "python3 -m venv .venv && .venv/bin/pip install"
NODE = {"package.json": '{"scripts": {"test": "node -e 1"}}'}
PROPOSALS = {
    "uv": (
        TEST | {"uv.lock": "", "pyproject.toml": f'{PROJECT}[dependency-groups]\ntest = ["pytest>=8"]'},
        "uv sync --locked --group test",
        f"uv run --no-sync {PYTEST}",
    ),
    "poetry": (
        TEST | {"pyproject.toml": '[tool.poetry.group.test]\noptional = true\ndependencies.x = "1"'},
        "poetry install --no-interaction --with test && poetry run python -m pip install pytest",
        f"poetry run {PYTEST}",
    ),
    "requirements": (
        TEST | {"requirements.txt": "six", "requirements-dev.txt": "pytest-cov==7"},
        f"{VENV} -r requirements.txt -r requirements-dev.txt",
        f".venv/bin/{PYTEST}",
    ),
    "package": (
        TEST | {"pyproject.toml": f'{PROJECT}optional-dependencies.dev = ["ruff"]'},
        f"{VENV} -e '.[dev]' pytest",
        f".venv/bin/{PYTEST}",
    ),
    "django": (
        {"requirements.txt": "django", "manage.py": ""},
        f"{VENV} -r requirements.txt",
        ".venv/bin/python manage.py test",
    ),
    "npm": (NODE | {"package-lock.json": "{}", "pyproject.toml": "[tool.ruff]"}, "npm ci", "npm test"),
    "no tests": (
        {"package.json": '{"scripts": {"test": "echo Error: no test specified", "build": "tsc"}}'},
        "npm install --no-package-lock",
        "npm run build",
    ),
    "pnpm": (NODE | {"pnpm-lock.yaml": ""}, "pnpm install --frozen-lockfile", "pnpm test"),
    "yarn": (NODE | {"yarn.lock": ""}, "yarn install --frozen-lockfile", "yarn test"),
    "yarn 4": (
        {"package.json": '{"packageManager": "yarn@4.1.0", "scripts": {"test": "vitest"}}', "yarn.lock": ""},
        "yarn install --immutable",
        "CI=true yarn test",
    ),
    "go": ({"go.mod": "", "Makefile": "test:"}, "go mod download", "go test ./..."),
    "make": ({"Makefile": "test := 1\ninstall:\ndeps:\nlint check: all"}, "make deps", "make check"),
    "subfolders": (
        {"the api/go.mod": "", "docs/requirements.txt": "", "web/Cargo.toml": "", "web/Cargo.lock": ""},
        "(cd './the api' && go mod download) && (cd ./web && cargo fetch --locked)",
        "(cd './the api' && go test ./...) && (cd ./web && cargo test --offline --workspace)",
    ),
}


@pytest.mark.anyio
@pytest.mark.parametrize("kind", PROPOSALS)
async def test_each_kind_of_project_gets_its_own_commands(repo, kind):
    files, *commands = PROPOSALS[kind]
    commit = repo.commit(files)
    repo.write({"Cargo.toml": "Cards do not see what is not committed."})

    found = await propose(await Repository.discover(Git(), repo.path), commit)
    assert [found.setup, found.check] == commands


@pytest.fixture
def offline(new_server):
    """A machine with no network, whose server is yet to be started."""
    need("bwrap")
    namespace = NetworkNamespace()
    yield new_server(prefix=namespace.prefix)
    namespace.close()


def test_the_proposed_commands_work_with_the_real_tools(offline, repo):
    (tools := offline.folder / "user/.local/bin").mkdir(parents=True)
    for name in ("uv", "pnpm", "npm", "node", "cargo", "rustc", "rustdoc"):
        path = f"{PROGRAMS}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        (tools / name).symlink_to(Path(need(name, path)).resolve())
    (offline.folder / "user/.rustup").symlink_to(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")
    offline.env["PATH"] = f"{tools}:{offline.env['PATH']}"
    repo.commit(
        {
            "npm/package.json": NODE["package.json"],
            "pnpm/package.json": NODE["package.json"],
            "pnpm/pnpm-workspace.yaml": "",
            "rust/Cargo.toml": '[package]\nname = "shop"\n',
            "rust/src/lib.rs": "#[test] fn works() {}",
            "uv/pyproject.toml": f"{PROJECT}[tool.uv]",
            "uv/manage.py": "",
        }
    )

    result = offline.json("init", cwd=repo)
    assert result["kind"] == "npm in npm, pnpm in pnpm, cargo in rust, uv in uv"
    assert [(each["name"], each["level"]) for each in result["findings"]] == [
        ("setup", "ok"),
        ("check", "ok"),
    ]
    assert tomllib.loads((repo.path / FILE).read_text()) == {key: result[key] for key in ("setup", "check")}
    assert not result["committed"] and repo.git("status", "--porcelain") == f"?? {FILE}"


def test_it_writes_only_what_passes_in_the_sandbox_and_keeps_the_rest_of_the_file(offline, repo):
    (secret := offline.folder / "user/planted").write_text("made up")
    assert "Give the commands with --setup" in offline.cli("init", cwd=repo, status=1).stderr
    before = '# Ours\nprotect = ["bench"]\ncheck = "old"\n'
    repo.commit({"Makefile": f"test:\n\tcat {secret}\n", FILE: before})
    offline.start()

    failed = offline.cli("init", "--force", "--commit", cwd=repo, status=1)
    assert f"--readable {secret}" in failed.stdout and "Nothing was written" in failed.stderr
    assert "Keeping" in offline.cli("init", "--no-try", cwd=repo).stdout
    assert (repo.path / FILE).read_text() == before

    repo.write({"staged": ""})
    repo.git("add", "staged")
    offline.cli("init", "--check", "test -s Makefile", "--commit", cwd=repo)
    assert repo.show("main", FILE) == before.replace("old", "test -s Makefile").strip()
    assert repo.git("status", "--porcelain") == "A  staged"
