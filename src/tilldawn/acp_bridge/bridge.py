"""Opens a program's session, and gives it the prompt."""

import asyncio
import json
import re
import sys
import time
from contextlib import suppress
from typing import Any, cast

import acp
from acp.connection import StreamDirection, StreamEvent
from acp.schema import (
    AllowedOutcome,
    DeniedOutcome,
    McpServerStdio,
    PermissionOption,
    TextContentBlock,
    ToolCallUpdate,
)
from pydantic import ValidationError

from tilldawn.acp_bridge.records import RequestRecords
from tilldawn.acp_bridge.spec import BridgeSpec
from tilldawn.acp_bridge.turn import Json, Turn

POLL_EVERY = 0.1
WAIT = 2.0
"""For a cancelled turn to end, and for the program to save its session. Both fit in a supervisor's grace."""
_AUTH_REQUIRED = -32000
_ODD_SHAPE = (LookupError, TypeError, AttributeError, ValueError)


def emit(event: Json) -> None:
    print(json.dumps(event, ensure_ascii=False), flush=True)


class _Client:
    """Allows every tool call, since the sandbox decides. It offers no files and no terminal."""

    async def request_permission(
        self, session_id: str, tool_call: ToolCallUpdate, options: list[PermissionOption], **_: Any
    ) -> acp.RequestPermissionResponse:
        # "Always" would be written to the program's settings.
        allowing = sorted(
            (each for each in options if each.kind.startswith("allow")), key=lambda each: each.kind
        )
        if not allowing:
            return acp.RequestPermissionResponse(outcome=DeniedOutcome(outcome="cancelled"))
        chosen = AllowedOutcome(outcome="selected", option_id=allowing[-1].option_id)
        return acp.RequestPermissionResponse(outcome=chosen)

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        """`Bridge._observe` reads them, in order and whatever their shape."""


class Bridge:
    """One turn of one program."""

    def __init__(self, spec: BridgeSpec, process: asyncio.subprocess.Process) -> None:
        self._spec, self._process = spec, process
        self._turn = Turn(spec, emit, time.monotonic)
        self._agent = acp.connect_to_agent(
            cast(acp.Client, _Client()), process.stdin, process.stdout, observers=[self._observe]
        )
        self._stage = "start"
        self._session: str | None = None
        self._records: RequestRecords | None = None

    async def run(self, prompt: str, stopped: asyncio.Event) -> int:
        """Returns the exit status."""
        errors = asyncio.create_task(self._pass_on_errors())
        work = asyncio.create_task(self._work(prompt))
        while not (work.done() or stopped.is_set() or self._turn.stuck_on):
            await asyncio.wait([work], timeout=POLL_EVERY)
            self._read_records()
        has_result = await self._conclude(work) if work.done() else await self._cancel(work)
        assert self._process.stdin
        self._process.stdin.close()
        # Whatever is left after this, the supervisor kills.
        await asyncio.wait([errors, asyncio.create_task(self._process.wait())], timeout=WAIT)
        return 0 if has_result else self._process.returncode or 1

    async def _work(self, prompt: str) -> acp.PromptResponse:
        spec, agent = self._spec, self._agent
        offers = (await agent.initialize(acp.PROTOCOL_VERSION)).agent_capabilities
        servers: list[Any] = [McpServerStdio.model_validate(server) for server in spec.servers]
        opened: acp.LoadSessionResponse | acp.NewSessionResponse
        if session := spec.session:
            self._stage = "load"
            if not (offers and offers.load_session):
                raise acp.RequestError(0, "The program cannot continue a session.")
            opened = await agent.load_session(cwd=spec.cwd, session_id=session, mcp_servers=servers)
        else:
            opened = await agent.new_session(cwd=spec.cwd, mcp_servers=servers)
            session = opened.session_id
        self._stage = "model"
        setting = next((each for each in opened.config_options or () if each.category == "model"), None)
        if spec.model and spec.selects_model:
            if setting is None:
                raise acp.RequestError(0, "The program offers no choice of model. Remove the card's --model.")
            await agent.set_config_option(config_id=setting.id, session_id=session, value=spec.model)
        self._turn.model = spec.model or (str(setting.current_value) if setting else "")
        self._records = RequestRecords(spec.records, spec.records_folder, session) if spec.records else None
        emit({"type": "session", "id": session})
        self._stage, self._session = "prompt", session
        return await agent.prompt(session_id=session, prompt=[TextContentBlock(type="text", text=prompt)])

    async def _conclude(self, work: asyncio.Task[acp.PromptResponse]) -> bool:
        """Returns False if the program went away without an answer."""
        turn = self._turn
        try:
            answer = work.result()
        except acp.RequestError as error:
            details = error.data.get("details") if isinstance(error.data, dict) else error.data
            text = ": ".join(str(part) for part in (error, details) if part)
            if error.code == _AUTH_REQUIRED and self._spec.model_lacks_key and not self._session:
                self._stage = "model's key"
            turn.end("error", error=text, code=error.code, stage=self._stage)
        except ValidationError as error:
            turn.end("error", error=f"Its answer is not valid ACP: {error}", stage=self._stage)
        except ConnectionError:
            turn.flush()
            return False
        else:
            await self._read_last_records()
            turn.end(answer.stop_reason)
        return True

    async def _read_last_records(self) -> None:
        """A program writes them a moment after it has answered."""
        until = time.monotonic() + WAIT
        while self._records and time.monotonic() < until:
            await asyncio.sleep(POLL_EVERY)
            self._read_records()
            if self._turn.has_error or (self._turn.was_answered and not self._turn.may_have_failed):
                return

    async def _cancel(self, work: asyncio.Task[acp.PromptResponse]) -> bool:
        """Whatever the program answers now, the turn was not finished."""
        stuck_on = self._turn.stuck_on
        if self._session:
            self._stage = "cancel"
            with suppress(ConnectionError, TimeoutError, acp.RequestError, ValidationError):
                await self._agent.cancel(self._session)
                await asyncio.wait_for(work, WAIT)
            self._read_records()
        if stuck_on:
            self._turn.end("error", error=stuck_on, has_waited=True)
        else:
            self._turn.end("cancelled")
        return True

    def _observe(self, event: StreamEvent) -> None:
        # Before the prompt, updates only replay a session that is being loaded.
        if event.direction is not StreamDirection.INCOMING or self._session is None:
            return
        message = event.message
        with suppress(*_ODD_SHAPE):
            if "result" in message:
                self._turn.on_total(message["result"]["usage"])
            elif message["method"] == "session/update" and self._stage == "prompt":
                self._turn.on_update(message["params"]["update"])
            elif message["method"] == "session/request_permission":
                self._turn.on_tool(message["params"]["toolCall"] | {"is_allowed": True})

    def _read_records(self) -> None:
        for record in self._records.read() if self._records else ():
            if record.request or self._stage == "prompt":  # a cancelled request is recorded as an error
                self._turn.on_record(record)

    async def _pass_on_errors(self) -> None:
        assert self._process.stderr
        pattern, rest = self._spec.logged_error, b""
        while data := await self._process.stderr.read(1 << 16):
            sys.stderr.buffer.write(data)
            sys.stderr.buffer.flush()
            *lines, rest = (rest[-(1 << 16) :] + data).split(b"\n")
            for line in lines if pattern and self._stage == "prompt" else ():
                if found := re.search(str(pattern), line.decode(errors="replace")):
                    self._turn.on_api_error(found[1])
