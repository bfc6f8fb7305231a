"""Follows a check's command to the scripts that it runs, and to those that they run in turn."""

import json
import posixpath
import re
import shlex
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from tilldawn.runner.check_files import names

MAX_SCRIPTS = 100
_INTERPRETERS = re.compile(r"(?:ba|da|z)?sh|source|\.|python[\d.]*|node|tsx|ts-node|bun|deno|ruby|perl|bats")
_WRAPPERS = re.compile(
    r"\w+=.*|env|exec|time|nice|timeout|uv|poetry|pipenv|bundle|npx|run|if|then|do|else|\{|[-\d].*"
)
_ASSERTIONS = {"[", "[[", "test", "grep", "diff", "cmp"}
_SEPARATORS = {";", "&&", "||", "&", "\n", "(", ")", "|"}
_SCRIPT_FOLDER = re.compile(r"""\$\(dirname [^)]*\)|\$\{0%/\*\}|\$\{?\w*(?:DIR|ROOT|HERE|dir|root|here)\}?""")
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
    _seen: set[str] = field(default_factory=set)

    async def follow(self, text: str, folder: str, script: str | None = None) -> None:
        """Reads shell commands that start in `folder`. `script` is the file that holds them."""
        folders = [folder, *([posixpath.dirname(script)] if script else [])]
        text = _SCRIPT_FOLDER.sub(".", text.replace("\\\n", " "))
        # What runs inside a substitution has its output examined, so it is the code under test.
        commands = list(_commands(_SUBSTITUTION.sub("OUTPUT", text)))
        asserts = any(words[0] in _ASSERTIONS for words, _ in commands)
        for words, is_examined in commands:
            if words[0] == "cd" and words[1:]:
                folders.insert(0, _join(folders[0], words[1]))
            self.named |= {_join(folders[0], word.partition("::")[0]) for word in words}
            await self._follow_runner(words, folders[0])
            path = next((each for each in _programs(words, folders) if each in self.files), None)
            is_code = is_examined or (script is not None and asserts) or (path or "").startswith("src/")
            if path and (names.is_named_like_a_check(path) or not is_code):
                await self._follow_script(path, folders[0])

    async def _follow_runner(self, words: list[str], folder: str) -> None:
        """Reads the commands that `make`, `npm` and the like would run."""
        if words[0] in ("make", "just"):
            folder = _join(folder, words[words.index("-C") + 1]) if "-C" in words[:-1] else folder
            given = [words[words.index("-f") + 1]] if "-f" in words[:-1] else []
            paths = [
                _join(folder, name) for name in given or ("GNUmakefile", "makefile", "Makefile", "justfile")
            ]
            for path in [path for path in paths if path in self.files][:1]:
                self.found.add(path)
                if self._is_new(f"{path} {words}"):
                    await self.follow(_recipes(await self.read(path), words[1:]), folder, path)
        elif (
            words[0] in ("npm", "pnpm", "yarn", "bun")
            and (path := _join(folder, "package.json")) in self.files
        ):
            for name, command in _package_scripts(await self.read(path)).items():
                if re.sub("^(pre|post)", "", name) in words and self._is_new(f"{path} {name}"):
                    await self.follow(command, folder, path)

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
    """Each simple command without its wrappers, and whether its output goes to a file or another program."""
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
                yield words, is_piped or (">" in words and "/dev/null" not in words)
                words = []


def _programs(words: list[str], folders: list[str]) -> Iterator[str]:
    """The paths of the file that a command may run."""
    if _INTERPRETERS.fullmatch(posixpath.basename(words[0])):
        program = next((word for word in words[1:] if word[:1] != "-" and word != "run"), "")
        candidates = [f"{program.replace('.', '/')}.py"] if "-m" in words[:3] else [program]
    else:
        candidates = [words[0]] if "/" in words[0] else []
    return (_join(folder, name) for folder in folders for name in candidates)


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
