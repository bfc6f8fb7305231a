"""Tests the tests: if the work changes the files that define its check, runs it without those changes."""

import asyncio
import shutil
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import Field

from tilldawn.core.fingerprints import key_of
from tilldawn.core.text import tail
from tilldawn.git.process import as_text
from tilldawn.options.declaration import PROJECT_FILE
from tilldawn.protocol.jobs import StepResult, Text
from tilldawn.runner.check_files import names
from tilldawn.runner.check_files.variants import SplitChange
from tilldawn.runner.context import CommandResult, JobContext
from tilldawn.runner.steps.check import CheckResult
from tilldawn.runner.steps.commit import CommitResult
from tilldawn.runner.steps.setup import SetupAgain
from tilldawn.runner.steps.step import Step
from tilldawn.runner.workspace import leftovers
from tilldawn.runner.workspace.git_folder import GitFolder
from tilldawn.runner.workspace.manifests import is_manifest

MAX_LISTED = 200
Files = Annotated[list[Text], Field(max_length=MAX_LISTED)]


class ExamineResult(StepResult):
    """What kinds of files a commit changes, and what its check says with either side's tests."""

    kind: Literal["examine"] = "examine"
    commit: Text | None = None
    check_files: Files = []
    """The changed files that define the check."""
    has_rerun: bool = False
    failure: Text | None = None
    """How the check fails with the base's versions of them."""
    proved: bool | None = None
    """The work's tests fail on the base's code."""
    removed_tests: Files = []
    manifests: Files = []
    workflows: Files = []
    workflows_key: Text = ""
    """Changes with their content."""
    since: Text | None = None
    """Where the card's own change starts."""


class Examine(Step):
    """Runs once for each commit, and runs no command unless `check_files` have changed."""

    kind: Literal["examine"] = "examine"
    command: str | None
    dir: str | None = None
    known: ExamineResult | None = None
    """From an earlier run."""

    def applies(self, context: JobContext) -> bool:
        return context.last(CommitResult).has_work and not context.exhausted

    async def run(self, context: JobContext) -> ExamineResult:
        async def examined() -> dict[str, Any]:
            return (await self._examine(context)).model_dump()

        if self.known and self.known.commit == context.last(CommitResult).head:
            return self.known
        return ExamineResult(**await context.once("examined", examined))

    async def _examine(self, context: JobContext) -> ExamineResult:
        folder, options = context.folder, context.job.options
        assert isinstance(folder, GitFolder)
        split = await SplitChange.of(await folder.own_change(), self.command, self.dir or "", options.tests)
        may_rerun = bool(context.last(CheckResult).passed) and not options.trust_tests
        ignored = await context.once("ignored check files", lambda: _ignored(folder)) if may_rerun else []
        found = ExamineResult(
            commit=split.change.commit,
            check_files=_listed([*split.check_files, *ignored]),
            removed_tests=_listed(await split.removed_tests()),
            manifests=_listed(path for path in split.old if is_manifest(path) or path == PROJECT_FILE),
            workflows=_listed(
                workflows := {path: new for path, new in split.new.items() if names.is_workflow(path)}
            ),
            workflows_key=key_of(ascii(workflows))[:12],
            since=split.change.since,
        )
        if not (found.check_files and may_rerun):
            return found
        failure, proved = None, False if split.check_files else None
        if any([await step.builds(context) for step in context.job.steps if isinstance(step, SetupAgain)]):
            proved = None  # the tests would see the work's build, whichever code is there
        elif split.check_files and split.has_code:
            done = await self._check(context, folder, "check-proof", await split.with_base_code(), [])
            proved = None if done.exit.outcome else not done.exit.ok
        # Last, so that what a check builds is left as the work's code makes it, for a reviewer or `try`.
        if split.differs_from_base_check or ignored:
            done = await self._check(context, folder, "check-base", await split.with_base_check(), ignored)
            failure = None if done.exit.ok else f"The check {done.how}.\n{tail(done.output)}".strip()
        return found.model_copy(update={"has_rerun": True, "failure": failure, "proved": proved})

    async def _check(
        self, context: JobContext, folder: GitFolder, name: str, tree: str, hidden: list[str]
    ) -> CommandResult:
        aside, sides = (
            context.files / "aside",
            ("work's code and the base's tests", "base's code and the work's tests"),
        )

        def move(paths: list[str], is_away: bool) -> None:
            for index, path in enumerate(paths):
                ends = [folder.path / path, aside / str(index)][:: 1 if is_away else -1]
                if all(end.parent.resolve() == end.parent for end in ends) and ends[0].exists():
                    shutil.move(ends[0], ends[1])
            leftovers.forget_compiled(folder.path, paths)

        async def swap() -> None:
            context.say(f"running the check with the {sides[name == 'check-proof']}")
            await folder.swap_in(tree)
            aside.mkdir(exist_ok=True)
            await asyncio.to_thread(move, hidden, True)

        async def swap_back() -> None:
            await folder.swap_back()
            await asyncio.to_thread(move, hidden, False)

        await context.once(f"swapped for {name}", swap)
        return await context.tidied(name, context.locked_shell(name, str(self.command), self.dir), swap_back)


async def _ignored(folder: GitFolder) -> list[str]:
    """Such as a `conftest.py` that the work has hidden from git. The setup's own files do not count."""
    listed = await folder.worktree.untracked("--ignored", "--exclude-standard")
    others = set(listed).difference(folder.state.generated, folder.state.private)
    return sorted(path for path in others if names.is_configuration(path) or path.endswith("conftest.py"))


def _listed(paths: Iterable[str]) -> list[str]:
    return sorted(map(as_text, paths))[:MAX_LISTED]
