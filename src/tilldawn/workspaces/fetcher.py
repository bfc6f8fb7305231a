"""Fetches each repository now and then, so that `behind` means something."""

import math
from collections.abc import Callable

from tilldawn.background.keyed_tasks import KeyedTasks
from tilldawn.config.workspaces import WorkspacesSettings
from tilldawn.core.clock import Clock
from tilldawn.git.fetch import fetch, refspecs
from tilldawn.git.process import Git, GitError, GitTimeout
from tilldawn.git.process_pool import Urgency
from tilldawn.workspaces.due_queue import Due, DueQueue
from tilldawn.workspaces.pace import FIRST_FETCH, FetchSchedule
from tilldawn.workspaces.tracking import TrackedRepository, TrackedWorkspace

FETCHES_AT_ONCE = 2


class GitFetcher:
    """Runs the background fetches that are due, a few at a time."""

    def __init__(
        self,
        git: Git,
        clock: Clock,
        settings: WorkspacesSettings,
        show: Callable[[TrackedWorkspace], None],
        on_end: Callable[[], None],
    ) -> None:
        self._git, self._clock, self._settings, self._show = git, clock, settings, show
        self._on_end = on_end
        self.tasks: KeyedTasks[TrackedRepository] = KeyedTasks(self._ended)
        self.agenda: DueQueue[TrackedRepository] = DueQueue(
            lambda origin: Due(origin.fetching.due, origin.fetching.due)
        )

    def schedule(self) -> FetchSchedule:
        """For a repository that is new to us. Its first readings come first."""
        first = self._clock.awake() + FIRST_FETCH if self._settings.fetch else math.inf
        return FetchSchedule(first, self._settings.fetch_every, self._settings.fetch_timeout)

    def start(self) -> float:
        """Starts those that are due, and returns when the next is."""
        now = self._clock.awake()
        while (origin := self.agenda.first(now)) and len(self.tasks) < FETCHES_AT_ONCE:
            self.agenda.drop(origin)
            origin.fetching.due = now + origin.fetching.every
            self.tasks.start(origin, self._fetch)
        return self.agenda.next_due

    def _ended(self, origin: TrackedRepository) -> None:
        if origin.worktrees:
            self.agenda.plan(origin)
        self._on_end()

    async def _fetch(self, origin: TrackedRepository) -> None:
        fetching, shown = origin.fetching, origin.fetching.error
        checkouts = (tracked.reader.checkout for tracked in origin.worktrees)
        if (checkout := next((each for each in checkouts if each.path.is_dir()), None)) is None:
            return
        try:
            config = (await origin.shared.facts.read_only_git(checkout, Urgency.BACKGROUND)).config
            if refspecs(config):
                await fetch(self._git, origin.common_dir, config, fetching.timeout)
        except GitTimeout as error:
            fetching.timed_out(self._clock.awake(), str(error))
        except GitError as error:
            fetching.failed(self._clock.awake(), str(error)[:1000])
        else:
            fetching.succeeded(self._clock.awake())
        if fetching.error != shown:
            for tracked in origin.worktrees:
                self._show(tracked)
