"""The night before: the real engine on a simulated clock, with scripted runs."""

import random
from collections import Counter

from tests.support.night import Night, Plan, fails
from tilldawn.core.clock import HOUR, MINUTE
from tilldawn.protocol.messages import Outcome
from tilldawn.protocol.usage import Usage
from tilldawn.runner.steps.score import ScoreResult

TUNE = "Lower the search index's p95 latency"
REFUSED = "psql: error: connection to server on port 5432 failed: Connection refused"
LATENCIES = [388, 391, 342, 330, None, 301, 309, 268, 262, 270, 241, 236, 239, 224]
CHORES = {
    "Find why the nightly export is slow": 41,
    "List the endpoints that have no test": 24,
    "Audit the licences of our dependencies": 33,
    "Triage last week's crash reports": 68,
    "Check the docs for dead links": 19,
}


def simulate(folder, db, now):
    """Ends at `now`, after a shift of eight hours."""
    turns, rng = Counter(), random.Random(7)

    def works(minutes, **more):
        usage = Usage(tokens=int(minutes * 9000), cost_usd=minutes * 0.045)
        return Plan(minutes * MINUTE, usage=usage, **more)

    def script(job):
        turn = turns[job.card]
        turns[job.card] += 1
        if job.title == TUNE:
            value = LATENCIES[min(turn, len(LATENCIES) - 1)]
            base = [] if turn else [ScoreResult(commit="0" * 40, value=412, of_base=True)]
            score = ScoreResult(
                commit=f"{rng.getrandbits(160):040x}", value=value, error=None if value else "exit 1"
            )
            return works(rng.uniform(18, 34), ending={"scores": [*base, score]})
        if job.title not in CHORES:
            return fails(REFUSED, 5 * MINUTE)
        if job.title.startswith("Triage") and turn == 0:
            limit = {"resets_at": night.clock.now() + 70 * MINUTE}
            return works(22, outcome=Outcome.LIMIT, error="Usage limit reached", ending=limit)
        if job.title.startswith("Audit") and turn == 0:
            return fails("API error: overloaded", 6 * MINUTE, Outcome.TRANSIENT)
        return works(CHORES[job.title], ending={"summary": "The findings are in the card's folder."})

    night = Night(folder, db, script, now=now - 8.3 * HOUR)
    night.post("/api/shift/start", {"until": "8h", "budget_usd": 40})
    night.pass_time(3 * MINUTE)
    night.add(TUNE, agent="claude", project="search", keep_going=True, score="make p95", lower_is_better=True)
    failing = night.add("Rehearse the orders migration", agent="codex", project="shop")
    for title in CHORES:
        night.add(title, agent="codex" if title.startswith(("Triage", "List")) else "claude", project="shop")
        night.pass_time(55 * MINUTE)
        if title.startswith(("List", "Triage")):
            night.act(failing, "reset")
    night.pass_time(now - night.clock.now() - MINUTE)
    night.close()
