"""Wires the merge queue, pull requests and clean-up."""

from tilldawn.api.routes.board import review
from tilldawn.core.clock import HOUR, MINUTE
from tilldawn.review.cleanup import Cleaner
from tilldawn.review.merge_queue import MergeQueue
from tilldawn.review.pull_requests import PullRequestSync
from tilldawn.server.assembly import Assembly


async def install(server: Assembly) -> None:
    core, machine = server.core, server.runner.machine

    loops = core.loops
    queue = MergeQueue(core.journal, server.git, server.name, loops.waker("merges"))
    server.add_worker("merges", queue, "merge.queued", "merge.withdrawn", "merge.checked", "card.said")
    sync = PullRequestSync(core.journal, machine, server.forges, server.name, loops.waker("pull_requests"))
    server.add_worker("pull_requests", sync, "pr.queued")

    cleaner = Cleaner(
        core.journal, machine, server.runner_name, server.fleet.remover, lambda: loops.all["clean_up"].beat()
    )
    every = min(HOUR, max(core.settings.review.clean_after / 2, 1))
    loops.add("clean_up", cleaner.step, every=every, timeout=15 * MINUTE)
    server.routers.append(review.routes(core, server.git, cleaner))
