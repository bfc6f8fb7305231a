"""Snapshots of 200 worktrees of a 5,000-file repository, 20 of them written to constantly."""

import asyncio
import http.client
import itertools
import json
import os
import resource
import shutil
import statistics
import subprocess
import threading
import time

import psutil

from bench import Figure, p95, post_all
from tests.support.repos import Repo
from tests.support.server import Server
from tilldawn.git.process import Git
from tilldawn.git.process_pool import WIDTH, Urgency
from tilldawn.workspaces.pace import MAX_POLL

FILES = [f"pkg{n % 20}/part{n % 250}/file{n}.py" for n in range(5000)]
WRITTEN = 6
WRITE_EVERY = 0.05
SECONDS = 20
ONE_CALL_PER_FACT = (
    "rev-parse --show-toplevel",
    "rev-parse --git-dir --git-common-dir",
    "remote get-url origin",
    "branch --show-current",
    "rev-parse HEAD",
    "symbolic-ref refs/remotes/origin/HEAD",
    "rev-parse --abbrev-ref @{upstream}",
    "merge-base main HEAD",
    "rev-list --left-right --count main...HEAD",
    "status --porcelain",
    "diff --numstat main",
    "ls-files --others --exclude-standard",
)


def measure(folder, scale):
    trees = make_worktrees(folder, max(10, int(200 * scale)))
    # More writers would only measure how many cores there are.
    busy, larger = trees[:: max(10, len(trees) // 20)], max(scale, 1)
    # At any scale, more than half of the trees are past the budget and polled.
    server = Server(folder / "server", f"[workspaces]\ninotify_budget = {250 * len(trees)}").start()
    try:
        with Writer(busy) as writer:
            reader = Reader(server)
            yield from cold(server, reader, trees, busy, larger)
            yield from warm(server, reader, writer, busy, larger)
    finally:
        server.remove()
    with Writer(busy):
        yield asyncio.run(interactive_request(trees))


def make_worktrees(folder, count):
    """Each is one commit ahead, with an edited file and a new one.

    The files that nobody writes to are hard links, or a million of them would fill 4 GB.
    """
    repo = Repo.create(folder / "repo", {name: text(name) for name in FILES})
    repo.git("repack", "-adq")
    trees = [Repo(folder / f"tree{number}") for number in range(count)]
    for tree in trees:
        repo.git("worktree", "add", "-q", "--no-checkout", "-b", tree.path.name, tree)
        for part in {os.path.dirname(name) for name in FILES}:
            (tree.path / part).mkdir(parents=True)
        for name in FILES[WRITTEN:]:
            os.link(f"{repo}/{name}", f"{tree}/{name}")
        tree.write({name: text(name) for name in FILES[:WRITTEN]})
    time.sleep(1)  # git trusts an index only if it was written in a later second than the files
    repo.git("update-index", "--refresh")
    for tree in trees:
        shutil.copy(repo.path / ".git/index", repo.path / ".git/worktrees" / tree.path.name)
    for tree in trees:
        tree.commit({"committed": f"{tree}\n"})
        append(tree, FILES[0])
        tree.write({"untracked": "1\n"})
    return trees


def text(name):
    return f"# {name}\n" * 10


def append(tree, name):
    with (tree.path / name).open("a") as file:
        file.write("more\n")


class Writer(threading.Thread):
    """Adds a line to one of five tracked files in each tree, twenty times a second."""

    def __init__(self, trees):
        super().__init__()
        self.written_at = {str(tree): [] for tree in trees}
        self._trees, self._done = trees, threading.Event()

    def run(self):
        for name in itertools.cycle(FILES[1:WRITTEN]):
            for tree in self._trees:
                self.written_at[str(tree)].append(time.perf_counter())
                append(tree, name)
            if self._done.wait(WRITE_EVERY):
                return

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self.join()


class Reader:
    def __init__(self, server):
        self._host, self._headers = server.url.removeprefix("http://"), {"Content-Type": "application/json"}
        self._headers["Authorization"] = f"Bearer {server.token}"
        self._connection, self.times = http.client.HTTPConnection(self._host), []

    def snapshots(self):
        began = time.perf_counter()
        self._connection.request("POST", "/api/snapshots", "{}", self._headers)
        body = self._connection.getresponse().read()
        self.times.append(time.perf_counter() - began)
        return json.loads(body)

    def notices(self):
        connection = http.client.HTTPConnection(self._host)
        connection.request("GET", "/api/stream", headers=self._headers)
        return (json.loads(line[5:]) for line in connection.getresponse() if b'"snapshot":' in line)


def cold(server, reader, trees, busy, larger):
    began = time.perf_counter()
    added = post_all(server, "/api/workspaces", [{"path": str(tree)} for tree in trees])
    while (answer := reader.snapshots())["pending"]:
        time.sleep(0.1)
    seconds = time.perf_counter() - began
    for workspace, tree in zip(added, trees, strict=True):
        shown = answer["snapshots"][str(workspace["id"])]
        assert (shown["branch"], shown["ahead"], shown["unknown"]) == (tree.path.name, 1, []), shown
        assert tree in busy or (shown["files"], shown["additions"], shown["deletions"]) == (3, 3, 0), shown
    yield Figure(f"from cold until all {len(trees)} snapshots are right", seconds, "s", at_most=30 * larger)
    yield Figure(
        "batched read while cold, median", statistics.median(reader.times) * 1000, "ms", at_most=20 * larger
    )
    yield Figure("batched read while cold, p95", p95(reader.times) * 1000, "ms")


def warm(server, reader, writer, busy, larger):
    paths = {each["id"]: each["path"] for each in server.api.each("/api/workspaces")}
    reader.times.clear()
    # Meanwhile the polls back off. Those that remain count as refreshes.
    for _ in range(100):
        reader.snapshots()
        time.sleep(MAX_POLL / 100)
    yield Figure("batched read, median", statistics.median(reader.times) * 1000, "ms", at_most=20 * larger)

    before, shown, delays = effort(server), {}, []
    end = time.perf_counter() + SECONDS
    for notice in reader.notices():
        if (now := time.perf_counter()) > end:
            break
        # Each write adds one line, so the count says which writes this snapshot is the first to hold.
        writes = notice["snapshot"]["additions"] - 3
        delays += [
            now - at
            for at in writer.written_at[paths[notice["id"]]][shown.get(notice["id"], writes) : writes]
        ]
        shown[notice["id"]] = writes
    cpu, readings = (after - earlier for after, earlier in zip(effort(server), before, strict=True))
    yield Figure("edit to push, p95", p95(delays), "s", at_most=1.5)
    baseline = baseline_cpu(busy)
    yield Figure("CPU per refresh, server and git", cpu / readings * 1000, "ms")
    yield Figure("CPU per refresh with one git call per fact", baseline * 1000, "ms")
    yield Figure("the first as a share of the second", cpu / readings / baseline, "", at_most=0.2)


def effort(server):
    cpu = sum(psutil.Process(server.process.pid).cpu_times()[:4])
    return cpu, server.api.get("/api/status")["workspaces"]["readings"]


def baseline_cpu(trees):
    def used():
        return time.thread_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    for tree, call in itertools.product(trees, ONE_CALL_PER_FACT):
        subprocess.run(["git", "-C", tree, *call.split()], capture_output=True)
    return (used() - before) / len(trees)


async def interactive_request(trees):
    """From asking to the answer, while a status of every tree waits in the lane."""
    git, times, began = Git(), [], time.perf_counter()
    backlog = asyncio.gather(*(git.run(tree.path, "status", urgency=Urgency.BACKGROUND) for tree in trees))
    while not backlog.done():
        asked = time.perf_counter()
        await git.run(trees[0].path, "rev-parse", "HEAD")
        times.append(time.perf_counter() - asked)
        await asyncio.sleep(0.01)
    one_process = (time.perf_counter() - began) * (WIDTH - 1) / len(trees)
    target = round(one_process * 1000)
    return Figure("interactive git request under load, p95", p95(times) * 1000, "ms", at_most=target)
