"""Runs the git program, with no hooks, no signing and no prompts."""

import _thread
import asyncio
import os
import re
import signal
from collections.abc import Hashable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import IO, Any
from weakref import WeakValueDictionary

from tilldawn.git.process_pool import ProcessPool, Urgency
from tilldawn.git.shortcuts.cache import LruCache

TIMEOUT = 600.0
KILL_TIMEOUT = 2.0
CHECKOUTS_AT_ONCE = max(1, min(4, (os.cpu_count() or 1) // 2))

# Inherited from a hook or an alias, these would redirect every call.
_INHERITED = re.compile(
    r"GIT_(DIR|WORK_TREE|IMPLICIT_WORK_TREE|COMMON_DIR|INDEX_FILE|PREFIX|NAMESPACE|CONFIG|CONFIG_PARAMETERS"
    r"|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|GRAFT_FILE|SHALLOW_FILE|REPLACE_REF_BASE)"
)
_ENVIRONMENT = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_EDITOR": "true",
    "LC_ALL": "C",
}
_CONFIG = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "commit.gpgSign": "false",
    "submodule.recurse": "false",
    "maintenance.auto": "false",
    "gc.auto": "0",
    "reftable.lockTimeout": "10000",  # cards commit side by side, and that format has one lock for all refs
}
_URL = re.compile(r"://(?:\S*@)?([^\s?']*)(?:\?[^\s']*)?")


class GitError(Exception):
    """A git command failed. The message is its stderr, with credentials and queries removed from URLs."""


class GitTimeout(GitError):
    """Git was killed because it ran past its timeout."""


@dataclass(frozen=True)
class GitResult:
    """The exit status and output of a finished command."""

    code: int
    out: bytes
    error: str

    @property
    def text(self) -> str:
        return os.fsdecode(self.out).removesuffix("\n")

    @property
    def paths(self) -> list[str]:
        """The output of a `-z` listing."""
        return [os.fsdecode(path) for path in self.out.split(b"\0") if path]

    @property
    def unmerged_paths(self) -> list[str]:
        """The paths in the output of `ls-files -z --unmerged`, each once."""
        return sorted({entry.partition("\t")[2] for entry in self.paths})


def as_text(name: str) -> str:
    """Git's names are bytes, and JSON holds only text."""
    return os.fsencode(name).decode(errors="replace")


def lines(texts: Iterable[str]) -> bytes:
    """For `--stdin`."""
    return "".join(f"{text}\n" for text in texts).encode()


def nul_separated(paths: Iterable[str]) -> bytes:
    """For `-z --stdin`."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def location(git_dir: Path, work_tree: Path, index: Path | None = None) -> dict[str, str]:
    """The environment that makes git use these, whatever `.git` says."""
    paths = {"GIT_DIR": git_dir, "GIT_WORK_TREE": work_tree, "GIT_INDEX_FILE": index}
    return {name: str(path) for name, path in paths.items() if path}


class Git:
    """Starts every git process, within a limit on how many run at once."""

    def __init__(self, pool: ProcessPool | None = None) -> None:
        self.pool = pool or ProcessPool()
        self.started = 0
        self.trees: LruCache[str] = LruCache()
        """By commit."""
        self.clean_checkouts: LruCache[bool] = LruCache()
        self._answers: LruCache[GitResult] = LruCache()
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()
        self._checkouts: WeakValueDictionary[Path, asyncio.Semaphore] = WeakValueDictionary()
        inherited = {name: value for name, value in os.environ.items() if not _INHERITED.fullmatch(name)}
        self.environment = inherited | _ENVIRONMENT

    def repository_lock(self, common_dir: Path) -> asyncio.Lock:
        """Serialises what adds, removes or lists worktrees, and moves shared refs. Not re-entrant."""
        return self._locks.setdefault(common_dir, asyncio.Lock())

    def checkout_lock(self, git_dir: Path) -> asyncio.Lock:
        """Serialises writes to one checkout and its branch. Take it after the repository lock, if at all."""
        return self._locks.setdefault(git_dir / "index", asyncio.Lock())

    def checkout_slot(self, common_dir: Path) -> asyncio.Semaphore:
        """New worktrees are filled in turn, so that the first card of a burst does not wait for the last."""
        return self._checkouts.setdefault(common_dir, asyncio.Semaphore(CHECKOUTS_AT_ONCE))

    async def run_cached(self, folder: Path, *args: str, key: Hashable = None, **options: Any) -> GitResult:
        """For a read whose answer depends only on its arguments, such as commit ids, and on `key`."""
        return await self._answers.get((folder, args, key), lambda: self.run(folder, *args, **options))

    async def run(
        self,
        folder: Path,
        *args: str,
        stdin: bytes | None = None,
        env: Mapping[str, str] | None = None,
        config: Mapping[str, str] | None = None,
        ok: tuple[int, ...] = (0,),
        urgency: Urgency = Urgency.WAITED_FOR,
        timeout: float = TIMEOUT,
        stdout: IO[bytes] | None = None,
    ) -> GitResult:
        environment = {**self.environment, **(env or {})}
        # Through the environment, since `-c` cannot carry a key with `=` in it.
        first = int(environment.get("GIT_CONFIG_COUNT") or 0)
        for index, (key, value) in enumerate({**_CONFIG, **(config or {})}.items(), first):
            environment[f"GIT_CONFIG_KEY_{index}"], environment[f"GIT_CONFIG_VALUE_{index}"] = key, value
            environment["GIT_CONFIG_COUNT"] = str(index + 1)
        async with self.pool.slot(urgency):
            self.started += 1
            try:
                argv = ["git", "-C", str(folder), *args]
                result = await spawn(argv, stdin, environment, timeout, stdout=stdout)
            except TimeoutError:
                raise GitTimeout(f"git {args[0]} did not finish within {timeout:g} s") from None
            except OSError as error:
                raise GitError(f"git cannot be started: {error.strerror}") from None
        if result.code not in ok:
            raise GitError(result.error or f"git {args[0]} exited with status {result.code}")
        return result


async def spawn(
    argv: list[str],
    stdin: bytes | None,
    env: dict[str, str],
    timeout: float,
    cwd: Path | None = None,
    stdout: IO[bytes] | None = None,
) -> GitResult:
    """Runs git, ssh or `gh`. A timeout or a cancellation kills its whole process group."""
    started: Future[int] = Future()
    ended: Future[GitResult] = Future()

    def run() -> None:
        try:
            source = DEVNULL if stdin is None else PIPE
            process = Popen(
                argv,
                stdin=source,
                stdout=stdout or PIPE,
                stderr=PIPE,
                env=env,
                cwd=cwd,
                start_new_session=True,
            )
            started.set_result(process.pid)
            out, errors = process.communicate(stdin)
            error = _URL.sub(r"://\1", errors.decode(errors="replace").strip())
            ended.set_result(GitResult(process.returncode, out or b"", error))
        except Exception as failure:
            ended.set_exception(failure)

    # On a busy machine, asyncio's own subprocesses and `Thread.start` each stall the event loop until the
    # new process or thread has had a turn. And a pool's thread would delay the exit, if a daemon kept a pipe.
    ended.set_running_or_notify_cancel()
    _thread.start_new_thread(run, ())
    ending = asyncio.wrap_future(ended)
    try:
        async with asyncio.timeout(timeout):
            return await asyncio.shield(ending)
    except (TimeoutError, asyncio.CancelledError):
        for number in (signal.SIGTERM, signal.SIGKILL):  # on SIGTERM, git removes its lock files
            started.add_done_callback(partial(_signal_group, number))
            await asyncio.wait([ending], timeout=KILL_TIMEOUT)
        raise
    finally:
        ending.cancel()


def _signal_group(number: int, leader: Future[int]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader.result(), number)
