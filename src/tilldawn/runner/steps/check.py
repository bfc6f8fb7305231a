"""Runs a card's check."""

import re
from typing import Literal

from pydantic import Field

from tilldawn.core.fingerprints import key_of, mask
from tilldawn.core.text import tail
from tilldawn.git.process import as_text
from tilldawn.protocol.jobs import StepResult, Text
from tilldawn.runner.context import CommandResult, JobContext
from tilldawn.runner.steps.commit import MAX_LISTED, CommitResult
from tilldawn.runner.steps.setup import SetupResult
from tilldawn.runner.steps.step import Step

_IN_SUBMODULE = "Changes inside a submodule cannot be committed to this branch. Undo them by hand, or ask: "

_PROTECTED = "Protected paths were changed. Restore them, or ask: "

# As dash, bash and zsh say it.
_NOT_FOUND = re.compile(r"([^\s:]+): (?:(?:command )?not found|No such file or directory)$", re.MULTILINE)


class CheckResult(StepResult):
    """Whether the work is good, and if not, why."""

    kind: Literal["check"] = "check"
    passed: bool | None = None
    """None if nothing was checked."""
    failure: Text | None = None
    """A sentence, and under it the end of the output."""
    fingerprint: Text | None = None
    """Equal for failures whose masked output is equal."""
    missing_program: Text | None = None
    """What the shell did not find, if the check exited with status 127."""
    unresolved: list[Text] = Field(default=[], max_length=MAX_LISTED)
    """The files that still hold conflict markers."""
    protected: list[Text] = Field(default=[], max_length=MAX_LISTED)
    """The protected files that have changed."""


class Check(Step):
    """Fails if conflict markers remain or protected paths have changed. Then it runs the command, if any."""

    kind: Literal["check"] = "check"
    command: str | None
    dir: str | None = None

    def applies(self, context: JobContext) -> bool:
        return context.may_evaluate

    async def run(self, context: JobContext) -> CheckResult:
        context.begin_evaluating()
        if conflicts := await context.folder.unresolved():
            failure = tail(f"Conflict markers remain in: {', '.join(conflicts)}")
            return CheckResult(passed=False, failure=failure, unresolved=_listed(conflicts))
        protect = [] if context.job.workspace.is_disposable else context.job.options.protect
        if protect and (touched := await context.once("protected", lambda: context.folder.touched(protect))):
            failure = _PROTECTED + tail(", ".join(touched[:20]))
            return CheckResult(passed=False, failure=failure, protected=_listed(touched))
        if problem := context.last(SetupResult).failure:
            return CheckResult(passed=False, failure=problem, fingerprint=key_of(mask(problem)))
        if edited := await context.once("edited submodules", context.folder.edited_submodules):
            return CheckResult(passed=False, failure=_IN_SUBMODULE + tail(", ".join(edited)))
        if self.command is None:
            return CheckResult()
        done = await context.tidied("check", self._run_with_fixes(context, self.command))
        if done.exit.ok:
            return CheckResult(passed=True)
        return CheckResult(
            passed=False,
            failure=f"The check {done.how}.\n{tail(done.output)}".strip(),
            fingerprint=key_of(mask(f"{done.how}\n{done.output}", folder=str(context.folder.path))),
            missing_program=_missing_program(done),
        )

    async def _run_with_fixes(self, context: JobContext, command: str) -> CommandResult:
        """If the check fixes files and fails, as pre-commit does, commits them and runs it once more."""
        done = await context.locked_shell("check", command, self.dir)

        async def commit_fixes() -> str | None:
            is_run = not context.job.workspace.is_disposable and done.exit.outcome is None
            if is_run and await context.folder.has_edits():
                return await context.folder.save_edits("Apply the fixes that the check made")
            return None

        if done.exit.ok or (head := await context.once("check fixes", commit_fixes)) is None:
            return done
        context.results.append(context.last(CommitResult).model_copy(update={"head": head, "has_work": True}))
        return await context.locked_shell("check-again", command, self.dir)


def _listed(paths: list[str]) -> list[str]:
    return [*map(as_text, paths[:MAX_LISTED])]


def _missing_program(done: CommandResult) -> str | None:
    if done.exit.code != 127:
        return None
    return str(["a program", *_NOT_FOUND.findall(done.output)][-1])
