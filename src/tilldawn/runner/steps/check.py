"""Runs a card's check."""

import re
from typing import Literal

from tilldawn.core.fingerprints import key_of, mask
from tilldawn.core.text import tail
from tilldawn.protocol.jobs import StepResult, Text
from tilldawn.runner.context import CommandResult, JobContext
from tilldawn.runner.steps.step import Step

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


class Check(Step):
    """Fails if conflict markers remain, and otherwise runs the command, if there is one."""

    kind: Literal["check"] = "check"
    command: str | None

    def applies(self, context: JobContext) -> bool:
        return context.may_evaluate

    async def run(self, context: JobContext) -> CheckResult:
        context.begin_evaluating()
        if conflicts := await context.folder.unresolved():
            return CheckResult(
                passed=False, failure=tail(f"Conflict markers remain in: {', '.join(conflicts)}")
            )
        if self.command is None:
            return CheckResult()
        done = await context.tidied("check", context.locked_shell("check", self.command))
        if done.exit.ok:
            return CheckResult(passed=True)
        return CheckResult(
            passed=False,
            failure=f"The check {done.how}.\n{tail(done.output)}".strip(),
            fingerprint=key_of(mask(f"{done.how}\n{done.output}", folder=str(context.folder.path))),
            missing_program=_missing_program(done),
        )


def _missing_program(done: CommandResult) -> str | None:
    if done.exit.code != 127:
        return None
    return str(["a program", *_NOT_FOUND.findall(done.output)][-1])
