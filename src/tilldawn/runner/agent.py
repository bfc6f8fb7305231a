"""The agent's part of a run: what is checked before it starts, what it is told, and following it."""

import time
from dataclasses import replace
from pathlib import Path

from tilldawn import itself
from tilldawn.agents import PROGRAMS
from tilldawn.agents.program import Launch, Verdict, parse_event
from tilldawn.config.agents import AgentSettings
from tilldawn.messages import Allowance, Outcome, Usage
from tilldawn.runner.log import Log, split_lines
from tilldawn.runner.site import Done, Ending, Site
from tilldawn.runner.steps import Job, Step

MAX_LISTED_FILES = 100


class Agent:
    def __init__(self, site: Site, settings: AgentSettings) -> None:
        self._site, self._order, self._settings = site, site.order, settings
        self.program = PROGRAMS[settings.kind or "command"]
        self.name = self._order.recipe.agent or "the command"
        self.stream = self.program.stream()
        self.step: Step | None = None
        self.done: Done | None = None
        self._env = site.machine.env | settings.env
        self._offset: int | None = None
        self._allowance = self._order.allowance
        self._replaced = Usage()
        """What a session used before it was replaced."""

    @property
    def usage(self) -> Usage:
        return self._replaced + self.stream.usage(self._order)

    def allow(self, allowance: Allowance) -> None:
        if allowance != self._allowance:
            self._allowance = allowance
            if self.step and not self.done:
                self.step.lower_allowance(allowance.less(self._replaced))

    async def check_machine(self) -> None:
        if self._order.recipe.agent and (
            problem := await self._site.machine.why_no_agent(self.name, self._settings)
        ):
            raise Ending(Outcome.DENIED, problem)
        await self._site.require_walls(self.program.sandbox_needs, self._env.get("PATH"))

    async def find_skills(self) -> list[str]:
        """Says where each skill is. The programs would take an unknown one for ordinary words."""
        folders = self.program.skill_folders(self._site.folder.path, self._env)
        found = []
        for skill in self._order.recipe.skills:
            files = [folder / skill / "SKILL.md" for folder in folders if "/" not in skill]
            if file := next(filter(Path.is_file, files), None):
                found.append(f"Use the skill {skill} ({file}).")
            elif skill in await self._site.once("skills", self._built_in_skills):
                found.append(f"Use the skill {skill}.")
            else:
                places = ", ".join(map(str, folders))
                raise Ending(
                    Outcome.FATAL, f"Unknown skill '{skill}'. {self.name} has none of that name in {places}"
                )
        return found

    async def _built_in_skills(self) -> list[str]:
        if (args := self.program.list_skills()) is None:
            return []
        job = self._site.job("listing skills", [str(self._settings.program), *args])
        job = replace(job, env=job.env | self._settings.env, log=f"{self._site.files}/skills.log", timeout=60)
        done = await self._site.finish("skills", self._site.begin("skills", job), job)
        if done.exit.outcome is Outcome.STOPPED or done.exit.outcome is Outcome.LOST:
            raise Ending(done.exit.outcome)
        events = (parse_event(text) for _, text in Log(job.log).lines(0, done.exit.offset or 0))
        return [skill for event in events if event for skill in self.program.listed_skills(event)]

    async def work(self, notes: list[str]) -> Verdict:
        order, site = self._order, self._site
        trusted = not (site.confined and self.program.own_settings) or await site.once(
            "trusted", self._trusted
        )
        if order.conversation:
            verdict = await self._run("agent", order.conversation, [order.follow_up, *notes], trusted)
            # An error that no table knows may be about the session too, and a new one is cheap to try.
            is_suspect = verdict.is_unknown_api_error and not self.stream.tool_calls
            if not (verdict.rejects_session or is_suspect):
                return verdict
            self._replaced = self.stream.usage(order)
        earlier = await site.once("earlier work", self._earlier_work) if self.program.progress else []
        return await self._run("agent-anew", None, [order.prompt, *earlier, *notes], trusted)

    async def _earlier_work(self) -> list[str]:
        if not self._order.earlier_work:
            return []
        files = await self._site.folder.touched(["."]) if self._order.has_work else []
        listed = f"\nThese files were changed: {', '.join(files[:MAX_LISTED_FILES])}" if files else ""
        return [self._order.earlier_work + listed]

    def _verdict(self, done: Done) -> Verdict:
        ended = done.exit
        if ended.outcome is None or (ended.reason == "allowance" and self.stream.concluded):
            verdict = self.stream.verdict(ended.code or 0, ended.at)
            if ended.outcome is None or verdict.outcome is Outcome.FINISHED:
                return verdict
        said = self.stream.last_words() if ended.reason == "stalled" and self.program.progress else None
        error = said and f"{self.name} {done.how}. Its last words: {said}"
        return Verdict(ended.outcome, error, used_allowance=ended.reason == "allowance")

    async def _trusted(self) -> bool:
        return not await self._site.folder.altered(self.program.own_settings)

    async def _run(self, name: str, conversation: str | None, told: list[str], trusted: bool) -> Verdict:
        job = self._job(conversation, trusted)
        self.step = self._site.begin(name, job, "\n\n".join(told).encode(errors="replace"))
        self.stream, self.done, self._offset = self.program.stream(), None, None
        if self._allowance != self._order.allowance:
            self.step.lower_allowance(self._allowance.less(self._replaced))
        done = await self._site.finish(name, self.step, job)
        if self.program.progress:
            self.read_on(done.exit.offset)
        else:
            done.read(self.stream)
        self.done = done
        return self._verdict(done)

    def _job(self, conversation: str | None, trusted: bool) -> Job:
        site, order, program = self._site, self._order, self.program
        walls = site.walls()
        launch = Launch(
            order, self._settings, site.folder.path, site.files / "bin", walls, conversation, trusted
        )
        allowance = self._allowance.less(self._replaced)
        launch = replace(launch, allowance=allowance)
        env = dict(self._settings.env)
        if order.token and program.progress:
            tools_env = {"TILLDAWN_HOME": str(site.machine.home.root), "TILLDAWN_TOKEN": order.token}
            tools = itself.command("tilldawn", "mcp")
            launch = replace(launch, tools=tools, tools_env=(*tools_env, "TILLDAWN_RUN"))
            env |= tools_env
        if order.attachments:
            env["TILLDAWN_ATTACHMENTS"] = str(site.temp)
        argv = [str(self._settings.program), *program.arguments(launch)]
        heading = f"agent: {order.recipe.agent}" if order.recipe.agent else f"run: {order.recipe.run}"
        job = site.job(heading, argv, None if program.has_sandbox else walls)
        return replace(
            job,
            env=job.env | env | program.environment(launch, job.env | env),
            channel=program.kind if program.progress else "out",
            progress=program.progress,
            stop_signal=program.stop_signal,
            stop_at=order.deadline,
            allowance=allowance.model_dump(exclude={"usd"} if program.limits_its_cost else None),
            session_folder=program.session_folder(job.env | env),
        )

    def read_on(self, end: int | None = None) -> None:
        """Feeds the stream what the program has written since the last look."""
        if not (self.program.progress and self.step and self.step.start) or self.done:
            return
        offset = self.step.start.offset if self._offset is None else self._offset
        for data, after in self._site.log.parts(offset, end):
            for line in split_lines(data):
                self.stream.feed(*line)
            self._offset = after

    @property
    def seconds(self) -> float:
        if self.done:
            return self.done.exit.seconds
        return time.monotonic() - self.step.start.awake if self.step and self.step.start else 0

    def remove_placeholders(self) -> None:
        folder = self._site.folder.path
        for path in (path for pattern in self.program.placeholders for path in folder.glob(pattern)):
            stat = path.lstat()
            is_inside = path.resolve().is_relative_to(folder)
            if is_inside and path.is_file() and stat.st_size == 0 and not stat.st_mode & 0o222:
                path.unlink()
