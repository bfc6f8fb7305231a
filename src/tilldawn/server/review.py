"""Wires the merge queue, pull requests and clean-up."""

from tilldawn.api.routes import review
from tilldawn.clock import HOUR, MINUTE
from tilldawn.review.cleaning import Cleaner
from tilldawn.review.merging import MergeQueue
from tilldawn.review.publishing import Publisher
from tilldawn.server.assembly import Assembly


async def install(server: Assembly) -> None:
    core, machine = server.core, server.runner.machine

    queue = MergeQueue(core.journal, machine, server.name)
    merging = core.loops.add("merges", queue.step, every=MINUTE)
    queue.crew.wake = merging.wake
    server.wake_on(merging, "merge.queued", "merge.withdrawn")
    server.stack.push_async_callback(queue.crew.close)

    publisher = Publisher(core.journal, machine, server.name)
    publishing = core.loops.add("pull_requests", publisher.step, every=MINUTE)
    publisher.crew.wake = publishing.wake
    server.wake_on(publishing, "pr.queued")
    server.stack.push_async_callback(publisher.crew.close)

    cleaner = Cleaner(core.journal, machine, server.runner_name, server.fleet.disposer)
    every = min(HOUR, max(core.settings.review.clean_after / 2, 1))
    cleaner.beat = core.loops.add("clean_up", cleaner.step, every=every, patience=15 * MINUTE).beat

    server.routers.append(review.routes(core, server.git, cleaner))
