"""Cards with the real Claude Code and Codex, beside `git worktree add` and the same program by hand.

The programs run on the scripted model, in a network namespace that holds nothing else.
"""

import shutil
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil

from bench import Figure, beside, post_all
from tests.support import eventually
from tests.support.agents import Model, says, shell, tool
from tests.support.repos import Repo
from tests.support.server import AT_REST, Server
from tilldawn.runner.supervisor.supervisor import MAX_SAMPLE

BURST = 20
LIVE = 4
BY_HAND = "claude -p --output-format stream-json --verbose --permission-mode acceptEdits --allowedTools Bash"
WORK = shell("echo new > new.txt")
SCRIPT = {
    # Both take three turns, and end with the work on a branch.
    "Work by hand": [
        WORK,
        shell("git add -A && git -c user.name=A -c user.email=a@example.org commit -m New"),
        says(),
    ],
    "Work on a card": [WORK, tool("finish", summary="Done"), says()],
    # It has used a tool, the shell and the proxy, so all that loads on demand is loaded.
    "Stay alive": [
        tool("note", text="Alive"),
        shell(
            "printf 'GET / HTTP/1.1\\r\\n\\r\\n' | socat - TCP:${http_proxy#http://}; touch alive; sleep 100"
        ),
        {"fail": "hang"},
    ],
}


def measure(folder, scale):
    count = int(5000 * scale)
    repo = Repo.create(
        folder / "repo", {f"pkg{n % 20}/part{n % 250}/file{n}.py": text(n) for n in range(count)}
    )
    repo.git("repack", "-adq")
    with closing(Model(folder / "model")) as model:
        model.script(SCRIPT)
        one, burst = (5, 3) if scale <= 1 else (3, 1)
        yield from compare(folder / "one", model, repo, 1, one, (1.5, None))
        yield from compare(folder / "burst", model, repo, BURST, burst, (2.5, 1.5))
        small = Repo.create(folder / "small")
        for agent in ("claude", "codex"):
            own, tool_server = added_memory(folder / agent, model, small, agent)
            detail = f"(with {tool_server:.2g} for its exec-server)" if tool_server else ""
            name = f"memory added for each of {LIVE} live {agent}"
            yield Figure(name, own + tool_server, "MB", at_most=25, detail=detail)


def text(number):
    return "".join(f"value_{line} = {number * line}\n" for line in range(200))


def compare(folder, model, repo, cards, rounds, bounds):
    server = Server(folder, f"slots = {cards}", model.env, model.prefix).start()
    try:
        on_cards(server, repo, 1)  # a program's first start fills its home folder
        ours, theirs = [], []
        for _ in range(rounds):
            # A new base each time, so that nothing is known about it.
            repo.commit({"changed": str(time.time())})
            theirs.append(timed(model, lambda: by_hand(server, repo, cards)))
            ours.append(timed(model, lambda: on_cards(server, repo, cards)))
    finally:
        server.remove()
    shutil.rmtree(folder)
    repo.git("worktree", "prune")
    what = "one card" if cards == 1 else f"{cards} cards at once"
    for index, moment in enumerate(("the first model request", "all finished" if cards > 1 else "finished")):
        medians = (statistics.median(each[index] for each in times) for times in (ours, theirs))
        yield beside(f"{what}, to {moment}", *medians, "s", "by hand", at_most=bounds[index])


def timed(model, work):
    """The seconds until the model's first request, and until the end."""
    time.sleep(1)  # what came before has come to rest
    (requests := model.folder / "requests").unlink()

    def first_request():
        while not (requests.exists() or working.done()):
            time.sleep(0.005)
        return time.perf_counter() - began

    with ThreadPoolExecutor() as threads:
        began, working = time.perf_counter(), threads.submit(work)
        first = first_request()
        working.result()
        return first, time.perf_counter() - began


def by_hand(server, repo, count):
    """As a shell loop would: each program starts as soon as its worktree is there."""
    started = []
    for _ in range(count):
        tree = server.folder / f"by-hand-{time.time_ns()}"
        repo.git("worktree", "add", "-q", "-b", tree.name, tree)
        argv = [*server.prefix, *BY_HAND.split()]
        process = subprocess.Popen(argv, cwd=tree, env=server.env, stdin=-1, stdout=subprocess.DEVNULL)
        with process.stdin as prompt:
            prompt.write(b"Work by hand")
        started.append((process, tree))
    assert all(process.wait() == 0 and (tree / "new.txt").exists() for process, tree in started)


def on_cards(server, repo, count):
    card = {"prompt": "Work on a card", "repo": str(repo), "agent": "claude"}
    waiting = {each["id"] for each in post_all(server, "/api/cards", [card] * count)}
    for event in server.api.stream(after=0):
        if event and event["card"] in waiting and event["kind"] == "card.moved":
            assert event["data"]["to"] not in set(AT_REST) - {"review"}, server.card(event["card"])
            waiting -= {event["card"]} if event["data"]["to"] == "review" else set()
            if not waiting:
                return


def added_memory(folder, model, repo, agent):
    """In MB for each agent, while it runs a shell command. The server's growth is included."""
    server = Server(folder, f"slots = {LIVE}", model.env, model.prefix).start()
    try:
        server.settled(server.add("Work on a card", repo=repo, agent=agent))
        before, _ = memory(server)
        for _ in range(LIVE):
            server.add("Stay alive", repo=repo, agent=agent)
        eventually(lambda: len([*server.home.glob("work/*/alive")]) == LIVE)
        time.sleep(MAX_SAMPLE)  # a supervisor grows at its first look at its processes
        own, tool_servers = memory(server)
        return (own - before) / LIVE / 1e6, tool_servers / LIVE / 1e6
    finally:
        server.remove()


def memory(server):
    """The PSS of tilldawn's processes, and the private memory of Codex's second one in the sandbox.

    The rest of that one is the program's file, which Codex maps anyway.
    """
    root, own, tool_servers = psutil.Process(server.process.pid), 0, 0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            if process.exe() == root.exe() or process.name() in ("bwrap", "sh"):
                own += process.memory_full_info().pss
            elif "exec-server" in process.cmdline():
                tool_servers += process.memory_full_info().uss
    return own, tool_servers
