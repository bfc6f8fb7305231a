"""Shifts whose budgets are too small for the agents' work, each followed by the next."""

from tests.soak.asking import patiently
from tilldawn.client import ApiError

REQUEST = 1250
"""The tokens of one request to the scripted model."""
SLOTS = 6


class Shifts:
    def __init__(self, api, model_folder, requests):
        self._api, self._usage, self._limit = api, model_folder / "usage", requests * REQUEST
        self.spent = []

    def renew(self):
        """Starts a shift if none is open, or if no agent can start in the one that is."""
        status = patiently(self._api.get, "/api/shift")
        if status["shift"]:
            [budget] = status["budgets"]
            if budget["spent"] + budget["lost"] < budget["limit"] - 1:
                return
            self.spent.append(budget["spent"])
            self._post("/api/shift/end")
        self._post("/api/shift/start", {"until": "20d", "budget_tokens": self._limit})

    def _post(self, *request):
        def once():
            try:
                self._api.post(*request)
            except ApiError as error:
                if error.status != 409:  # an earlier try has had its effect
                    raise

        patiently(once)

    def problems(self, cards, figures):
        """`cards` are all that have used an agent, with their runs."""
        runs = [run for card in cards for run in card["runs"]]
        billed = REQUEST * len(self._usage.read_text().splitlines())
        recorded = sum(run["tokens"] or 0 for run in runs)
        figures |= {"tokens billed and recorded": (billed, recorded), "budgets spent": len(self.spent)}
        # A request that was under way when its program was ended is billed, but never reported.
        cut_short = sum(run["outcome"] != "finished" for run in runs) + sum(
            card["state"] != "done" for card in cards
        )
        if not billed - REQUEST * cut_short <= recorded <= billed:
            yield f"{billed} tokens were billed, and {recorded} recorded, with {cut_short} runs cut short"
        if not self.spent:
            yield "no budget was ever spent"
        # Each open run can pass its share by the request that is under way.
        if over := [spent for spent in self.spent if spent > self._limit + SLOTS * REQUEST]:
            yield f"budgets of {self._limit} tokens were overspent: {over}"
        for budget in self._api.get("/api/shift")["budgets"]:
            if budget["reserved"] > budget["lost"]:
                yield f"tokens are still reserved: {budget}"
