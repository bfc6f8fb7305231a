"""Runs a card's setup: before its first run, and again when what it has made is out of date."""

from typing import Literal

from tilldawn.agents.adapter import OutputParser
from tilldawn.core.text import tail
from tilldawn.protocol.jobs import JobKind, StepResult, Text
from tilldawn.protocol.messages import Outcome
from tilldawn.runner.check_files import setups
from tilldawn.runner.context import CommandResult, JobContext, JobEnded
from tilldawn.runner.job_sandbox import NetworkAccess
from tilldawn.runner.steps.step import Step
from tilldawn.runner.workspace.git_folder import GitFolder

_UNTRUSTED_HINT = (
    "An untrusted setup reaches only the project's hosts. The owner can grant others with --allow-host, "
    "or record them with `tilldawn doctor --repo PATH --setup COMMAND`."
)


class SetupResult(StepResult):
    """Says how the setup failed, if it did."""

    kind: Literal["setup"] = "setup"
    failure: Text | None = None
    lacked_grants: bool = False
    """It failed on an agent's code, where it does not get the grants for a setup."""


class Setup(Step):
    """Runs once for each folder. If it fails, the job ends."""

    kind: Literal["setup"] = "setup"
    command: str
    dir: str | None = None

    def applies(self, context: JobContext) -> bool:
        return self.command != context.folder.state.set_up or context.has_begun("setup")

    async def run(self, context: JobContext) -> SetupResult:
        is_trusted = context.job.purpose is not JobKind.MERGE_CHECK and context.sandboxes(self.command)
        is_trusted = is_trusted and not context.job.options.untrusted_setup
        is_trusted = is_trusted and await context.once("setup is trusted", context.folder.is_untouched)
        done = await (
            self._run_trusted(context) if is_trusted else self._run(context, "setup", NetworkAccess.PROJECT)
        )
        if done.exit.ok:
            return SetupResult()
        outcome = done.exit.outcome or Outcome.ERROR
        error = done.read(OutputParser()).last_output() if outcome is Outcome.ERROR else None
        if error and context.job.options.untrusted_setup and context.sandbox.logged_hosts("blocked"):
            error += f"\n{_UNTRUSTED_HINT}"
        context.end(outcome, error and f"The setup failed: {error}", f"the setup {done.how}")
        return _failure(context, done, has_grants=is_trusted or not context.sandboxes(self.command))

    async def _run_trusted(self, context: JobContext) -> CommandResult:
        if not context.has_begun("setup"):
            for folder in {context.folder.path, context.working_folder(self.dir)}:
                context.sandbox.record_registries(folder)
            context.sandbox.furnish_home(is_trusted=True)
        done = await self._run(context, "setup", NetworkAccess.TRUSTED)
        if not context.has_begun("agent*"):
            context.sandbox.remove_setup_tokens()
            context.sandbox.furnish_home()
        return done

    async def _run(self, context: JobContext, name: str, access: NetworkAccess) -> CommandResult:
        done = await context.shell(name, self.command, self.dir, access)
        if done.exit.ok:
            await context.once(f"recorded {name}", lambda: self.record(context))
        return done

    async def builds(self, context: JobContext) -> bool:
        """Whether it makes something of the code, which a check would then test in the code's place."""
        folder = context.folder
        return isinstance(folder, GitFolder) and setups.builds(
            await setups.followed(folder.worktree, self.command, self.dir)
        )

    async def record(self, context: JobContext) -> None:
        """Notes that it has succeeded in this folder."""
        folder = context.folder
        await folder.after_setup(context.machine.is_disposable)
        folder.state.set_up, folder.state.manifests = self.command, await folder.manifests()
        folder.remember()


class SetupAgain(Setup):
    """Runs the setup after the agent, if a manifest or code that it builds has changed.

    A failure fails the check.
    """

    kind: Literal["setup_again"] = "setup_again"  # type: ignore[assignment]

    def applies(self, context: JobContext) -> bool:
        return context.may_evaluate

    async def run(self, context: JobContext) -> SetupResult:
        if not await context.once("setup is outdated", lambda: self._is_outdated(context)):
            return SetupResult()
        context.begin_evaluating()
        try:
            done = (await self._run(context, "setup-again", NetworkAccess.PROJECT)).unless_interrupted(
                "setup"
            )
        except JobEnded as ended:
            context.outcome = ended.outcome  # the job goes on, so that the agent's work is committed
            return SetupResult()
        has_grants = not context.sandboxes(self.command)
        return SetupResult() if done.exit.ok else _failure(context, done, has_grants)

    async def _is_outdated(self, context: JobContext) -> bool:
        """A file that the setup merely names does not count, since it might overwrite the agent's edit."""
        folder = context.folder
        if folder.state.manifests not in (None, await folder.manifests()):
            return True
        if not await self.builds(context):
            return False
        assert isinstance(folder, GitFolder)
        return bool(await folder.worktree.touched(folder.state.began_as or "HEAD", ["."]))


def _failure(context: JobContext, done: CommandResult, has_grants: bool) -> SetupResult:
    options = context.job.options
    return SetupResult(
        failure=f"The setup {done.how}.\n{tail(done.output)}".strip(),
        lacked_grants=not has_grants and bool(options.setup_env or options.setup_readable),
    )
