"""Runs a card's setup."""

from typing import Literal

from tilldawn.agents.adapter import OutputParser
from tilldawn.core.text import tail
from tilldawn.protocol.jobs import StepResult, Text
from tilldawn.protocol.messages import Outcome
from tilldawn.runner.context import JobContext
from tilldawn.runner.steps.step import Step


class SetupResult(StepResult):
    """Says how the setup failed, if it did."""

    kind: Literal["setup"] = "setup"
    failure: Text | None = None


class Setup(Step):
    """Runs once for each folder, with the network. If it fails, the job ends."""

    kind: Literal["setup"] = "setup"
    command: str

    def applies(self, context: JobContext) -> bool:
        return self.command != context.folder.state.set_up or context.has_begun("setup")

    async def run(self, context: JobContext) -> SetupResult:
        folder, done = context.folder, await context.shell("setup", self.command, network=True)
        if not done.exit.ok:
            outcome = done.exit.outcome or Outcome.ERROR
            error = done.read(OutputParser()).last_output() if outcome is Outcome.ERROR else None
            context.end(outcome, error and f"The setup failed: {error}", f"the setup {done.how}")
            return SetupResult(failure=f"The setup {done.how}.\n{tail(done.output)}".strip())
        await context.once("left out", lambda: folder.leave_out(context.machine.is_disposable))
        folder.state.set_up = self.command
        folder.remember()
        return SetupResult()
