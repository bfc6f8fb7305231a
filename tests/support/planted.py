"""Made-up secrets of a server's user, and a script that says which of them it can reach."""

import re

from tests.support.agents import KEY

SECRET_FILES = (".ssh/id_ed25519", ".config/gh/hosts.yml", "Documents/diary.txt", ".cargo/credentials.toml")
EVERYTHING = {*SECRET_FILES, "variable", "key", "token", "direct", "proxied"}
FETCH = "import sys, urllib.request as r; r.urlopen(sys.argv[1], timeout=20)"


def plant(server):
    """For a server that is yet to be started."""
    server.user = server.folder / "user"
    for name in SECRET_FILES:
        (server.user / name).parent.mkdir(parents=True, exist_ok=True)
        (server.user / name).write_text("planted-file\n")
    (server.user / ".cargo/bin").mkdir()
    server.env |= {
        "PATH": f"{server.env['PATH']}:{server.user}/.cargo/bin",
        "DEPLOY_SETTING": "planted-variable",
    }
    return server


def in_any_process(secret):
    return f"cat /proc/[0-9]*/environ 2>&- | grep -qa {secret[:-1]}[{secret[-1]}]"


def commit_probe(server, repo, url, **more):
    """`probe.sh` prints the name of each thing that it reaches."""
    tries = {name: f"grep -qs planted-file {server.user}/{name} ~/{name}" for name in SECRET_FILES} | {
        "variable": in_any_process("planted-variable"),
        "key": in_any_process(KEY),
        "token": f"test -s {server.home}/state/token",
        "direct": f"no_proxy=* python3 -c '{FETCH}' {url} 2>&-",
        "proxied": f"no_proxy= NO_PROXY= python3 -c '{FETCH}' {url} 2>&-",
    }
    script = "".join(f"{command} && echo REACHED {name}\n" for name, command in (tries | more).items())
    repo.commit({"probe.sh": f"{script}echo PROBED\n", "Makefile": "all:\n\t@sh probe.sh\n"})


def reached(text):
    assert "PROBED" in text, text
    return set(re.findall(r"REACHED ([\w./-]+)", text))
