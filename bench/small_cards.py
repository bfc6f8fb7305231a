"""Cards that commit one file in a small repository, beside bare git doing the same."""

import json
import statistics
import subprocess
import time

from bench import Figure, beside, drain
from tests.support.repos import Repo
from tests.support.server import Server

FILES = {f"src/file{number}.py": f"value = {number}\n" * 40 for number in range(10)}
COMMAND = "echo new > new.txt"


def measure(folder, scale):
    count, ours, theirs = int(150 * scale), [], []
    for number in range(3 if scale <= 1 else 1):
        theirs.append(bare_git(folder / f"bare{number}", count))
        ours.append(on_cards(folder / f"cards{number}", count))
    rates = map(statistics.median, (ours, theirs))
    yield beside(f"{count} cards on 4 slots", *rates, "cards/s", "bare git", at_least=0.35)
    yield from git_processes(folder / "counted")


def bare_git(folder, count):
    """One after the other, since two `git worktree add` at once can fail."""
    repo = Repo.create(folder / "repo", FILES)
    began = time.perf_counter()
    for number in range(count):
        tree = Repo(folder / f"tree{number}")
        repo.git("worktree", "add", "-q", "-b", tree.path.name, tree)
        subprocess.run(["sh", "-c", COMMAND], cwd=tree, check=True)
        tree.git("add", "-A")
        tree.git("commit", "-q", "-m", "Add a file")
    return count / (time.perf_counter() - began)


def on_cards(folder, count):
    repo, server = Repo.create(folder / "repo", FILES), Server(folder).start()
    try:
        return drain(server, {"prompt": "x", "repo": str(repo), "run": COMMAND}, count, "review")
    finally:
        server.remove()


def git_processes(folder):
    """From git's own trace, which gets a file for each process."""
    repo, trace = Repo.create(folder / "repo", FILES), folder / "trace"
    trace.mkdir()
    server = Server(folder, env={"GIT_TRACE2_EVENT": str(trace)}).start()
    counts = []
    try:
        for _ in range(2):
            known = set(trace.iterdir())
            server.settled(server.add(repo=repo, run=COMMAND))
            time.sleep(2)  # for its workspace's snapshot
            counts.append([kind_of(file) for file in set(trace.iterdir()) - known])
    finally:
        server.remove()
    first, later = counts
    yield Figure("git processes that a card starts, from add to review", later.count("card"), "", at_most=8)
    yield Figure("  the same for the first card of a repository", first.count("card"), "")
    yield Figure("  started by `git worktree add` itself", later.count("child"), "")
    yield Figure("  for its workspace's snapshot, in the background", later.count("snapshot"), "")


def kind_of(trace):
    start = json.loads(trace.read_text().splitlines()[1])
    is_snapshot = {"status", "--left-right", "--numstat"}.intersection(start["argv"])
    return "child" if "/" in start["sid"] else "snapshot" if is_snapshot else "card"
