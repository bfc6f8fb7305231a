"""Starts the program, and carries out one turn with it."""

import asyncio
import logging
import os
import signal
import sys
from pathlib import Path
from subprocess import PIPE

from tilldawn.acp_bridge.spec import BridgeSpec


async def main(spec: BridgeSpec, prompt: str) -> int:
    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    try:
        # In a session of its own, so that the stop signal leaves it time to save its session.
        process = await asyncio.create_subprocess_exec(
            *spec.argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True
        )
    except OSError as error:
        print(f"{spec.argv[0]}: {error.strerror}", file=sys.stderr)
        return 127
    from tilldawn.acp_bridge.bridge import Bridge  # the SDK takes a second to load, as does the program

    return await Bridge(spec, process).run(prompt, stopped)


logging.disable()  # the SDK logs a traceback for every update that is newer than its schema
sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
spec = BridgeSpec.model_validate_json(Path(sys.argv[1]).read_bytes())
prompt = sys.stdin.buffer.read().decode(errors="replace")
status = asyncio.new_event_loop().run_until_complete(main(spec, prompt))
sys.stderr.flush()
os._exit(status if status >= 0 else 128 - status)
