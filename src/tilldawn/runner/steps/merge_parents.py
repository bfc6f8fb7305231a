"""Merges in the commits that a card builds on."""

from typing import Annotated, Literal

from pydantic import Field

from tilldawn.core.fields import COMMIT, MAX_LIST
from tilldawn.protocol.jobs import StepResult
from tilldawn.runner.context import JobContext
from tilldawn.runner.steps.step import Step


class MergeParentsResult(StepResult):
    """What the branch has taken in."""

    kind: Literal["merge_parents"] = "merge_parents"
    is_done: bool = False
    parents: dict[int, Annotated[str, Field(pattern=f"^({COMMIT.pattern})$")]] = Field(
        {}, max_length=MAX_LIST
    )


class MergeParents(Step):
    """Merges the commits that the workspace's source lists. Conflicts are committed with their markers."""

    kind: Literal["merge_parents"] = "merge_parents"

    def applies(self, context: JobContext) -> bool:
        source = context.job.workspace.source
        return bool(source and source.to_merge)

    async def run(self, context: JobContext) -> MergeParentsResult:
        return MergeParentsResult(
            is_done=True, parents=await context.once("merged parents", context.folder.catch_up)
        )
