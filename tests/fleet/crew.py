"""What the tests of remote runs share."""

from tests.support import eventually


def config(lease=600, margin=60):
    return f"""
[presence]
heartbeat = 1
ttl = 8
grace = 0.5
debounce = 1.5
batch = 0.1
[fleet]
poll = 0.5
lease = {lease}
lease_margin = {margin}
[relay]
host = "127.0.0.1"
"""


def invite(server, name, **fields):
    return server.api.post("/api/runners/invites", {"name": name, **fields})["invite"]


def runners(server):
    return {runner["name"]: runner for runner in server.api.each("/api/runners")}


def await_presence(server, presence, *names):
    eventually(lambda: all(runners(server)[name]["presence"] == presence for name in names))


def events(server, kind):
    return [event["data"] for event in server.api.each("/api/events") if event["kind"] == kind]


def log_of(server, run):
    lines, offset = [], 0
    while (part := server.api.get(f"/api/runs/{run}/log", after=offset))["offset"] != offset:
        lines, offset = lines + [entry["text"] for entry in part["entries"]], part["offset"]
    return lines


def until_exists(path):
    """A shell command that waits for the test."""
    return f"until [ -e {path} ]; do sleep 0.1; done"


def commit(name):
    """A shell command that commits a new file."""
    git = "git -c user.name=Test -c user.email=test@example.org"
    return f"echo {name} > {name} && git add {name} && {git} commit -qm {name}"
