"""The soak itself: the work, the harm, and what must hold afterwards."""

import itertools
import random
import threading
import time
from collections import Counter
from contextlib import suppress

import psutil

from tests.soak import landings
from tests.soak.asking import patiently
from tests.soak.budgets import Shifts
from tests.support import eventually
from tilldawn.client import ApiError, NoServer

# Whoever finds its card's lock taken is a second live run.
ALONE = "exec 9> $LEDGER/$TILLDAWN_CARD.lock; flock -n 9 || echo $TILLDAWN_CARD >> $LEDGER/doubled; "
ONCE = "[ -e $LEDGER/$TILLDAWN_CARD.tried ] || { touch $LEDGER/$TILLDAWN_CARD.tried; false; }"
KINDS = {  # weight, options, and the state that it must end in
    "quick": (80, {"run": ALONE + ":"}, "done"),
    "slow": (6, {"run": ALONE + "sleep 1"}, "done"),
    "commit": (4, {"run": ALONE + "echo $TILLDAWN_CARD > work && sleep 0.2"}, "review"),
    "checked": (3, {"run": ALONE + ":", "check": ONCE}, "done"),
    "flaky": (2, {"run": ALONE + ONCE}, "done"),
    "overloaded": (2, {"run": f"{ALONE}{ONCE} || exit 75"}, "done"),
    "hopeless": (3, {"run": ALONE + "exit 127"}, "tripped"),
    "merged": (2, {"run": ALONE + landings.WRITE, "check": landings.CHECK, "auto_merge": True}, None),
    "by claude": (0.3, {"agent": "claude", "reviewer": "codex", "check": landings.CHECK}, None),
    "by codex": (0.3, {"agent": "codex", "reviewer": "claude", "check": landings.CHECK}, None),
}
LANDING = [kind for kind, (*_, state) in KINDS.items() if state is None]
WATCHES = 5
CALM_SHARE = 0.3
"""Of the cards, which one undisturbed server gets at the end, so that a leak has time to show."""


class Soak:
    def __init__(self, world, cards, kills, seed, model_folder=None):
        self.world, self.cards, self.kills, self.rng = world, cards, kills, random.Random(seed)
        self.api = world.server.api
        self.acknowledged, self.streamed, self.harm, self.figures = {}, [], Counter(), {}
        self._keys = itertools.count()
        self._reading = True
        self._shifts = model_folder and Shifts(self.api, model_folder, requests=max(6, cards // 500))
        self._kinds = [kind for kind in KINDS if model_folder or "agent" not in KINDS[kind][1]]

    def run(self):
        """Returns what went wrong."""
        reader = threading.Thread(target=self._read_stream, daemon=True)
        reader.start()
        self._add_watches()
        self._renew_budget()
        for kind in self._kinds:
            self._add(1, [kind])
        self._storm()
        self._drain()
        leaks = list(self._calm())
        return [
            *self.world.problems,
            *leaks,
            *self._check_cards(),
            *self._check_landings(),
            *self._check_events(),
            *self._check_leftovers(),
        ]

    def _read_stream(self):
        while self._reading:
            with suppress(NoServer, ApiError):
                for event in self.api.stream(self.streamed[-1]["id"] if self.streamed else 0):
                    self.streamed += [event] if event else []
            time.sleep(0.1)

    def _add_watches(self):
        url = f"http://127.0.0.1:{self.world.site.server_port}/"
        card = {"prompt": "Upgrade", "run": ALONE + ":"}
        watches = self.api.post(
            "/api/watches", [{"name": f"w{n}", "url": url, "card": card} for n in range(WATCHES)]
        )
        for watch in watches:
            self.api.post(f"/api/watches/{watch['id']}/poll")

    def _renew_budget(self):
        if self._shifts:
            self._shifts.renew()

    def _add(self, count, kinds):
        chosen = self.rng.choices(list(kinds), [KINDS[kind][0] for kind in kinds], k=count)
        batch = [{"prompt": kind, "key": str(next(self._keys)), **KINDS[kind][1]} for kind in chosen]
        repo = {"repo": str(self.world.repo)}
        batch = [card | repo if card["prompt"] in ("commit", *LANDING) else card for card in batch]
        # A project each, or a few flaky cards tripped by bad luck would make the breaker trip the rest.
        # Those that land share one, so that their merges are checked together.
        batch = [
            card | {"project": "shop" if card["prompt"] in LANDING else f"p{card['key']}"} for card in batch
        ]
        for card in patiently(self.api.post, "/api/cards", batch):
            self.acknowledged[card["id"]] = card["prompt"]

    def _storm(self):
        world = self.world
        kills = [world.kill_server, world.kill_runner, world.kill_supervisor, world.kill_supervisor]
        others = [
            world.restart_database,
            world.stall_database,
            world.jump_clock,
            *[world.fill_disk] * world.has_own_disk,
        ]
        plan = [*itertools.islice(itertools.cycle(kills), self.kills), *others * (1 + self.kills // 50)]
        self.rng.shuffle(plan)
        for harm in plan:
            self._add(int(self.cards * (1 - CALM_SHARE)) // len(plan), self._kinds)
            # One without a key takes no write lock. It may be added twice, which does no harm.
            keyless = {"prompt": "quick", "project": f"p{next(self._keys)}", **KINDS["quick"][1]}
            self.acknowledged[patiently(self.api.post, "/api/cards", keyless)["id"]] = "quick"
            self._renew_budget()
            patiently(self.api.post, "/api/merges/ready")
            if self.rng.random() < 0.2:
                world.site.release += 1
                patiently(self.api.post, "/api/watches/poll")
            time.sleep(self.rng.uniform(0, 0.6))
            harm(self.rng)
            self.harm[harm.__name__] += 1

    def _drain(self):
        def open_cards(*states):
            # Listing a thousand at every look would take more of the server's time than running them.
            for limit in (10, 1000):
                found = patiently(self.api.get, "/api/cards", state=states, limit=limit)["items"]
                if not all(card["not_before"] for card in found):
                    break
            return found

        def is_drained():
            self._renew_budget()
            waiting = open_cards("ready", "starting", "running")
            if waiting and all(card["not_before"] for card in waiting):
                self.world.clock.jump(60)  # to the end of their retry delays
                self._add(1, ["quick"])
            if waiting:
                return False
            patiently(self.api.post, "/api/merges/ready")
            return not (
                patiently(self.api.get, "/api/merges")["items"] or open_cards("ready", "starting", "running")
            )

        try:
            eventually(is_drained, 300 + self.cards / 5)
        except AssertionError:
            left = [(card["id"], card["why"]) for card in open_cards("ready", "starting", "running")[:10]]
            raise AssertionError(f"Still open: {left} {self.api.get('/api/merges')['items'][:10]}") from None

    def _calm(self):
        process, samples = psutil.Process(self.world.server.process.pid), []
        share = max(1, (self.cards - len(self.acknowledged)) // 4)
        for _ in range(4):
            self._add(share, ["quick", "checked", "hopeless", "commit"])
            self._drain()
            samples.append((process.memory_info().rss / 1e6, process.num_fds()))
        self.figures["server MB and descriptors after each quarter of the calm"] = samples
        (memory, descriptors), (memory_after, descriptors_after) = samples[1], samples[-1]
        if memory_after > memory * 1.1:
            yield f"memory grew: {samples}"
        # Pools open their connections as they need them.
        if descriptors_after > descriptors + 12:
            yield f"descriptors leaked: {samples}"

    def _check_cards(self):
        for watch in self.api.each("/api/watches"):
            self.api.post(f"/api/watches/{watch['id']}/poll")
        self._drain()
        cards = {card["id"]: card for card in self.api.each("/api/cards")}
        self.figures["cards by state"] = dict(Counter(card["state"] for card in cards.values()))
        if (doubled := self.world.ledger / "doubled").exists():
            yield f"two live runs of one card: {doubled.read_text().split()}"
        for number, kind in self.acknowledged.items():
            card = cards.get(number, {"state": "missing", "why": None})
            if kind not in LANDING and card["state"] != KINDS[kind][2]:
                yield f"the {kind} card {number} is {card['state']}: {card['why']}"
            elif kind == "commit":
                work = self.world.repo.git("show", f"{card['branch']}:work", check=False)
                if work != str(number):
                    runs = self.api.get(f"/api/cards/{number}")["runs"]
                    yield f"the commit of card {number} is lost: its branch has {work!r}, after {runs}"
        told = Counter(
            card["created_by"]
            for card in cards.values()
            if f"+release {self.world.site.release}\n" in card["prompt"]
        )
        if self.world.site.release and sorted(told.values()) != [1] * WATCHES:
            yield f"the last release was not told once by each watch: {told}"
        if (audit := self.world.server.cli("audit", status=None)).returncode:
            yield f"the audit is not clean: {audit.stdout}"

    def _check_landings(self):
        cards = [self.api.get(f"/api/cards/{n}") for n, kind in self.acknowledged.items() if kind in LANDING]
        yield from landings.problems(self.world.repo, cards, self.figures)
        if self._shifts:
            yield from self._shifts.problems([card for card in cards if card["agent"]], self.figures)

    def _check_events(self):
        stored = list(self.api.each("/api/events"))
        eventually(lambda: self.streamed[-1]["id"] >= stored[-1]["id"])
        self._reading = False
        if self.streamed[: len(stored)] != stored:
            yield "the stream and the journal differ"
        ended = [event["data"]["outcome"] for event in stored if event["kind"] == "run.ended"]
        self.figures |= {"events": len(stored), "runs by outcome": dict(Counter(ended))}

    def _check_leftovers(self):
        world = self.world
        for card in list(self.api.each("/api/cards", state=["review", "tripped"])):
            self.api.post(f"/api/cards/{card['id']}/done")
        self.api.post("/api/clean")
        # A machine keeps the project's merge worktree for some days.
        worktrees = world.repo.git("worktree", "list").splitlines()[1:]
        if worktrees[1:] or any("/merge-" not in line for line in worktrees):
            yield f"worktrees are left: {worktrees[:4]}"
        with suppress(AssertionError):
            eventually(lambda: not any((world.runner.home / "work").glob("[!m]*/.git")), 30)
        world.server.cli("down")
        world.runner.stop()
        for machine in (world.server, world.runner):
            with suppress(AssertionError):
                eventually(lambda machine=machine: not machine.processes(), 10)
            left = [
                *machine.processes(),
                *(machine.home / "state/runs").iterdir(),
                *(machine.home / "work").glob("[!m]*/.git"),
            ]
            if left:
                yield f"left on the {machine.folder.name}: {left[:5]}"
