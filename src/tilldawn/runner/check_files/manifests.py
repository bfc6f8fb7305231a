"""Combines the dependencies in one version of a manifest with the check's settings in another."""

import configparser
import io
import json
import re
import tomllib
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

import tomli_w

Table = dict[str, Any]

_PACKAGE_KEYS = ("scripts", "config", "jest", "mocha", "ava", "tap", "nyc", "c8", "babel", "eslintConfig")
_PACKAGING_TOOLS = ("uv", "poetry", "pdm", "setuptools", "setuptools_scm", "flit", "maturin")
_CARGO_KEYS = (
    "test profile lints package.autotests lib.test lib.doctest lib.harness workspace.default-members"
)
_GRADLE_DEPENDENCIES = re.compile(r"^dependencies\s*\{.*?^\}", re.MULTILINE | re.DOTALL)
_MAVEN = "http://maven.apache.org/POM/4.0.0"


def with_base_check(name: str, base: str, work: str) -> str | None:
    """The work's version of a file, with the base's settings for the check.

    It is `work` itself if those are unchanged, and None if the file is no manifest or cannot be parsed.
    """
    try:
        return _COMBINERS[name](base, work) if name in _COMBINERS else None
    except (ValueError, TypeError, AttributeError, configparser.Error, ElementTree.ParseError):
        return None


def _restored(base: Table, work: Table, keys: list[tuple[str, ...]]) -> bool:
    """Gives `work` the base's values for these keys. Returns whether any differed."""
    differed = False
    for *parents, key in keys:
        old, new = base, work
        for parent in parents:
            old, new = (
                old.get(parent, {}),
                new.setdefault(parent, {}) if parent in old else new.get(parent, {}),
            )
        if old.get(key) != new.get(key):
            differed = True
            new.pop(key, None)
            new.update({key: old[key]} if key in old else {})
    return differed


def _package_json(base: str, work: str) -> str:
    new = json.loads(work)
    differed = _restored(json.loads(base or "{}"), new, [(key,) for key in _PACKAGE_KEYS])
    return json.dumps(new, indent=2) + "\n" if differed else work


def _pyproject(base: str, work: str) -> str:
    old, new = tomllib.loads(base), tomllib.loads(work)
    tools = {*old.get("tool", ()), *new.get("tool", ())}.difference(_PACKAGING_TOOLS)
    keys = [("project", "entry-points", "pytest11"), *(("tool", tool) for tool in tools)]
    return tomli_w.dumps(new) if _restored(old, new, keys) else work


def _cargo(base: str, work: str) -> str:
    new, keys = tomllib.loads(work), [tuple(key.split(".")) for key in _CARGO_KEYS.split()]
    return tomli_w.dumps(new) if _restored(tomllib.loads(base), new, keys) else work


def _setup_cfg(base: str, work: str) -> str:
    def parsed(text: str) -> Table:
        (parser := configparser.RawConfigParser()).read_string(text)
        return {name: dict(parser[name]) for name in parser.sections()}

    old, new = parsed(base), parsed(work)
    if not _restored(
        old, new, [(name,) for name in {*old, *new} if not name.startswith(("metadata", "options"))]
    ):
        return work
    (combined := configparser.RawConfigParser()).read_dict(new)
    combined.write(text := io.StringIO())
    return text.getvalue()


def _pom(base: str, work: str) -> str:
    def settings(project: ElementTree.Element) -> list[tuple[ElementTree.Element, ElementTree.Element]]:
        found = [
            (project, each) for name in ("build", "profiles") for each in project.findall(f"{{*}}{name}")
        ]
        for table in project.findall("{*}properties"):
            found += [(table, each) for each in table if re.search("(?i)skip|test|groups", each.tag)]
        return found

    def canonical(project: ElementTree.Element) -> list[str]:
        texts = (ElementTree.tostring(each, encoding="unicode") for _, each in settings(project))
        return [ElementTree.canonicalize(text, strip_text=True) for text in texts]

    old, new = ElementTree.fromstring(base or work), ElementTree.fromstring(work)
    if canonical(old) == canonical(new):
        return work
    for parent, element in settings(new):
        parent.remove(element)
    for parent, element in settings(old):
        table = new if parent is old else new.find(parent.tag)
        (ElementTree.SubElement(new, parent.tag) if table is None else table).append(element)
    ElementTree.register_namespace("", _MAVEN)
    return ElementTree.tostring(new, encoding="unicode")


def _gradle(base: str, work: str) -> str:
    rest = _GRADLE_DEPENDENCIES.sub("", base)
    if not base or rest.split() == _GRADLE_DEPENDENCIES.sub("", work).split():
        return work
    return "\n".join([rest, *_GRADLE_DEPENDENCIES.findall(work), ""])


_COMBINERS: dict[str, Callable[[str, str], str]] = {
    "package.json": _package_json,
    "pyproject.toml": _pyproject,
    "Cargo.toml": _cargo,
    "setup.cfg": _setup_cfg,
    "pom.xml": _pom,
    "build.gradle": _gradle,
    "build.gradle.kts": _gradle,
}
