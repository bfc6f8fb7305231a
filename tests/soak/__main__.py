"""Starts the scripted model, and runs the soak in its network namespace, which has only loopback."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.soak import landings
from tests.soak.soak import Soak
from tests.soak.world import World
from tests.support.agents import Model


def enter_namespace():
    with (
        tempfile.TemporaryDirectory(prefix="soak-") as folder,
        closing(Model(Path(folder, "model"))) as model,
    ):
        model.script(landings.SCRIPT)
        inside = ["--inside", json.dumps([folder, model.env])]
        return subprocess.run(
            [*model.prefix, sys.executable, "-m", "tests.soak", *sys.argv[1:], *inside]
        ).returncode


def soak_in(folder, agent_env):
    began = time.monotonic()
    with World(Path(folder), agent_env) as world:
        world.open()
        soak = Soak(world, asked.cards, asked.kills, asked.seed, Path(folder, "model"))
        problems = ["it did not run to its end"]
        try:
            problems = soak.run()
        finally:
            for name, value in {"harm": dict(soak.harm), **soak.figures}.items():
                print(f"{name}: {value}")
            if problems:
                print(world.server.log[-5000:], world.runner.log[-5000:], sep="\n")
    if not world.has_own_disk:
        print("The disk was never full: mounting a small one needs the right to mount, which root has.")
    print(*problems[:50], f"{len(problems)} problems in {time.monotonic() - began:.0f} s", sep="\n")
    return bool(problems)


parser = argparse.ArgumentParser(description="A long, seeded night of real processes under random kills.")
parser.add_argument("--cards", type=int, default=10_000)
parser.add_argument("--kills", type=int, default=200)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--inside", type=json.loads, help=argparse.SUPPRESS)
asked = parser.parse_args()
sys.exit(soak_in(*asked.inside) if asked.inside else enter_namespace())
