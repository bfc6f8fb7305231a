"""Follows a check's command to the scripts that it runs, and to those that they run in turn."""

import json
import posixpath
import re
import shlex
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import pairwise

from tilldawn.runner.check_files import names

MAX_SCRIPTS = 100
_SHELLS = re.compile(r"(?:ba|da|z)?sh")
_INTERPRETERS = re.compile(rf"{_SHELLS.pattern}|source|\.|python[\d.]*|node|tsx|ts-node|bun|deno|ruby|perl")
_INTERPRETER_VARIABLE = re.compile(r"\$[({]?(SHELL|BASH|PY|PYTHON3?|NODE|RUBY|PERL)\b(?:(?::-[\w./]+)?[)}])?")
_OPTION_WITH_VALUE = re.compile(r"[-+][a-z]*o|-[XWIr]|--(?:require|import|loader)")
_TEST_RUNNERS = {"pytest", "unittest", "mocha", "jest", "vitest", "ava", "rspec", "bats", "prove", "--test"}
_WRAPPERS = re.compile(
    r"\w+=.*|env|exec|command|nohup|time|nice|timeout|xvfb-run|cross-env|c8|nyc"
    r"|uv|poetry|pipenv|pdm|hatch|bundle|npx|run|if|then|do|else|\{|[-\d].*"
)
_FOLDER_OPTIONS = ("-C", "--directory", "--prefix", "--cwd", "--dir")
_IN_ALL_PACKAGES = {"--workspaces", "-ws", "--recursive", "-r", "workspaces", "turbo", "lerna"}
_PACKAGE_RUNNERS = {"npm", "pnpm", "yarn", "bun", "turbo", "lerna", "run-s", "run-p", "npm-run-all"}
_ONLY_REPORTS = {"cat", "tail", "head", "echo", "rm", "exit", "}", "fi", "done"}
_ASSERTIONS = {"[", "[[", "test", "grep", "diff", "cmp"}
_SEPARATORS = {";", "&&", "||", "&", "\n", "(", ")", "|"}
_SCRIPT_FOLDER = re.compile(
    r"\$\((?:dirname [^)]*|pwd|CURDIR)\)|\$\{0%/\*\}|\$\{?\w*(?:DIR|ROOT|HERE|PWD|dir|root|here)\}?"
)
_TOP = "$(git rev-parse --show-toplevel)"
_SUBSTITUTION = re.compile(r"\$\([^()]*\)|`[^`]*`")
_WORD = re.compile(r"[\w./-]+")


@dataclass
class Scripts:
    """What a check reaches in the base's files."""

    files: Collection[str]
    read: Callable[[str], Awaitable[str]]
    found: set[str] = field(default_factory=set)
    """The scripts that define the check."""
    named: set[str] = field(default_factory=set)
    """Every word of its commands, as a path. Most name no file."""
    commands: list[list[str]] = field(default_factory=list)
    """The words of each command."""
    _seen: set[str] = field(default_factory=set)

    async def follow(self, text: str, folder: str, script: str | None = None) -> None:
        """Reads shell commands that start in `folder`. `script` is the file that holds them."""
        folders = [folder, *([posixpath.dirname(script)] if script else [])]
        folders += [""] if _TOP in text else []
        text = _SCRIPT_FOLDER.sub(".", text.replace("\\\n", " ").replace(_TOP, "."))
        text = _INTERPRETER_VARIABLE.sub(lambda found: "sh" if "SH" in found[1] else "python", text)
        # What runs inside a substitution has its output examined, so it is the code under test.
        commands = _examined(list(_commands(_SUBSTITUTION.sub("OUTPUT", text))))
        asserts = any(words[0] in _ASSERTIONS for words, _ in commands)
        loops: dict[str, list[str]] = {}
        for words, is_examined in commands:
            self.commands.append(words)
            if words[0] == "cd" and words[1:]:
                folders.insert(0, _join(folders[0], words[1]))
            elif words[0] == "for" and words[3:]:
                globs = [_join(folders[0], word) for word in words[3:]]
                paths = [path for path in self.files if any(fnmatchcase(path, glob) for glob in globs)]
                loops |= dict.fromkeys((f"${words[1]}", f"${{{words[1]}}}"), paths)
            elif inner := _inline_script(words):
                await self.follow(inner + " | examined" * is_examined, folders[0], script)
            self.named |= {_join(folders[0], word.partition("::")[0]) for word in words}
            await self._follow_runner(words, folders[0])
            self.found |= {path for path in _given_tests(words, folders[0]) if path in self.files}
            programs = _programs(words)
            places = (_join(each, name) for each in folders for name in programs)
            looped = [path for name in programs for path in loops.get(name.removeprefix("./"), ())]
            for path in looped or [each for each in places if each in self.files][:1]:
                is_code = is_examined or (script is not None and asserts) or path.startswith("src/")
                if names.is_named_like_a_check(path) or not is_code:
                    await self._follow_script(path, folders[0])

    async def _follow_runner(self, words: list[str], folder: str) -> None:
        """Reads the commands that `make`, `npm` and the like would run."""
        folder = _join(folder, _option(words, *_FOLDER_OPTIONS) or ".")
        if words[0] in ("make", "just"):
            given = [*filter(None, [_option(words, "-f", "--file")])]
            paths = [
                _join(folder, name) for name in given or ("GNUmakefile", "makefile", "Makefile", "justfile")
            ]
            for path in [path for path in paths if path in self.files][:1]:
                self.found.add(path)
                if self._is_new(f"{path} {words}"):
                    await self.follow(_recipes(await self.read(path), words[1:]), folder, path)
        elif words[0] in _PACKAGE_RUNNERS:
            wanted = ["test" if word == "t" else word for word in words[1:]]
            glob = "*package.json" if _IN_ALL_PACKAGES.intersection(words) else "package.json"
            packages = sorted(path for path in self.files if path.endswith("package.json"))
            for path in [path for path in packages if names.matches(path, _join(folder, glob))]:
                for name, command in _package_scripts(await self.read(path)).items():
                    is_wanted = any(fnmatchcase(re.sub("^(pre|post)", "", name), word) for word in wanted)
                    if (is_wanted or name in wanted) and self._is_new(f"{path} {name}"):
                        await self.follow(command, posixpath.dirname(path), path)

    async def _follow_script(self, path: str, folder: str) -> None:
        self.found.add(path)
        if not self._is_new(path):
            return
        text = await self.read(path)
        if path.endswith((".sh", ".bash")) or re.match(r"#!.*sh\b", text):
            await self.follow(text, folder, path)
            return
        # Another language: only a name can tell a helper that it imports or starts from the code.
        for word in set(_WORD.findall(text)):
            places = (_join(each, word) for each in (folder, posixpath.dirname(path)))
            for other in (place + ending for place in places for ending in ("", ".py", ".js", ".rb")):
                if other in self.files and names.is_named_like_a_check(other):
                    await self._follow_script(other, folder)

    def _is_new(self, name: str) -> bool:
        is_new = name not in self._seen and len(self._seen) < MAX_SCRIPTS
        self._seen.add(name)
        return is_new


def _commands(text: str) -> Iterator[tuple[list[str], bool]]:
    """Each simple command without its wrappers, and whether its output goes to another program."""
    for line in text.splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split, words = True, list[str]()
        try:
            tokens = [*lexer, "\n"]
        except ValueError:  # a quotation that goes on in the next line
            tokens = [*line.split(), "\n"]
        for index, token in enumerate(tokens):
            if token not in _SEPARATORS:
                words += [token] if words or not _WRAPPERS.fullmatch(token) else []
            elif words:
                is_piped = token == "|" and tokens[index + 1] not in ("tee", "tail", "head", "cat")
                yield words, is_piped
                words = []


def _examined(commands: list[tuple[list[str], bool]]) -> list[tuple[list[str], bool]]:
    """Output that goes to a file is examined too, if a later command can do more than print it."""
    last = max((at for at, (words, _) in enumerate(commands) if words[0] not in _ONLY_REPORTS), default=0)
    return [
        (words, is_piped or (at < last and ">" in words and "/dev/null" not in words))
        for at, (words, is_piped) in enumerate(commands)
    ]


def _option(words: list[str], *spellings: str) -> str | None:
    for word, following in zip(words, [*words[1:], None], strict=True):
        for name in spellings:
            if word == name:
                return following
            if word.startswith(joined := f"{name}=" if name.startswith("--") else name):
                return word.removeprefix(joined)
    return None


def _inline_script(words: list[str]) -> str | None:
    """What `sh -c` is given."""
    pairs = pairwise(words) if _SHELLS.fullmatch(posixpath.basename(words[0])) else ()
    return next((text for option, text in pairs if re.fullmatch("-[a-z]*c", option)), None)


def _given_tests(words: list[str], folder: str) -> list[str]:
    """What a test runner is given defines the check, whatever its name. Doctests are in the code."""
    if _TEST_RUNNERS.isdisjoint(map(posixpath.basename, words[:3])) or "--doctest-modules" in words:
        return []
    given = [word for before, word in pairwise(words) if before not in (">", "--cov")]
    modules = [f"{word.replace('.', '/')}.py" for word in given] if "unittest" in words else []
    return [_join(folder, word.partition("::")[0]) for word in (*given, *modules)]


def _programs(words: list[str]) -> list[str]:
    """The names of the file that a command may run."""
    if not _INTERPRETERS.fullmatch(posixpath.basename(words[0])):
        return [words[0]] if "/" in words[0] or words[0].startswith("$") else []
    for before, word in pairwise(words):
        if before == "-m":
            return [word.replace(".", "/") + ending for ending in (".py", "/__main__.py")]
        if not (word.startswith(("-", "+")) or word in ("run", "<") or _OPTION_WITH_VALUE.fullmatch(before)):
            return [word]
    return []


def _recipes(makefile: str, arguments: list[str]) -> str:
    """The commands of the targets that are asked for, and of their prerequisites."""
    for name, value in reversed(re.findall(r"(?m)^(\w+)\s*[:?]?=\s*(.{0,200})$", makefile)[:50]):
        makefile = makefile.replace(f"$({name})", value).replace(f"${{{name}}}", value)[: 1 << 20]
    rules = re.findall(r"(?m)^(\w[^:=\n]*):(?!=)(.*)\n((?:[\t ].*\n?)*)", makefile.replace("$(MAKE)", "make"))
    targets = {target: rule for rule in rules for target in rule[0].split()}
    wanted = [word for word in arguments if word in targets] or list(targets)[:1]
    for target in wanted:
        wanted += [each for each in targets[target][1].split() if each in targets and each not in wanted]
    return re.sub(r"(?m)^\s*[@+-]*", "", "\n".join(targets[each][2] for each in wanted)).replace("$$", "$")


def _package_scripts(text: str) -> dict[str, str]:
    with suppress(ValueError, AttributeError):
        return {name: str(command) for name, command in json.loads(text).get("scripts", {}).items()}
    return {}


def _join(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))
