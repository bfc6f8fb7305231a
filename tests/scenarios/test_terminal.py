"""The terminal that `try` and `attach` give to a sandbox."""

from tests.support import need
from tests.support.terminal import Terminal


def test_a_sandboxed_shell_has_a_terminal_like_any_other(server, repo):
    need("bwrap")
    asked = {"prompt": "Work", "run": "touch new", "repo": str(repo)}
    server.tie(repo)
    bot = server.client("bot", projects=["shop"])  # so that the card is sandboxed
    card = server.settled(bot.post("/api/cards", asked)["id"])
    with Terminal(server, "try", card["id"], "--", "bash", "--norc") as terminal:
        terminal.expect("bash-", then="PS1='status $?>'; echo $TILLDAWN_SANDBOX $(stty size) *\r")
        terminal.expect("1 60 120 README.md new")
        terminal.resize(30, 100)
        terminal.type("until [ \"$(stty size)\" = '30 100' ]; do :; done; echo re$((1))sized; tr a b\r")
        terminal.expect("re1sized", then="aaaa\r")
        terminal.expect("bbbb", then="\x03")  # only now is it sure to reach `tr`
        # Until the prompt is back, `tr` could still read a line before the signal ends it.
        terminal.expect("status 130>", then="(trap '' HUP; sleep 600) & exit 7\r")
        assert terminal.status() == 7
        assert terminal.is_as_at_first
