"""A plain command that stands in for an agent: it resolves conflicts, or else runs its last instruction."""

_RESOLVE = "marked=$(grep -rl '^<<<<<<< ' . --exclude=.git) && sed -i '/^[<=>]\\{7\\}/d' $marked"
_OBEY = "eval \"$(sed -n 's/^\\$ //p' | tail -1)\""
PUPPET = f"{_RESOLVE} || {_OBEY}"
THOROUGH_PUPPET = f"{_RESOLVE}; {_OBEY}"
"""Does both, for a child whose first run begins with a conflict. Its instructions must be repeatable."""
CONVENTIONAL = "#!/bin/sh\ngrep -qE '^(feat|fix): ' \"$1\" || { echo 'subject needs a type'; exit 1; }\n"
"""A commit-msg hook."""


def add(server, repo, instruction, **fields):
    """Returns the card in review."""
    fields = {"title": "Work", "run": PUPPET} | fields
    card = server.settled(server.add(f"$ {instruction}", repo=repo, **fields))
    assert card["state"] == "review", card["why"]
    return card


def tell(server, card, instruction):
    server.api.post(f"/api/cards/{card['id']}/say", {"text": f"$ {instruction}"})
    return server.settled(card["id"])


def land(server, card, **body):
    server.api.post(f"/api/cards/{card['id']}/merge", body)
    found = server.until(card["id"], lambda found: (found["why"] or "").startswith(("merged", "not merged")))
    assert found["state"] == "done", found["why"]
    return found


def changed(server, card, **query):
    return [file["path"] for file in server.api.get(f"/api/cards/{card['id']}/diff", **query)["files"]]


def ever_in(repo, branch="main"):
    """Every file that the branch's history has held."""
    return sorted(set(repo.git("log", "--format=", "--name-only", "-m", branch).split()))


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
