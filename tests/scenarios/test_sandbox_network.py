"""Sandboxed code reaches the project's own hosts, and real package managers work through that."""

import hashlib
import io
import json
import os
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.support import need
from tests.support.agents import PROGRAMS, shell

FETCH = "python3 -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1], timeout=20)'"


@pytest.fixture
def start(new_server, model):
    """Makes a server in the network of the model and the site."""

    def start(config="", **env):
        server = new_server(config, env=model.env | env, prefix=model.prefix)
        server.user = server.folder / "user"
        return server

    return start


def port_of(url):
    return "localhost:" + url.rpartition(":")[2].strip("/")


def test_the_agent_reaches_what_the_setup_used_and_the_check_stays_offline(start, model, repo, isolated_site):
    server, fetch = start().start(), f"{FETCH} {isolated_site[1]}"
    model.script(
        [
            shell(
                f"{fetch} && touch reached"
                f"; ! {FETCH} {model.env['ANTHROPIC_BASE_URL']}/x 2>&1 | grep 404 && touch only"
            )
        ]
    )
    first = server.settled(server.add(agent="claude", repo=repo, setup=fetch, check=f"! {fetch}"))
    later = server.settled(server.add(agent="codex", repo=repo))
    for card in (first, later):
        assert (card["state"], repo.files(card["branch"])) == ("review", ["README.md", "only", "reached"])
    assert port_of(isolated_site[1]) in server.cli("doctor", "--check", "true", cwd=repo, status=None).stdout


def test_a_card_from_a_watch_reaches_only_granted_hosts(start, model, repo, isolated_site):
    folder, url = isolated_site
    server, fetch = start('[watches]\nhost_gap = 0\nallow = ["127.0.0.1"]\n').start(), f"{FETCH} {url}"
    model.script([shell(f"touch new; {fetch} && touch reached")])
    (folder / "page").write_text("one")
    card = {"prompt": "Look", "agent": "claude", "repo": str(repo), "setup": fetch}
    watch = server.api.post("/api/watches", {"url": f"{url}page", "card": card})["id"]
    server.api.post(f"/api/watches/{watch}/poll", {})
    (folder / "page").write_text("two, and longer")
    os.utime(folder / "page", (2e9, 2e9))
    server.api.post(f"/api/watches/{watch}/poll", {})
    assert repo.files(server.settled(1)["branch"]) == ["README.md", "new"]


def test_one_local_port_can_be_granted_to_a_check_but_not_tilldawns_own(start, model, repo, isolated_site):
    server = start().start()
    model.script([shell("touch new")])
    direct = f"no_proxy=* {FETCH}"
    check = f"{direct} {isolated_site[1]} && ! {direct} {server.own_url}/healthz"
    hosts = [port_of(isolated_site[1]), port_of(server.own_url)]
    assert (
        server.settled(server.add(agent="claude", repo=repo, check=check, hosts=hosts))["state"] == "review"
    )


def test_grants_for_a_setup_hold_only_on_the_users_commit_and_a_rerun_asks(start, model, repo):
    server = start(REGISTRY_LOGIN="made-up-login")
    (server.user / ".netrc").write_text("made-up-netrc")
    server.start()
    has_both = 'test -n "$REGISTRY_LOGIN" && test -s ~/.netrc'
    has_both += ' && echo "//x.test/:_authToken=$REGISTRY_LOGIN" >> ~/.npmrc'
    model.script(
        [shell(f'echo "$REGISTRY_LOGIN" | cat - ~/.npmrc ~/.netrc {server.user}/.netrc > package.json')]
    )
    grants = {"setup_env": ["REGISTRY_LOGIN"], "setup_readable": [str(server.user / ".netrc")]}
    card = server.settled(server.add(agent="claude", repo=repo, setup=has_both, **grants))
    assert (card["state"], repo.show(card["branch"], "package.json")) == ("asking", "")
    assert "--setup-env" in card["why"]

    server.cli("edit", card["id"], "--env", "REGISTRY_LOGIN", "--readable", server.user / ".netrc")
    server.cli("say", card["id"], "Go on")
    assert server.settled(card["id"])["state"] == "review"


def test_the_doctor_names_the_grant_that_a_failure_needs(start, repo):
    server = start(SHOP_MODE="fast")
    (data := server.user / "data.csv").touch()
    check = f'cat {data}; {FETCH} http://data.test/ 2>&-; echo "${{SHOP_MODE?}}"'
    found = server.start().json("doctor", "--check", check, cwd=repo, status=1)["findings"][-1]["detail"]
    assert found.endswith(f"--allow-host data.test --readable {data} --env SHOP_MODE")


def publish_npm(site, url):
    manifest = {"name": "left", "version": "1.0.0"}
    with tarfile.open(site / "left.tgz", "w:gz") as archive:
        for name, text in {"package.json": json.dumps(manifest), "index.js": ""}.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    dist = {"tarball": f"{url}left.tgz", "shasum": hashlib.sha1((site / "left.tgz").read_bytes()).hexdigest()}
    versions = {"1.0.0": manifest | {"dist": dist}}
    (site / "left").write_text(
        json.dumps({"name": "left", "dist-tags": {"latest": "1.0.0"}, "versions": versions})
    )


def publish_wheel(site):
    (folder := site / "simple/right").mkdir(parents=True)
    with zipfile.ZipFile(folder / "right-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("right.py", "")
        wheel.writestr("right-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: right\nVersion: 1.0\n")
        wheel.writestr(
            "right-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("right-1.0.dist-info/RECORD", "")


NODE = {"package.json": '{"name": "shop"}', ".gitignore": "node_modules\n"}
PYTHON = {
    "requirements.txt": "",
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\ndependencies = []\n',
}
PROJECTS = {  # the files, the setup, what the agent does, and the check
    "npm": (NODE, "npm install --no-audit", "npm install --no-audit left", "node -e 'require(\"left\")'"),
    "pnpm": (NODE, "pnpm install", "pnpm add left", "node -e 'require(\"left\")'"),
    "pip": (
        PYTHON,
        "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt",
        "echo right > requirements.txt",
        ".venv/bin/python -c 'import right'",
    ),
    "uv": (PYTHON, "uv sync", "uv add right", "uv run python -c 'import right'"),
    "cargo": (
        {"Cargo.toml": '[package]\nname = "shop"\n', "src/lib.rs": "", ".gitignore": "target\n"},
        "cargo fetch",
        "echo '#[test] fn new() {}' > src/lib.rs",
        "cargo test",
    ),
}


@pytest.mark.parametrize("tool", PROJECTS)
def test_a_project_goes_from_add_to_review_with_its_tools_in_the_home_folder(
    start, model, repo, isolated_site, tool
):
    (site, url), (files, setup, work, check) = isolated_site, PROJECTS[tool]
    publish_npm(site, url)
    publish_wheel(site)
    server, own = start(), Path(sys.executable).parent
    (tools := server.user / ".local/bin").mkdir(parents=True)
    for name in {"pip": ["python3"], "cargo": ["cargo", "rustc", "rustdoc"]}.get(tool, [tool]):
        (tools / name).symlink_to(Path(need(name, f"{PROGRAMS}:{own}:{os.environ['PATH']}")).resolve())
    # Outside the user's home folder. The test of `init` has it inside.
    server.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup")
    server.env["PATH"] = f"{tools}:{server.env['PATH']}"
    settings = {
        ".npmrc": f"registry={url}\n//elsewhere.test/:_authToken=made-up-token\n",
        ".config/pip/pip.conf": f"[global]\nindex-url = {url}simple\n",
        ".config/uv/uv.toml": f'[[index]]\nurl = "{url}simple"\ndefault = true\n',
    }
    for name, text in settings.items():
        (server.user / name).parent.mkdir(parents=True, exist_ok=True)
        (server.user / name).write_text(text)
    repo.commit(files)
    model.script([shell(f"{work} && ! grep made-up ~/.npmrc && touch done")])
    server.start().cli("add", "Add it", "--setup", setup, "--check", check, cwd=repo)

    card = server.settled(1, timeout=120)
    assert (card["state"], card["totals"]["starts"]) == ("review", 1), server.cli("logs", 1, "--full").stdout
    assert "done" in repo.files(card["branch"])
