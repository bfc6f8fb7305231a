"""Wires the merge queue, pull requests and clean-up."""

import secrets

from tilldawn.api.routes import review
from tilldawn.clock import HOUR, MINUTE
from tilldawn.home import read_or_create
from tilldawn.review.cleaning import Cleaner
from tilldawn.review.merging import MergeQueue
from tilldawn.review.publishing import Publisher
from tilldawn.server.assembly import Assembly


async def install(server: Assembly) -> None:
    core, machine = server.core, server.runner.machine
    identity = read_or_create(core.home.state / "claimant", lambda: secrets.token_hex(8))

    queue = MergeQueue(core.journal, machine, identity)
    queue.crew.wake = wake = core.loops.add("merges", queue.step, every=MINUTE).wake
    server.on_commit(lambda kinds: wake() if "merge.queued" in kinds or "merge.withdrawn" in kinds else None)
    server.stack.push_async_callback(queue.crew.close)

    publisher = Publisher(core.journal, machine, identity)
    publisher.crew.wake = core.loops.add("pull_requests", publisher.step, every=MINUTE).wake
    server.on_commit(lambda kinds: publisher.crew.wake() if "pr.queued" in kinds else None)
    server.stack.push_async_callback(publisher.crew.close)

    cleaner = Cleaner(core.journal, machine, server.runner_name, server.fleet.disposer)
    every = min(HOUR, max(core.settings.review.clean_after / 2, 1))
    cleaner.beat = core.loops.add("clean_up", cleaner.step, every=every, patience=15 * MINUTE).beat

    server.routers.append(review.routes(core, server.git, cleaner))
