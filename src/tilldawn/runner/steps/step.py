"""What the executor asks of every step."""

from abc import abstractmethod

from tilldawn.protocol.jobs import StepResult, StepSpec
from tilldawn.runner.context import JobContext


class Step(StepSpec):
    """One stage of a job.

    After a restart every step runs again, so each has to find its finished work instead of repeating it.
    `context.once` and `context.shell` do that.
    """

    async def check_machine(self, context: JobContext) -> None:
        """Raises `JobEnded` if this machine lacks something, before any folder is made."""

    def applies(self, context: JobContext) -> bool:
        """Whether to run, after what the earlier steps found."""
        return True

    @abstractmethod
    async def run(self, context: JobContext) -> StepResult: ...
