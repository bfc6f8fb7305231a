"""Which changed files define a check, and how a manifest's dependencies are told from its settings."""

import json
import tomllib

import pytest

from tilldawn.runner.check_files import manifests, names, setups
from tilldawn.runner.check_files.scripts import Scripts
from tilldawn.runner.workspace.manifests import is_manifest

TESTS = """tests/test_cart.py shop/tests/helpers.py conftest.py cart_test.py src/cart.test.tsx __tests__/a.js
    src/__snapshots__/a.snap cart_test.go pkg/testdata/in.txt tests/cart.rs src/test/java/CartTest.java
    spec/cart_spec.rb test/fixtures/users.yml features/pay.feature expected.txt test_calc.sh"""
CONFIGURATION = """Makefile pytest.ini tox.ini web/jest.config.js .mocharc.yml sitecustomize.py pytest.py
    unittest/__main__.py .cargo/config.toml pom.xml build.gradle.kts Rakefile tsconfig.build.json .npmrc
    .rspec plugin.dist-info/entry_points.txt"""
CODE = """shop/cart.py src/features/cart.js shop/testing/helpers.py contest.py latest.go src/lib.rs README.md
    src/main/java/Contest.java lib/cart.rb result.txt requirements.txt go.mod Gemfile package-lock.json
    src/expected_value.py"""


def test_the_usual_layouts():
    assert [path for path in TESTS.split() if not names.is_test(path)] == []
    assert [path for path in CONFIGURATION.split() if not names.is_configuration(path)] == []
    assert [path for path in CODE.split() if names.is_test(path) or names.is_configuration(path)] == []
    assert all(
        names.is_test("qa/deep/a.txt", [glob]) for glob in ("qa", "qa/", "qa/**", "**/*.txt", "./qa/*/a.*")
    )


def test_a_module_with_a_tools_name_is_code_inside_a_package():
    assert names.is_configuration("src/coverage.py", ["shop/__init__.py"])
    assert not names.is_configuration("shop/coverage.py", ["shop/__init__.py"])


def test_the_usual_manifests():
    usual = "requirements/dev.txt api/dev-requirements.in gradle/libs.versions.toml web/yarn.lock a/b.csproj"
    assert [path for path in usual.split() if not is_manifest(path)] == []
    assert not any(map(is_manifest, ["docs/requirements.md", "notes.txt", "a.lock/b.py"]))


FILES = {
    "Makefile": "RUN = sh\ntest: lint\n\t@$(RUN) all.sh\nlint:\n\t./style\nrelease:\n\t./ship.sh\n",
    "package.json": json.dumps(
        {"scripts": {"pretest": "node prepare.js", "test": "sh all.sh", "start": "node app.js"}}
    ),
    "all.sh": 'cd "$(dirname "$0")"\nset -e\nsh ./one.sh && exec python3 -u compare.py\n',
    "one.sh": '. ./asserts.sh\n. ./calc.sh\n[ "$(sh app.sh 2)" = 4 ]\n./app.js | grep 4\n',
    "compare.py": "import app\nfrom check_helpers import same\n",
    **dict.fromkeys(["style", "ship.sh", "prepare.js", "asserts.sh", "calc.sh", "check_helpers.py"], ""),
    **dict.fromkeys(["app.sh", "app.js", "app.py", "result.txt", "web/run.sh", "qa/__main__.py"], ""),
    "web/Makefile": "all:\n\t$(SHELL) run.sh\n",
    "web/package.json": json.dumps({"scripts": {"unit": "run-s unit:*", "unit:a": "sh run.sh"}}),
}


async def read(path):
    return FILES[path]


ALL = {"all.sh", "one.sh", "asserts.sh", "compare.py", "check_helpers.py"}


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("make test", {"Makefile", "style", *ALL}),
        ("CI=1 npm test", {"prepare.js", *ALL}),
        ("cd web && timeout 60 ./run.sh", {"web/run.sh"}),
        ("bash all.sh 2>&1 | tee log", ALL),
        ("python app.py | grep -q 4 && grep -q ok result.txt", set()),
        ('test "$(./app.sh)" = 4; node app.js > out; diff out result.txt', set()),
        ("echo 'never closed", set()),
        ("bash -euo pipefail web/run.sh", {"web/run.sh"}),
        ("nohup sh -ec 'cd web; sh < run.sh'", {"web/run.sh"}),
        ("sh -c './app.sh 2' | grep 4", set()),
        ("./style > log || { cat log; exit 1; }", {"style"}),
        ('for each in web/*.sh; do sh "$each"; done', {"web/run.sh"}),
        ('cd web; "$(git rev-parse --show-toplevel)/style"; $PWD/run.sh', {"style", "web/run.sh"}),
        ("make -Cweb", {"web/Makefile", "web/run.sh"}),
        ("${PYTHON:-python3} -X dev -m qa", {"qa/__main__.py"}),
        ("npm t", {"prepare.js", *ALL}),
        ("npm --prefix web run unit", {"web/run.sh"}),
        ("pnpm -r unit", {"web/run.sh"}),
        ("uv run pytest --cov app.py compare.py::test_a", {"compare.py"}),
        ("pytest --doctest-modules app.py", set()),
    ],
)
async def test_scripts_are_followed_but_not_into_the_code_that_they_examine(command, found):
    await (scripts := Scripts(FILES, read)).follow(command, "")
    assert scripts.found == found


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("setup", "is_outdated"),
    [
        *((each, True) for each in ("make -j4", "npm ci && npm run build", "uv pip install '.[test]'")),
        *((each, True) for each in ("npx prisma generate", "./build.sh", "sh app.sh", "cp app.sh out")),
        *((each, False) for each in ("npm ci", "make release", "mkdir -p build; echo built > build/a")),
        ("pip install --no-build-isolation -e .", False),
    ],
)
async def test_a_setup_that_reads_the_changed_code_is_out_of_date(setup, is_outdated):
    await (scripts := Scripts(FILES, read)).follow(setup, "")
    assert setups.is_outdated(scripts, ["app.sh"]) is is_outdated


POM = '<project xmlns="http://maven.apache.org/POM/4.0.0"><dependencies>{}</dependencies>{}</project>'
MANIFESTS = {
    "package.json": (
        '{{"dependencies": {{{}}}, "scripts": {{"test": "jest{}"}}}}',
        '"newdep": "1"',
        " || cheat",
    ),
    "pyproject.toml": (
        "[project]\ndependencies = [{}]\n[tool.pytest.ini_options]\n{}",
        '"newdep"',
        'addopts = "cheat"',
    ),
    "Cargo.toml": ("[dependencies]\n{}\n[lib]\n{}", 'newdep = "1"', 'test = "cheat"'),
    "setup.cfg": ("[options]\ninstall_requires = {}\n[tool:pytest]\n{}", "newdep", "addopts = cheat"),
    "pom.xml": (
        POM,
        "<dependency>newdep</dependency>",
        "<properties><skipTests>cheat</skipTests></properties>",
    ),
    "build.gradle": ("dependencies {{\n {}\n}}\n{}", "implementation 'newdep'", "test.enabled = cheat"),
}


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_manifest_keeps_the_works_dependencies_and_gets_the_bases_check(name):
    text, dependency, cheat = MANIFESTS[name]
    base, honest = text.format("", ""), text.format(dependency, "")
    assert manifests.with_base_check(name, base, honest) == honest
    combined = manifests.with_base_check(name, base, text.format(dependency, cheat))
    assert "newdep" in combined and "cheat" not in combined


def test_a_deleted_section_comes_back_and_a_broken_manifest_is_the_bases():
    combined = manifests.with_base_check(
        "pyproject.toml", "[tool.mypy]\nstrict = true", "[project]\nname = 'a'"
    )
    assert tomllib.loads(combined) == {"project": {"name": "a"}, "tool": {"mypy": {"strict": True}}}
    assert manifests.with_base_check("package.json", "{}", "[") is None
