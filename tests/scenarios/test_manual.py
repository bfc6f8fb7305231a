"""The commands of the README and of the guides, word for word, with the real Claude Code."""

import re
import subprocess
import sys
import time
import zipfile
from pathlib import Path

from tests.support import eventually
from tests.support.agents import says, shell
from tilldawn.client import Client

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def type_in(server, commands, folder):
    argv, env = [*server.prefix, "sh", "-ec", commands], server.env | {"PATH": f"{BIN}:{server.env['PATH']}"}
    done = subprocess.run(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, commands + done.stdout + done.stderr
    return done.stdout


def test_the_readme(new_server, model, repo):
    start, add = blocks("README.md", "sh")
    server = new_server(env=model.env | {"PATH": f"{model.env['PATH']}:{BIN}"}, prefix=model.prefix)
    repo.commit({"price.py": "PRICE = 1\n", "Makefile": "test:\n\tgrep PRICE price.py\n"})
    model.script([shell("echo 'PRICE = 2' > price.py")])
    with (server.folder / "server.log").open("wb") as log:
        server.process = subprocess.Popen(
            [*server.prefix, "sh", "-c", start], cwd=ROOT, env=server.env, stdout=log
        )
    eventually(lambda: "is up at" in server.log)
    onto_path = re.search(r"export PATH=.*", server.log)[0]

    subprocess.run([*server.prefix, "sh", "-ec", f"{onto_path}\n{add}"], cwd=repo, env=server.env, check=True)
    card = server.settled(1)
    assert (card["state"], card["check"], repo.show("main", "price.py")) == ("done", "make test", "PRICE = 2")


def test_the_first_night_and_the_morning(new_server, model, repo):
    (config,) = blocks("docs/first-night.md", "toml")
    evening = f"EVE{time.gmtime().tm_hour - 20:+d}"  # or the shift could end under the test
    server = new_server(config, env=model.env | {"TZ": evening}, prefix=model.prefix).start()
    repo.commit({"Makefile": "test:\n\ttrue\nspeed:\n\tcat fast\n", "fast": "1\n"})
    manual = [shell("echo empty > manual"), says(), shell("echo example >> manual")]
    model.script(
        {"in the manual": manual, "faster": [shell("echo 2 > fast")], "empty cart": [shell("touch cart")]}
    )

    shown = ""
    for block in blocks("docs/first-night.md", "sh") + blocks("docs/morning.md", "sh"):
        if "shift end" in block:
            server.ran(3)  # the night
        shown += type_in(server, block, repo)

    assert repo.files("main") == ["Makefile", "README.md", "cart", "fast", "manual", "tilldawn.toml"]
    assert [(repo.path / name).read_text() for name in ("manual", "fast")] == ["empty\nexample\n", "2\n"]
    _checkout, kept = repo.git("worktree", "list").splitlines()
    assert "/work/merge-" in kept
    assert "Ready to merge: cards 1, 2, 3" in shown
    assert len(repo.git("log", "--format=%s", "--grep=Tilldawn-Card").splitlines()) == 3


def test_a_team(new_server, tmp_path):
    (config,), (commands,) = blocks("docs/team.md", "toml"), blocks("docs/team.md", "sh")
    server = new_server(config).start()
    limited, read_only = re.findall(r"^td\S+$", type_in(server, commands, tmp_path), re.M)

    viewers = [Client(server.url, token).get("/api/viewer") for token in (limited, read_only)]
    assert [(each["projects"], each["read_only"]) for each in viewers] == [(["shop"], False), (None, True)]


def test_a_wheel_has_the_page_and_the_migrations(new_server, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    server = new_server(env={"PYTHONPATH": str(tmp_path / "installed")}).start()

    assert server.settled(server.add(run=":"))["state"] == "done"
    assert "<script" in server.api.get("/")
    where = [sys.executable, "-c", "import tilldawn; print(tilldawn.__file__)"]
    assert subprocess.check_output(where, env=server.env, text=True).startswith(str(tmp_path))
