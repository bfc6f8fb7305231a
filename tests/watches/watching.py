"""A simulated night with a site to watch."""

SETTINGS = {"allow": ["127.0.0.1/32"], "host_gap": 0}
CONFIG = '[watches]\nallow = ["127.0.0.1/32"]\nhost_gap = 0\n'


class WatchHarness:
    def __init__(self, night, site):
        self.night, self.site = night, site

    def body(self, path="/", **fields):
        return {"url": self.site.url(path), **fields, "card": {"prompt": "Upgrade", **fields.get("card", {})}}

    def add(self, page=None, path="/", token=None, **fields):
        """Returns the watch's id once its first poll is made."""
        if page is not None:
            self.site[path] = page
        return self.night.post("/api/watches", self.body(path, **fields), token)["id"]

    def add_error(self, token=None, **fields):
        response = self.night.request("POST", "/api/watches", self.body(**fields), token)
        return response.status_code, response.json().get("code")

    def get(self, watch):
        return self.night.get(f"/api/watches/{watch}")

    def edit(self, watch, token=None, **changes):
        return self.night.request("PATCH", f"/api/watches/{watch}", changes, token)

    def act(self, watch, action, token=None):
        return self.night.request("POST", f"/api/watches/{watch}/{action}", {}, token)

    def poll(self, watch, page=None, path="/"):
        if page is not None:
            self.site[path] = page
        return self.night.post(f"/api/watches/{watch}/poll")

    def polls(self, watch):
        return self.night.get(f"/api/watches/{watch}/polls?limit=1000")["items"]

    def statuses(self, watch):
        return [poll["status"] for poll in self.polls(watch)]

    def diff(self, poll):
        return self.night.get(f"/api/watches/{poll['watch']}/polls/{poll['id']}")["diff"]

    def cards(self):
        return self.night.get("/api/cards?limit=1000")["items"]

    def wait(self, seconds):
        """Stops only where a loop has work, so that days pass quickly."""
        self.night.pass_time(seconds, stride=seconds)
