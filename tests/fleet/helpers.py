"""What the tests of remote runs share."""

from tests.support import eventually


def config(lease=600, margin=60, heartbeat=1, ttl=8, host="127.0.0.1"):
    return f"""
[presence]
heartbeat = {heartbeat}
ttl = {ttl}
grace = 0.5
debounce = 1.5
batch = 0.1
[fleet]
poll = 0.5
lease = {lease}
lease_margin = {margin}
[relay]
host = "{host}"
"""


def invite(server, name, **fields):
    return server.api.post("/api/runners/invites", {"name": name, **fields})["invite"]


def runners(server):
    return {runner["name"]: runner for runner in server.api.each("/api/runners")}


def await_presence(server, presence, *names):
    wanted = {(name, presence) for name in names}
    eventually(lambda: wanted <= {(name, runner["presence"]) for name, runner in runners(server).items()})


def events(server, kind):
    return [event["data"] for event in server.api.each("/api/events") if event["kind"] == kind]


def log_of(server, run):
    lines, offset = [], 0
    while (part := server.api.get(f"/api/runs/{run}/log", after=offset))["offset"] != offset:
        lines, offset = lines + [entry["text"] for entry in part["entries"]], part["offset"]
    return lines
