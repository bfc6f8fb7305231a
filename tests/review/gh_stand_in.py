"""Stands in for `gh pr list` and `gh pr create`, on a local bare remote.

Usage: python gh_stand_in.py FOLDER ARGS... Pull requests are kept in FOLDER/pulls.json and each call is
appended to FOLDER/calls. FOLDER/fault makes `create` fail: `refuse` before it has made the pull request,
`lose the answer` after.
"""

import json
import subprocess
import sys
from pathlib import Path

folder, (_, verb, *flags) = Path(sys.argv[1]), sys.argv[2:]
with (folder / "calls").open("a") as calls:
    print(json.dumps(sys.argv[2:]), file=calls)
options = dict(flag.removeprefix("--").partition("=")[::2] for flag in flags)
pulls, fault = json.loads((folder / "pulls.json").read_text()), (folder / "fault").read_text()


def tip(branch):
    listed = subprocess.check_output(["git", "ls-remote", "origin", f"refs/heads/{branch}"], text=True)
    return listed.partition("\t")[0]


if verb == "list":
    found = [{"headRefOid": tip(pull["head"])} | pull for pull in pulls if pull["head"] == options["head"]]
    print(json.dumps([{name: pull[name] for name in options["json"].split(",")} for pull in found]))
elif fault == "refuse":
    sys.exit("HTTP 401: Bad credentials")
elif not (tip(options["head"]) and tip(options["base"])):
    sys.exit("pull request create failed: Head sha can't be blank")
else:
    url = f"https://github.example/acme/shop/pull/{len(pulls) + 1}"
    state = {"state": "OPEN", "isDraft": "draft" in options, "isCrossRepository": False}
    pulls.append(options | state | {"number": len(pulls) + 1, "url": url, "body": sys.stdin.read()})
    (folder / "made").write_text(json.dumps(pulls))
    (folder / "made").replace(folder / "pulls.json")
    sys.exit("unexpected EOF") if fault == "lose the answer" else print(url)
