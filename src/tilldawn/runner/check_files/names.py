"""What a file's path says of its part in a check."""

import posixpath
import re
from collections import Counter
from collections.abc import Container, Iterable
from fnmatch import fnmatchcase

_TESTS = re.compile(
    r"(?:.*/)?(?:tests?|__tests?__|__mocks__|__snapshots__|__fixtures__|spec|testdata|test[_-]?(?:data|utils|helpers?)"
    r"|(?:unit|integration|e2e)[_-]?tests?|e2e|cypress|step_definitions|testFixtures|androidTest)/.*"
    r"|(?:testing|fixtures|golden|t)/.*"
    r"|(?:.*/)?(?:test_[^/]*\.(?:py|rb|sh)|[^/]*_(?:test|spec)\.(?:py|go|rb|sh|[cm]?[jt]s)|tests?\.(?:py|sh|[cm]?[jt]s)"
    r"|conftest\.py|[^/]*\.(?:test|spec|cy)\.[cm]?[jt]sx?|test-[^/]*\.(?:sh|[cm]?[jt]s)|setupTests\.\w+"
    r"|[^/]*(?:Tests?|IT)\.(?:java|kt)|[^/]*\.(?:bats|snap|feature|golden|expected)"
    r"|expected(?![^/]*\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|[ch](?:pp)?)$)[^/]*)"
)
_TOOL_MODULE = re.compile(
    r"(.*/)?(?:pytest|unittest|doctest|coverage|mypy|tox|nox)(?:\.py|/__(?:init|main)__\.py)"
)
_CONFIGURATION = re.compile(
    # Python
    r"(?:.*/)?(?:\.?pytest\.(?:ini|toml)|tox\.(?:ini|toml)|noxfile\.py|setup\.cfg|pyproject\.toml|\.coveragerc"
    r"|(?:site|user)customize\.py|\.?mypy\.ini|\.?ruff\.toml|\.flake8|\.?pylintrc|pyrightconfig\.json"
    r"|[^/]*\.(?:dist|egg)-info/entry_points\.txt"
    # JavaScript
    r"|package\.json|\.npmrc|\.yarnrc(?:\.yml)?|(?:jest|vitest?|ava|karma|playwright|cypress|babel|eslint)"
    r"\.(?:config|conf|setup|workspace)\.\w+|\.(?:mocharc|babelrc|eslintrc|eslintignore|nycrc|c8rc|taprc)(?:\.\w+)?"
    r"|tsconfig[\w.-]*\.json|biome\.jsonc?|turbo\.json|node_modules/\.bin/[^/]+"
    # Go, Rust, Java and Ruby
    r"|\.golangci\.\w+|Cargo\.toml|\.cargo/config(?:\.toml)?|nextest\.toml|\.?clippy\.toml"
    r"|pom\.xml|mvnw|\.mvn/.*|(?:build|settings)\.gradle(?:\.kts)?|gradle\.properties|gradlew"
    r"|junit-platform\.properties|testng\.xml|Rakefile|[^/]*\.rake|\.rspec|\.rubocop[\w.]*\.yml"
    # Any language
    r"|(?:GNUm|[Mm])akefile|[^/]*\.mk|\.?[Jj]ustfile|Taskfile\.ya?ml|CMakeLists\.txt|\.pre-commit-config\.yaml)"
)
_CHECK_SCRIPT = re.compile(
    r"(?:.*/)?(?:scripts?|tools|\.?ci|hack)/.*"
    r"|(?:.*[/_.-])?(?:test|check|verify|lint|assert|validate|ci)(?:s|ions|ing)?(?:[_.-][^/]*)?"
)
_TEST_NAME = re.compile(
    r"^\s*(?:async )?def (test\w*)|^func (Test\w*)|\b(?:it|test)\s*\(?\s*['\"`](.+?)['\"`]"
    r"|(?:#\[(?:\w+::)?test\]|@Test\b)[^{]{0,300}?(\w+)\s*\(|^\s*(test\w+)\s*\(\)",
    re.MULTILINE,
)


def is_test(path: str, globs: Iterable[str] = ()) -> bool:
    """A test, or one of its helpers or fixtures."""
    return bool(_TESTS.fullmatch(path)) or any(matches(path, glob) for glob in globs)


def is_configuration(path: str, files: Container[str] = ()) -> bool:
    """`files` are the base's."""
    if module := _TOOL_MODULE.fullmatch(path):
        # It would run in place of `python -m TOOL`, unless it is part of a package.
        return not module[1] or f"{module[1]}__init__.py" not in files
    return bool(_CONFIGURATION.fullmatch(path))


def is_named_like_a_check(path: str) -> bool:
    return bool(_CHECK_SCRIPT.fullmatch(path))


def is_workflow(path: str) -> bool:
    return path.startswith((".github/workflows/", ".github/actions/", ".circleci/")) or path in (
        ".gitlab-ci.yml",
        "Jenkinsfile",
        "azure-pipelines.yml",
    )


def names_of_tests(text: str) -> Counter[str]:
    """Counted, since two classes or files may each have a test of one name."""
    return Counter("".join(groups) for groups in _TEST_NAME.findall(text))


def matches(path: str, glob: str) -> bool:
    """`*` also crosses folders, and a folder stands for all that is in it."""
    glob = posixpath.normpath(glob)
    is_literal = glob == "." or f"{path}/".startswith(f"{glob}/")  # such as pages/[id]
    return is_literal or any(fnmatchcase(path, each) for each in (glob, f"{glob}/*", glob.replace("**/", "")))
