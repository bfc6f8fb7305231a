import argparse
import sys
import tempfile
import time
from pathlib import Path

from tests.soak.soak import Soak
from tests.soak.world import World

parser = argparse.ArgumentParser(description="A long, seeded night of real processes under random kills.")
parser.add_argument("--cards", type=int, default=10_000)
parser.add_argument("--kills", type=int, default=200)
parser.add_argument("--seed", type=int, default=1)
asked = parser.parse_args()
began = time.monotonic()
with tempfile.TemporaryDirectory(prefix="soak-") as folder, World(Path(folder)) as world:
    world.open()
    soak = Soak(world, asked.cards, asked.kills, asked.seed)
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
sys.exit(bool(problems))
