"""Commits what is in the folder, before and after an agent works there."""

from dataclasses import astuple
from typing import Any, Literal

from pydantic import Field

from tilldawn.git.process import as_text
from tilldawn.protocol.jobs import StepResult, Text
from tilldawn.runner.context import JobContext
from tilldawn.runner.steps.step import Step
from tilldawn.runner.workspace.folders import Saved

BEFORE = "before"
MAX_LISTED = 50


class CommitResult(StepResult):
    """Where the branch stands."""

    kind: Literal["commit"] = "commit"
    head: str | None = None
    changed: bool = False
    """This job changed something."""
    has_work: bool = False
    """The folder differs from how the card began."""
    left_out: list[Text] = Field(default=[], max_length=MAX_LISTED)
    """The files and folders that are too large to commit."""


class Baseline(Step):
    """Commits what a setup or a person left, so that it is not taken for the agent's work."""

    kind: Literal["baseline"] = "baseline"

    async def run(self, context: JobContext) -> CommitResult:
        async def save() -> tuple[Any, ...]:
            return astuple(await context.folder.begin())

        return CommitResult(head=Saved(*await context.once(BEFORE, save)).head)


class Commit(Step):
    """Commits the agent's work, however the agent ended. It follows a `Baseline`."""

    kind: Literal["commit"] = "commit"
    title: str

    async def run(self, context: JobContext) -> CommitResult:
        async def save() -> tuple[Any, ...]:
            trailers = f"Tilldawn-Card: {context.job.card}\nTilldawn-Run: {context.job.run}"
            message = "\n\n".join(filter(None, (self.title, context.summary, trailers)))
            return astuple(await context.folder.save(message))

        before, after = Saved(*context.recall(BEFORE)), Saved(*await context.once("after", save))
        context.has_changed = after.content != before.content
        has_work = context.folder.has_work(before, after)
        left_out = [*map(as_text, context.folder.state.left_out[:MAX_LISTED])]
        return CommitResult(
            head=after.head, changed=context.has_changed, has_work=has_work, left_out=left_out
        )
