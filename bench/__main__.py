"""Runs the benchmarks, and fails if a figure misses its target."""

import argparse
import importlib
import pkgutil
import sys
import tempfile
import time
from pathlib import Path

import bench

names = [module.name for module in pkgutil.iter_modules(bench.__path__) if not module.name.startswith("_")]
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", help=f"some of: {', '.join(names)}")
parser.add_argument("--scale", type=float, default=1, help="multiplies the size of each job")
asked = parser.parse_args()
missed = False
for name in asked.names or names:
    print(name, flush=True)
    began = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        for figure in importlib.import_module(f"bench.{name}").measure(Path(folder), asked.scale):
            print(f"  {figure}", flush=True)
            missed |= figure.missed
    print(f"  took {time.monotonic() - began:.0f} s", flush=True)
sys.exit(missed)
