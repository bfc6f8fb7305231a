"""Wires the merge queue, pull requests and clean-up."""

from tilldawn.api.routes.board import diff_content, review
from tilldawn.core.clock import HOUR, MINUTE
from tilldawn.review.cleanup import Cleaner
from tilldawn.review.inspection import Inspector
from tilldawn.review.merge_queue import MergeQueue
from tilldawn.review.pull_requests import PullRequestSync
from tilldawn.review.requests import ReviewDesk
from tilldawn.server.assembly import Assembly


async def install(server: Assembly) -> None:
    core, machine = server.core, server.runner.machine

    loops = core.loops
    queue = MergeQueue(core.journal, machine, server.name, loops.waker("merges"))
    news = ("merge.queued", "merge.withdrawn", "merge.checked", "merge.resumed", "card.said", "card.edited")
    server.add_worker("merges", queue, *news)
    inspector = Inspector(core.journal, machine, server.snapshots, server.fleet.workspaces.refresh)
    loops.add("hand_edits", inspector.step, every=MINUTE, timeout=15 * MINUTE)
    desk = ReviewDesk(core.journal, server.git, inspector)
    server.wake_on(loops.add("auto_merge", desk.merge_automatically, every=MINUTE), "merge.due")
    sync = PullRequestSync(core.journal, machine, server.forges, server.name, loops.waker("pull_requests"))
    server.add_worker("pull_requests", sync, "pr.queued")

    cleaner = Cleaner(
        core.journal, machine, server.runner_name, server.fleet.remover, lambda: loops.all["clean_up"].beat()
    )
    every = min(HOUR, max(core.settings.review.clean_after / 2, 1))
    loops.add("clean_up", cleaner.step, every=every, timeout=15 * MINUTE)
    server.routers += [review.routes(core, desk, cleaner), diff_content.routes(desk)]
