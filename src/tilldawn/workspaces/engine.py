"""Keeps the snapshots of this machine's checkouts current. It needs no database, so a runner can have one."""

import asyncio
import math
from collections.abc import Callable, Iterable
from pathlib import Path

from tilldawn.background.keyed_tasks import KeyedTasks
from tilldawn.background.loops import Wake
from tilldawn.config.workspaces import WorkspacesSettings
from tilldawn.core.clock import MINUTE, Clock
from tilldawn.core.fields import Model
from tilldawn.git.checkout import Checkout
from tilldawn.git.process import Git
from tilldawn.git.process_pool import Urgency
from tilldawn.git.state.facts import CommitFacts
from tilldawn.git.state.watcher import Watcher
from tilldawn.workspaces.due_queue import Due, DueQueue
from tilldawn.workspaces.fetcher import GitFetcher
from tilldawn.workspaces.pace import QUIET, VIEW_LASTS, ChangeDebounce, Polling
from tilldawn.workspaces.reader import Reader, RepositoryCaches, SnapshotTarget
from tilldawn.workspaces.snapshot import Snapshot
from tilldawn.workspaces.tracking import TrackedRepository, TrackedWorkspace

READINGS_AT_ONCE = 5
"""With two fetches beside them, this leaves one slot of the git process pool free."""
SWEEP_GAP = 15.0
SWEEP_AGE = 5 * MINUTE
HEAD_START = 30.0
"""The priority, in seconds, of an observed change over a first reading or a poll."""


Deliver = Callable[[int, Snapshot], None]
"""Receives each new snapshot, with the id of its workspace."""


class EngineStats(Model):
    """How much the engine watches and how much work it has done, for `status`."""

    followed: int
    polled: int
    inotify_watches: int
    inotify_budget: int
    readings: int
    git_processes: int


class Engine:
    """Decides when to read each checkout, from file events, polls and requests."""

    def __init__(
        self, git: Git, clock: Clock, settings: WorkspacesSettings, deliver: Deliver, wake: Wake
    ) -> None:
        self._git, self._clock, self._deliver, self._wake = git, clock, deliver, wake
        self._watcher = Watcher(settings.inotify_budget)
        self._fetcher = GitFetcher(git, clock, settings, self._publish, wake)
        self._readings: KeyedTasks[TrackedWorkspace] = KeyedTasks(self._after_reading)
        self._agenda: DueQueue[TrackedWorkspace] = DueQueue(self._turn_of)
        self._tracked: dict[int, TrackedWorkspace] = {}
        self._targets: dict[int, SnapshotTarget] = {}
        self._origins: dict[Path, TrackedRepository] = {}
        self._next_step = self._next_sweep = -math.inf
        self._count = 0
        self._polled = 0
        """As of the last sweep."""

    def follow_only(self, targets: dict[int, SnapshotTarget]) -> None:
        """Follows exactly these checkouts. Those that it follows already are not disturbed."""
        for key in [key for key, target in self._targets.items() if target != targets.get(key)]:
            self.forget(key)
        for key, target in targets.items():
            if key not in self._targets:
                self.follow(key, target)

    def follow(self, key: int, target: SnapshotTarget) -> None:
        checkout = Checkout.at(target.path, target.git_dir)
        common_dir = checkout.common_dir
        if (origin := self._origins.get(common_dir)) is None:
            shared = RepositoryCaches(CommitFacts(self._git, common_dir))
            origin = TrackedRepository(
                common_dir, shared, self._fetcher.schedule(), self._watcher, self._on_change
            )
            self._origins[common_dir] = origin
            self._fetcher.agenda.plan(origin)
        reader = Reader(self._git, origin.shared, checkout, target.base)
        tracked = self._tracked[key] = TrackedWorkspace(key, origin, reader, self._watcher, self._on_change)
        self._targets[key] = target
        tracked.polling.due = self._clock.awake()
        origin.worktrees.add(tracked)
        self._agenda.plan(tracked)
        self._wake()

    def forget(self, key: int) -> None:
        if tracked := self._tracked.pop(key, None):
            del self._targets[key]
            self._readings.cancel(tracked)
            self._agenda.drop(tracked)
            _release(tracked.waiters)
            tracked.unwatch()
            tracked.origin.worktrees.remove(tracked)
            if not tracked.origin.worktrees:
                self._origins.pop(tracked.origin.common_dir).tree.clear()
                self._fetcher.agenda.drop(tracked.origin)

    def set_running(self, keys: set[int]) -> None:
        """Says in which workspaces agents run."""
        for key, tracked in self._tracked.items():
            if tracked.is_running != (key in keys):
                tracked.is_running = key in keys
                if not tracked.is_watched:
                    self._on_change(tracked, None)

    def view(self, keys: Iterable[int]) -> None:
        now = self._clock.awake()
        for tracked in self._tracked_among(keys):
            was_in_use, tracked.viewed_until = tracked.is_in_use(now), now + VIEW_LASTS
            if tracked.snapshot and not was_in_use:
                tracked.polling = Polling(due=now)
                self._agenda.plan(tracked)
                self._wake()

    def deliver_again(self, keys: Iterable[int]) -> None:
        """Delivers the latest snapshots once more, for a receiver that has just connected."""
        for tracked in self._tracked_among(keys):
            self._publish(tracked)

    async def refresh(self, keys: Iterable[int]) -> None:
        """Returns once each workspace has had a full reading that began after this call."""
        turns = []
        for tracked in self._tracked_among(keys):
            turns.append(asyncio.get_running_loop().create_future())
            tracked.waiters.append(turns[-1])
            self._agenda.plan(tracked)
        self._start_readings(self._clock.awake())
        await asyncio.gather(*turns)

    async def step(self) -> float:
        """Starts what is due, and returns the seconds until more is."""
        now = self._clock.awake()
        if now >= self._next_sweep:
            self._sweep(now)
        sweep = self._next_sweep if self._tracked else math.inf
        self._next_step = min(self._start_readings(now), self._fetcher.start(), sweep)
        self._readings.raise_crash()
        self._fetcher.tasks.raise_crash()
        return self._next_step - now

    async def close(self) -> None:
        for key in list(self._tracked):
            self.forget(key)
        await self._readings.close()
        await self._fetcher.tasks.close()
        self._watcher.close()

    def stats(self) -> EngineStats:
        now = self._clock.awake()
        return EngineStats(
            followed=len(self._tracked),
            polled=sum(each.is_in_use(now) and not each.is_watched for each in self._tracked.values()),
            inotify_watches=len(self._watcher),
            inotify_budget=self._watcher.budget,
            readings=self._count,
            git_processes=self._git.started,
        )

    def _tracked_among(self, keys: Iterable[int]) -> list[TrackedWorkspace]:
        return [self._tracked[key] for key in keys if key in self._tracked]

    def _on_change(self, tracked: TrackedWorkspace, paths: set[str] | None) -> None:
        tracked.changes.note(self._clock.awake(), paths)
        self._agenda.plan(tracked)
        if tracked.changes.due < self._next_step:
            self._wake()

    def _turn_of(self, tracked: TrackedWorkspace) -> Due:
        """A workspace that is being read is scheduled again when that reading ends."""
        is_free = self._tracked.get(tracked.key) is tracked and tracked not in self._readings
        due = tracked.due(self._clock.awake()) if is_free else math.inf
        return Due(due, min(due, tracked.changes.due - HEAD_START))

    def _after_reading(self, tracked: TrackedWorkspace) -> None:
        self._agenda.plan(tracked)
        if self._start_readings(self._clock.awake()) < self._next_step or self._readings.crash:
            self._wake()

    def _sweep(self, now: float) -> None:
        """Releases unused inotify watches, and rereads one workspace for changes that raise no event."""
        self._next_sweep, self._polled = now + SWEEP_GAP, self.stats().polled
        resting = [each for each in self._tracked.values() if each.snapshot and each not in self._readings]
        for tracked in resting:
            if not tracked.is_in_use(now):
                tracked.files.clear()
                tracked.has_changed = False
            self._agenda.plan(tracked)  # it may have lost watches that it shares with others
        oldest = min(resting, key=lambda each: each.read_whole_at, default=None)
        if oldest and now - oldest.read_whole_at >= SWEEP_AGE:
            oldest.changes.note(now - QUIET, None)
            self._agenda.plan(oldest)

    def _start_readings(self, now: float) -> float:
        """Returns when the next reading is due. One that is overdue starts when another ends."""
        while tracked := self._agenda.first(now):
            if len(self._readings) >= READINGS_AT_ONCE + bool(tracked.waiters):
                break
            self._agenda.drop(tracked)
            self._readings.start(tracked, self._read)
        return self._agenda.next_due

    async def _read(self, tracked: TrackedWorkspace) -> None:
        # Requests that arrive from now on share the next reading.
        waiters, tracked.waiters = tracked.waiters, []
        try:
            was_watched, was_git_watched = tracked.is_watched, tracked.is_git_watched
            await tracked.watch_before_reading(self._clock.awake())
            changes, tracked.changes = tracked.changes, ChangeDebounce()
            paths = changes.paths if was_watched and not waiters else None
            began, urgency = self._watcher.now(), Urgency.WAITED_FOR if waiters else Urgency.BACKGROUND
            is_poll = was_git_watched and not was_watched and not waiters and changes.paths == set()
            reading = tracked.reader.read(self._clock.now(), paths, urgency, began if is_poll else None)
            self._record(tracked, await reading)
            if paths is None:
                tracked.read_whole_at = self._clock.awake()
            _release(waiters)
            await tracked.watch_after_reading(self._clock.awake(), began)
        except Exception as error:
            tracked.reader.status = None
            self._record(
                tracked, Snapshot.of(self._clock.now(), {}, f"tilldawn failed: {type(error).__name__}")
            )
            raise
        finally:
            _release(waiters)

    def _record(self, tracked: TrackedWorkspace, snapshot: Snapshot) -> None:
        now = self._clock.awake()
        if tracked.snapshot and snapshot.differs_from(tracked.snapshot):
            tracked.polling.found_change(now)
            tracked.has_changed = True
        else:
            tracked.polling.found_no_change(now, 0 if tracked.is_busy else self._polled)
        tracked.snapshot = snapshot
        self._count += 1
        self._publish(tracked)

    def _publish(self, tracked: TrackedWorkspace) -> None:
        if snapshot := tracked.snapshot:
            error = tracked.origin.fetching.error
            self._deliver(
                tracked.key, snapshot.model_copy(update={"fetch_error": error}) if error else snapshot
            )


def _release(waiters: list[asyncio.Future[None]]) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(None)
