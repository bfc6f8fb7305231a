"""Wires the issue triggers."""

from tilldawn.api.routes import issues
from tilldawn.server.assembly import Assembly
from tilldawn.triggers.issues.commands import IssueTriggerValidator
from tilldawn.triggers.issues.poller import IssuePoller


async def install(server: Assembly) -> None:
    core, machine, wake = server.core, server.runner.machine, server.core.loops.waker("issues")
    poller = IssuePoller(core.journal, core.validator, server.forges, machine, server.name, wake)
    server.add_worker("issues", poller, "issue.added", "issue.edited", "issue.resumed")
    server.routers.append(
        issues.routes(core, IssueTriggerValidator(core.validator, server.git, server.forges))
    )
