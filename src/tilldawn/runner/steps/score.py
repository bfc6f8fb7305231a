"""Runs a card's score command."""

import math
from typing import Any, Literal

from tilldawn.core.text import tail
from tilldawn.protocol.jobs import StepResult, Text
from tilldawn.runner.context import JobContext
from tilldawn.runner.steps.check import CheckResult
from tilldawn.runner.steps.commit import CommitResult
from tilldawn.runner.steps.step import Step


class ScoreResult(StepResult):
    """A score, or the reason why there is none."""

    kind: Literal["score"] = "score"
    commit: str | None = None
    value: float | None = None
    error: Text | None = None
    of_base: bool = False


class Score(Step):
    """Scores the latest commit: the base before the agent starts, or work that has passed its check."""

    kind: Literal["score"] = "score"
    command: str
    dir: str | None = None
    of_base: bool = False

    def applies(self, context: JobContext) -> bool:
        check = context.last(CheckResult)
        # For protected paths nothing is measured, and the card's scores say why.
        return self.of_base or (context.may_evaluate and (check.passed is not False or bool(check.protected)))

    async def run(self, context: JobContext) -> ScoreResult:
        name = "score-base" if self.of_base else "score"

        async def measured() -> dict[str, Any]:
            score = await context.tidied(name, self.measure(context, name))
            if score.error:
                context.say(f"no score: {score.error}")
            return score.model_dump(include={"value", "error"})

        found = await context.once(name, measured)
        if self.of_base:
            context.notes.append(f"The score before your work: {found['error'] or found['value']}")
        return ScoreResult(commit=context.last(CommitResult).head, of_base=self.of_base, **found)

    async def measure(self, context: JobContext, name: str, **changes: Any) -> ScoreResult:
        """Scores the folder as it is."""
        if touched := await context.folder.touched(context.job.options.protect):
            return ScoreResult(
                error=tail(f"Not scored, as protected paths were changed: {', '.join(touched[:10])}")
            )
        done = await context.locked_shell(name, self.command, self.dir, **changes)
        if not done.exit.ok:
            return ScoreResult(error=f"The score command {done.how}. {tail(done.output)}".strip())
        shown = (_as_displayed(text) for channel, text in reversed(done.lines) if channel == "out")
        last = next(filter(None, shown), "")
        try:
            value = float(last)
        except ValueError:
            value = math.nan
        if math.isfinite(value):
            return ScoreResult(value=value)
        return ScoreResult(error=f"The score command's last line is not a number: {tail(last)!r}")


def _as_displayed(line: str) -> str:
    """What a terminal leaves of a line: no colours, and only the last state of a progress bar."""
    from rich.ansi import AnsiDecoder

    return AnsiDecoder().decode_line(line.rstrip("\r")).plain.strip()
