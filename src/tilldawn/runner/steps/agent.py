"""Runs an agent, or a plain command in its place."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator

from tilldawn.agents.adapter import AgentExit
from tilldawn.git.review.commits import recent_subjects
from tilldawn.protocol.jobs import StepResult, Text
from tilldawn.protocol.messages import Outcome
from tilldawn.protocol.usage import Usage
from tilldawn.runner.agent_session import AgentSession, AgentTask
from tilldawn.runner.context import JobContext
from tilldawn.runner.steps.step import Step
from tilldawn.runner.workspace.git_folder import GitFolder

ASKED = "asked"
"""The file that the agent's tools leave in the job's folder while it waits for an answer."""
# It is passed to the program as an argument, so it must not look like a flag.
_SESSION_ID = re.compile(r"\w[\w.-]{,200}", re.ASCII)


class AgentResult(StepResult):
    """What an agent said and used. Its outcome becomes the job's."""

    kind: Literal["agent"] = "agent"
    exit_code: Annotated[int, AfterValidator(lambda code: max(-255, min(code, 255)))] | None = None
    summary: Text | None = None
    session: (
        Annotated[str, AfterValidator(lambda text: text if _SESSION_ID.fullmatch(text) else None)] | None
    ) = None
    usage: Usage = Usage()
    resets_at: float | None = None
    held_model: Annotated[Text, AfterValidator(lambda text: text[:200])] | None = None
    """The model or family that a limit or refusal concerns, if not all."""
    is_unknown_api_error: bool = False

    @classmethod
    def of(cls, session: AgentSession, ended: AgentExit) -> Self:
        return cls(
            exit_code=session.done and session.done.exit.code,
            summary=session.parser.summary,
            session=session.parser.session,
            usage=session.usage,
            resets_at=ended.resets_at,
            held_model=ended.held_model,
            is_unknown_api_error=ended.is_unknown_api_error,
        )


class RunAgent(Step, AgentTask):
    """Gives the task to an agent, in its earlier session if it has one."""

    kind: Literal["agent"] = "agent"
    attachments: dict[str, str] = {}

    async def check_machine(self, context: JobContext) -> None:
        if self.agent:
            await AgentSession(context, self).check_machine()

    async def run(self, context: JobContext) -> AgentResult:
        session = AgentSession(context, self)
        notes = await self._notes(context, session)
        context.agents.append(session)
        if context.job.options.reviewer:
            session.extra_env["TILLDAWN_ASKED"] = str(context.files / ASKED)
        if context.uses_sandbox and not context.folder.state.is_used:
            context.folder.state.is_used = True
            context.folder.remember()
        ended = await session.work(notes)
        if self.is_fallback and ended.outcome is Outcome.FATAL:
            ended = replace(ended, outcome=Outcome.DENIED)  # its own settings are at fault, not the card's
        await context.stop_side_commands()  # a score that the agent asked for may still run
        await session.import_commits()
        assert session.done
        context.outcome, context.error, context.how = (
            ended.outcome,
            ended.error,
            f"{session.name} {session.done.how}",
        )
        context.used_allowance = ended.used_allowance and ended.outcome is Outcome.STOPPED
        context.summary = session.parser.summary if session.adapter.progress else None
        return AgentResult.of(session, ended)

    async def _notes(self, context: JobContext, session: AgentSession) -> list[str]:
        """What the agent needs to hear that only this machine knows."""
        notes = [*await context.once("skill notes", session.find_skills)] if self.skills else []
        if conflicts := await context.folder.unresolved():
            first = "First resolve the merge conflicts, which are committed with their markers in: "
            notes.append(first + ", ".join(conflicts))
        if (
            self.token
            and session.adapter.progress
            and not self.session
            and isinstance(context.folder, GitFolder)
        ):
            base = context.folder.source.base_commit
            subjects = await recent_subjects(context.folder.worktree.repository, base)
            notes.append(
                "\n".join(["Write your commit message in the style of these recent subjects:", *subjects])
            )
        for name, text in self.attachments.items():
            path = context.temp / Path(name).name
            if not context.has_begun("agent*"):
                path.unlink(missing_ok=True)
                path.write_bytes(text.encode())
            notes.append(f"Attached file: {path}")
            session.extra_env["TILLDAWN_ATTACHMENTS"] = str(context.temp)
        return [*notes, *context.notes]
