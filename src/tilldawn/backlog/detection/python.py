"""Detects projects that use uv, Poetry or pip."""

import re
from typing import Any

from tilldawn.backlog.detection.files import ProjectFiles, Proposal
from tilldawn.config.toml import parse_toml

_FOR_TESTS = ("dev", "test", "tests", "testing")
"""The usual names of the extras, groups and requirements files that tests need."""
_REQUIREMENTS = [
    "requirements.txt",
    "requirements/base.txt",
    *(
        pattern.format(name)
        for name in _FOR_TESTS
        for pattern in (
            "requirements-{}.txt",
            "requirements_{}.txt",
            "{}-requirements.txt",
            "requirements/{}.txt",
        )
    ),
    "tests/requirements.txt",
]
_PYTEST = re.compile(r"""(?:^|["'=])[ \t]*pytest(?![\w.])""", re.MULTILINE)
"""As a dependency, or the start of a plugin's name, since a plugin brings it along."""


async def detect(files: ProjectFiles) -> Proposal | None:
    text = await files.text("pyproject.toml")
    project = parse_toml(text.encode(), "The committed pyproject.toml", "bad_manifest")
    tools, requirements = _table(project, "tool"), [name for name in _REQUIREMENTS if name in files]
    is_package = "setup.py" in files or bool({"project", "build-system"} & project.keys())
    if not (is_package or requirements or "uv.lock" in files or "poetry" in tools):
        return None
    extras = [name for name in _FOR_TESTS if name in _table(project, "project", "optional-dependencies")]
    groups = [name for name in _FOR_TESTS if name in _table(project, "dependency-groups")]
    declared = [text, *[await files.text(name) for name in (*requirements, "setup.py", "setup.cfg")]]
    has_pytest = any(map(_PYTEST.search, declared))
    tests = _test_command(files, has_pytest)
    # pytest also runs unittest's tests, and finds them in more layouts.
    lacks_pytest = tests is not None and "pytest" in tests and not has_pytest

    if "uv.lock" in files or ("uv" in tools and "poetry.lock" not in files and "project" in project):
        flags = ["--locked"] * ("uv.lock" in files) + ["--all-packages"] * (
            "workspace" in _table(tools, "uv")
        )
        flags += [f"--extra {name}" for name in extras] + [
            f"--group {name}" for name in groups if name != "dev"
        ]
        setup = " ".join(["uv sync", *flags]) + " && uv pip install pytest" * lacks_pytest
        return Proposal("uv", setup, tests and f"uv run --no-sync {tests}")

    if "poetry.lock" in files or "poetry" in tools:
        extras += [name for name in _FOR_TESTS if name in _table(tools, "poetry", "extras")]
        optional = [name for name in _FOR_TESTS if _table(tools, "poetry", "group", name).get("optional")]
        flags = [f"--extras {name}" for name in extras] + [f"--with {name}" for name in optional]
        setup = " ".join(["poetry install --no-interaction", *flags])
        setup += " && poetry run python -m pip install pytest" * lacks_pytest
        return Proposal("Poetry", setup, tests and f"poetry run {tests}")

    # A setup.py or setup.cfg is not parsed, and pip only warns of an extra that does not exist.
    if any("extras_require" in each for each in declared):
        extras += [name for name in _FOR_TESTS if any(_names_extra(each, name) for each in declared[-2:])]
    wanted = [f"-r {name}" for name in requirements]
    wanted += [f"-e '.[{','.join(extras)}]'" if extras else "-e ."] * is_package
    wanted += [f"--group {name}" for name in groups] + ["pytest"] * lacks_pytest
    steps = ["python3 -m venv .venv", *[".venv/bin/pip install 'pip>=25.1'"] * bool(groups)]
    setup = " && ".join([*steps, f".venv/bin/pip install {' '.join(wanted)}"])
    return Proposal("pip", setup, tests and f".venv/bin/{tests}")


def _test_command(files: ProjectFiles, has_pytest: bool) -> str | None:
    if "manage.py" in files and not has_pytest:
        return "python manage.py test"
    has_tests = files.matching("test_*.py", "*/test_*.py", "*_test.py", "conftest.py", "*/conftest.py")
    # As a module, so that the project's own folder is importable.
    return "python -m pytest -q" if has_tests else None


def _names_extra(text: str, name: str) -> bool:
    return bool(re.search(rf"""["']{name}["']\s*:|^{name}\s*=""", text, re.MULTILINE))


def _table(table: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        table = inner if isinstance(inner := table.get(key), dict) else {}
    return table
