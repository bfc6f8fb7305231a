import asyncio
import logging
import os
import sys
from pathlib import Path

from tilldawn.acp_bridge.bridge import main
from tilldawn.acp_bridge.spec import BridgeSpec

logging.disable()  # the SDK logs a traceback for every update that is newer than its schema
sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
spec = BridgeSpec.model_validate_json(Path(sys.argv[1]).read_bytes())
prompt = sys.stdin.buffer.read().decode(errors="replace")
status = asyncio.new_event_loop().run_until_complete(main(spec, prompt))
sys.stderr.flush()
os._exit(status if status >= 0 else 128 - status)
