"""One run, from its order to its ending: folder, setup, agent, commit, check, score."""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any, TypeVar

from tilldawn.agents.program import Stream, Verdict, words
from tilldawn.config.agents import AgentSettings, missing
from tilldawn.errors import Refusal, is_disk_full
from tilldawn.fingerprints import key_of, mask
from tilldawn.git.process import GitError
from tilldawn.git.repository import FetchFailed
from tilldawn.messages import Ended, Order, Outcome, Progress, Score, Stop
from tilldawn.runner import measure
from tilldawn.runner.agent import Agent
from tilldawn.runner.folders import Saved, folder_for
from tilldawn.runner.keeper import HOLD_TIMERS, RUN_TIMERS, STOP
from tilldawn.runner.machine import Machine
from tilldawn.runner.site import Ending, Site

T = TypeVar("T")
log = logging.getLogger(__name__)

_CUT_OFF = (Outcome.STOPPED, Outcome.LOST)


class Execution:
    def __init__(self, machine: Machine, order: Order, files: Path) -> None:
        self.order = order
        recipe = order.recipe
        if recipe.agent:
            settings = machine.agents.get(recipe.agent) or missing(recipe.agent)
        else:
            settings = AgentSettings(kind="command", program="sh", args=["-c", recipe.run or ""])
        self._folder = folder_for(machine.home, order, machine.git)
        self.site = Site(machine, order, self._folder, files, settings)
        self.agent = Agent(self.site, settings)
        self._is_open = self._is_measuring = False
        self._trial: asyncio.Task[Score] | None = None
        self._scores: list[Score] = []
        self._found: dict[str, Any] = {}
        self.site.refusing = bool(self.site.recall("stop"))

    def stop(self, stop: Stop) -> None:
        if self.site.recall("stop") != "now":
            with suppress(OSError):  # stopping must work on a full disk
                self.site.note("stop", "wrap up" if stop.wrap_up else "now")
        if not (self._is_measuring and self.site.recall("stop") == "wrap up"):
            self.site.refusing = True
            self.site.tell(STOP)

    def progress(self) -> Progress:
        self.agent.read_on()
        return Progress(**self._report())

    def measure(self, answer: Callable[[str], None]) -> None:
        """Scores the folder for the agent, whose timers stand still meanwhile."""
        step = self.agent.step
        if step is None or self.agent.done or (self._trial and not self._trial.done()):
            answer("Not scored: only a working agent can ask, and for one score at a time.")
            return

        def told(trial: asyncio.Task[Score]) -> None:
            step.tell(RUN_TIMERS)
            if trial.cancelled() or trial.exception():
                answer("Not scored: the score command was interrupted.")
            else:
                answer(trial.result().error or f"The score is {trial.result().value}.")

        step.tell(HOLD_TIMERS)
        name = f"score-{secrets.token_hex(4)}"
        self._trial = asyncio.create_task(
            measure.score(self.site, name, None, log=f"{self.site.files}/{name}")
        )
        self._trial.add_done_callback(told)

    async def carry_out(self) -> Ended:
        try:
            verdict = await self._steps()
        except Ending as ending:
            verdict, self._found["ending"] = ending.verdict, ending.how
        except Exception as error:
            if not isinstance(error, GitError | OSError | Refusal):
                log.exception("Run %d failed inside tilldawn", self.order.run)
            verdict = Verdict(
                Outcome.TRANSIENT if is_disk_full(error) else Outcome.ERROR, words(str(error) or repr(error))
            )
        if not self.agent.done or self.site.is_busy:
            await self._kill_all()
        stream, done = self.agent.stream, self.agent.done
        if self.site.exhausted:
            verdict = Verdict(Outcome.STOPPED)
        return Ended(
            **self._report(),
            **{"ending": f"{self.agent.name} {done.how}" if done else ""} | self._found,
            at=self.site.ended_at or time.time(),
            outcome=verdict.outcome,
            error=verdict.error,
            resets_at=verdict.resets_at,
            held_model=verdict.held_model,
            is_unknown_api_error=verdict.is_unknown_api_error,
            stopped_by=self.site.exhausted or ("allowance" if verdict.used_allowance else None),
            exit_code=done.exit.code if done else None,
            summary=stream.summary,
            conversation=stream.conversation,
            scores=self._scores,
        )

    async def _kill_all(self) -> None:
        if self._trial:
            self._trial.cancel()
            await asyncio.wait([self._trial])
        await self.site.kill_all()

    def _report(self) -> dict[str, Any]:
        step = self.agent.step
        return {
            "run": self.order.run,
            "seconds": self.site.seconds,
            "agent_started_at": step.start.at if step and step.start else None,
            "agent_seconds": self.agent.seconds,
            "tool_calls": self.agent.stream.tool_calls,
            "usage": self.agent.usage,
            "worktree": str(self._folder.path) if self._is_open else None,
            "git_dir": self._folder.facts.git_dir,
            "fetched_base": self._folder.facts.fetched_base,
        }

    async def _steps(self) -> Verdict:
        site, folder, order = self.site, self._folder, self.order
        if not site.has_begun("*"):
            await self.agent.check_machine()
        try:
            await folder.open()
        except FetchFailed as error:
            raise Ending(Outcome.TRANSIENT, words(str(error))) from None
        self._is_open = True
        if order.source and order.source.merges:
            await site.once("caught up", folder.catch_up)
        await self._set_up()
        notes = await self._notes()
        before = Saved(*await site.once("before", self._begin))
        self._found["head"] = before.head
        if order.score_base:
            base = await self._score("score-base", before)
            self._scores.append(base.model_copy(update={"of_base": True}))
            notes.append(f"The score before your work: {base.error or base.value}")

        verdict = Verdict(Outcome.FINISHED) if order.check_only else await self.agent.work(notes)

        after = Saved(*await site.once("after", self._commit))
        self._found |= {"head": after.head, "changed": after.content != before.content}
        self._found["has_work"] = folder.has_work(before, after)
        if site.exhausted:
            return verdict
        # A run that stopped itself, at its budget or its deadline, wraps up too.
        wrapping_up = verdict.outcome is Outcome.STOPPED and site.recall("stop") != "now"
        at_its_limit = verdict.outcome is Outcome.TIMEOUT and order.recipe.keep_going
        if verdict.outcome is Outcome.FINISHED or wrapping_up or at_its_limit:
            return replace(verdict, error=await self._judge(after))
        if order.recipe.keep_going and self._found["changed"] and verdict.outcome not in _CUT_OFF:
            await self._judge(after)  # the shift may end before it has another run
        return verdict

    async def _set_up(self) -> None:
        command = self.order.recipe.setup
        if command is None or (command == self._folder.facts.set_up and not self.site.has_begun("setup")):
            return
        done = await self.site.shell("setup", command)
        if not done.exit.ok:
            outcome = done.exit.outcome or Outcome.ERROR
            said = done.read(Stream()).last_words() if outcome is Outcome.ERROR else None
            raise Ending(outcome, said and f"The setup failed: {said}", f"the setup {done.how}")
        await self.site.once("left out", lambda: self._folder.leave_out(self.site.machine.is_disposable))
        self._folder.facts.set_up = command
        self._folder.remember()

    async def _notes(self) -> list[str]:
        """What the agent needs to hear that only this machine knows."""
        notes = (
            await self.site.once("skill notes", self.agent.find_skills) if self.order.recipe.skills else []
        )
        notes = list(notes)
        if conflicts := await self._folder.unresolved():
            first = "First resolve the merge conflicts, which are committed with their markers in: "
            notes.append(first + ", ".join(conflicts))
        for name, text in self.order.attachments.items():
            path = self.site.temp / Path(name).name
            if not self.site.recall("before"):
                path.unlink(missing_ok=True)
                path.write_bytes(text.encode())
            notes.append(f"Attached file: {path}")
        return notes

    async def _begin(self) -> tuple[Any, ...]:
        return astuple(await self._folder.begin())

    async def _commit(self) -> tuple[Any, ...]:
        if self.order.recipe.score:
            await self._kill_all()  # a score that the agent asked for may still run
        self.agent.remove_placeholders()
        if self.site.exhausted == "disk":
            await self._folder.leave_out_large_files()
        order, summary = self.order, self.agent.stream.summary if self.agent.program.progress else None
        parts = (order.title, summary, f"Tilldawn-Card: {order.card}\nTilldawn-Run: {order.run}")
        return astuple(await self._folder.save("\n\n".join(filter(None, parts))))

    async def _judge(self, work: Saved) -> str | None:
        """Checks and scores the work. Returns why it is not good enough, if it is not."""
        site, recipe = self.site, self.order.recipe
        self._is_measuring = True
        if site.recall("stop") == "wrap up":
            site.refusing = False
        if conflicts := await self._folder.unresolved():
            self._found["passed"] = False
            return words(f"Conflict markers remain in: {', '.join(conflicts)}")
        if recipe.check:
            done = await self._tidied("check", measure.check(site, recipe.check))
            self._found["passed"] = done.exit.ok
            if not done.exit.ok:
                self._found["check_fingerprint"] = key_of(mask(f"{done.how}\n{done.output}"))
                self._found["missing_program"] = measure.missing_program(recipe.check, done)
                return f"The check {done.how}.\n{words(done.output)}".strip()
        if recipe.score:
            self._scores.append(await self._score("score", work))
        return None

    async def _score(self, name: str, work: Saved) -> Score:
        async def measured() -> dict[str, Any]:
            score = await self._tidied(name, measure.score(self.site, name, work.head))
            if score.error:
                self.site.say(f"no score: {score.error}")
            return score.model_dump()

        return Score(**await self.site.once(name, measured))

    async def _tidied(self, name: str, measuring: Awaitable[T]) -> T:
        # Not in a `finally`: when the runner shuts down, the command lives on in the folder.
        try:
            result = await measuring
        except Ending:
            if self.site.exhausted == "disk":
                await self._folder.leave_out_large_files()
            await self._folder.tidy()
            raise
        await self.site.once(f"tidied after {name}", self._folder.tidy)
        return result
