"""Merges in the commits that a card builds on."""

from typing import Literal

from tilldawn.protocol.jobs import StepResult
from tilldawn.runner.context import JobContext
from tilldawn.runner.steps.step import Step


class MergeParentsResult(StepResult):
    """How many files were left with conflict markers."""

    kind: Literal["merge_parents"] = "merge_parents"
    conflicts: int = 0


class MergeParents(Step):
    """Merges the commits that the workspace's source lists. Conflicts are committed with their markers."""

    kind: Literal["merge_parents"] = "merge_parents"

    def applies(self, context: JobContext) -> bool:
        source = context.job.workspace.source
        return bool(source and source.merges)

    async def run(self, context: JobContext) -> MergeParentsResult:
        await context.once("merged parents", context.folder.catch_up)
        return MergeParentsResult(conflicts=len(context.folder.state.conflicts))
