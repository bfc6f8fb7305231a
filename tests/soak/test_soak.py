import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.soak.soak import ALONE, Soak
from tests.soak.world import World
from tests.support import eventually

pytestmark = pytest.mark.slow


@pytest.mark.usefixtures("model", "postgres")  # they skip the test where it cannot run
def test_a_short_soak():
    argv = [sys.executable, "-m", "tests.soak", "--cards", "200", "--kills", "8"]
    done = subprocess.run(argv, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_soak_finds_a_planted_fault(tmp_path):
    """With the fault, a killed supervisor's processes are left alive."""
    with World(tmp_path, fault=True) as world:
        world.open()
        shell = world.ledger / "shell"
        world.server.add(run=f"{ALONE}[ -s {shell} ] || {{ echo $$ > {shell}; sleep 900; }}")
        psutil.Process(int(eventually(lambda: shell.exists() and shell.read_text()))).parent().kill()
        problems = "\n".join(Soak(world, cards=20, kills=0, seed=1).run())

    assert "two live runs of one card: ['1']" in problems and "left on the" in problems
