"""The morning's cards: the real agent programs in real worktrees, against a scripted model."""

import shlex

from tests.support.agents import says, shell, tool

CART = '''"""The cart and its totals."""

from dataclasses import dataclass, field

from shop.tax import rate_for


@dataclass
class Cart:
    country: str
    lines: list = field(default_factory=list)

    def add(self, price, quantity=1):
        self.lines.append((float(price), quantity))

    def subtotal(self):
        return sum(price * quantity for price, quantity in self.lines)

    def total(self):
        tax = self.subtotal() * rate_for(self.country)
        return round(self.subtotal() + tax, 2)
'''
FIXED = (
    CART.replace("field\n", "field\nfrom decimal import ROUND_HALF_UP, Decimal\n", 1)
    .replace("rate_for\n", 'rate_for\n\nCENT = Decimal("0.01")\n', 1)
    .replace("float(price)", "Decimal(price)")
    .replace("round(self.subtotal() + tax, 2)", "(self.subtotal() + tax).quantize(CENT, ROUND_HALF_UP)")
)
TAX = 'RATES = {"DE": "0.19", "FR": "0.20"}\n\n\ndef rate_for(country):\n    return float(RATES[country])\n'
TEST = """import unittest

from shop.cart import Cart


class Rounding(unittest.TestCase):
    def test_half_a_cent_rounds_up(self):
        cart = Cart("DE")
        cart.add("5.50")
        self.assertEqual(str(cart.total()), "6.55")
"""
RATES_TEST = """import unittest

from shop.tax import RATES


class Rates(unittest.TestCase):
    def test_france(self):
        self.assertIn("FR", RATES)
"""
CLEAR_TEST = """import unittest

from shop.cart import Cart


class Clearing(unittest.TestCase):
    def test_nothing_is_left(self):
        cart = Cart("DE")
        cart.add("3")
        cart.clear()
        self.assertEqual(cart.subtotal(), 0)
"""
FILES = {"shop/cart.py": CART, "shop/tax.py": TAX, "test_rates.py": RATES_TEST}
FILES |= {"README.md": "# Shop\n", ".gitignore": "__pycache__\n"}
CHECK = "python3 -m unittest"
ROUNDING = "Fix the cent that checkout totals lose"


def _write(name, text):
    return shell(f"printf %s {shlex.quote(text)} > {name}")


REMARK = {"file": "shop/cart.py", "line": 8, "text": "`shop/tax.py` could use this constant too."}
REVIEW = [
    tool("verdict", approve=True, summary="The new test fails without the change.", comments=[REMARK]),
    says(),
]
REPLIES = {
    ROUNDING: [
        shell("grep -rn 'float\\|round' shop"),
        _write("test_cart.py", TEST),
        shell(CHECK),
        _write("shop/cart.py", FIXED),
        shell("sed -i 's/float/Decimal/; 1i from decimal import Decimal\\n' shop/tax.py"),
        shell(CHECK),
        says("Prices were floats, so half a cent could round down. They are `Decimal` now, with a test."),
    ],
    "Add the VAT rate of Austria": [
        shell("""sed -i 's/{"DE"/{"AT": "0.20", "DE"/' shop/tax.py"""),
        says("Added Austria at 20%."),
    ],
    "Let a cart be emptied": [
        _write("shop/cart.py", f"{CART}\n    def clear(self):\n        self.lines.clear()\n"),
        _write("test_clear.py", CLEAR_TEST),
        says("Added `Cart.clear`, with a test."),
    ],
    "Stop selling to France": [
        shell("""sed -i 's/, "FR": "0.20"//' shop/tax.py; sed -i 's/assertIn/assertNotIn/' test_rates.py"""),
        says("Removed France."),
        says("Removed France. `test_france` expected it, so I turned that test around."),
    ],
    "Say how to run the tests": [
        shell("echo 'Run python3 -m unittest.' >> README.md"),
        says("In the README."),
    ],
    "Let guests check out": [
        _write(
            "shop/guests.py", "class Guest:\n    def __init__(self, email):\n        self.email = email\n"
        ),
        tool("ask", question="Should a guest's order join their account if they sign up later?"),
        says("Waiting for the answer."),
    ],
}


def work(server, model, repo):
    """Returns the card whose diff is worth showing."""
    model.script({"`verdict`": REVIEW} | REPLIES)
    cards = []
    for title in REPLIES:
        options = ["--agent", "codex" if "VAT" in title else "claude"]
        options += [] if title.startswith("Say how") else ["--check", CHECK]
        options += ["--reviewer", "claude"] if title == ROUNDING else []
        cards.append(server.json("add", title, *options, cwd=repo)["id"])
    for card in cards:
        server.settled(card, timeout=300)
    server.cli("add", "Show prices in the visitor's currency", "--after", cards[-1], cwd=repo)
    server.cli("add", "Try a trigram index for search", "--shift-only", "--agent", "codex", cwd=repo)
    server.cli("add", "Rewrite the returns policy page", "--draft", cwd=repo)
    return cards[0]


def keep_busy(server, repo):
    for title, lines in (("Regenerate the API client", 214), ("Run the load test against staging", 12)):
        run = f"seq {lines} > result.txt; echo started; sleep 3000"
        server.until(server.add(title, run=run, repo=repo), lambda card: card["worktree"])
    card = {"prompt": "Update the dependencies", "run": "make update", "repo": str(repo)}
    server.api.post("/api/schedules", {"cron": "0 2 * * mon", "card": card})
    server.api.post("/api/schedules", {"cron": "0 23 * * *", "shift": {"until": "07:00"}})
    server.api.post("/api/workspaces", {"path": str(repo)})
