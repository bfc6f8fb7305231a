import asyncio

import pytest

from tests.support import need
from tilldawn.config import Settings
from tilldawn.git.process import Git
from tilldawn.home import Home
from tilldawn.options import Recipe
from tilldawn.runner.machine import Machine
from tilldawn.runner.trial import Subject, sweep, trial

pytestmark = pytest.mark.anyio


@pytest.fixture
def machine(tmp_path):
    home = Home(tmp_path / "home")
    home.create()
    machine = Machine(home, Settings(), Git(), [])
    yield machine
    machine.nursery.close()


def subject(repo, confined=False, **recipe):
    return Subject(str(repo), repo.git("rev-parse", "HEAD"), Recipe(**recipe), confined, "shop")


async def tried(machine, *args, **options):
    async with trial(machine, subject(*args, **options)) as scratch:
        return await scratch.run()


async def test_a_trial_runs_setup_then_check_and_leaves_nothing(machine, repo):
    setup = "mkdir made && touch made/it && chmod 500 made"
    assert await tried(machine, repo, setup=setup, check="test -e made/it -a -e README.md") is None

    assert repo.git("branch", "--format=%(refname:short)") == "main"
    assert len(repo.git("worktree", "list").splitlines()) == 1
    left = {path.name for path in machine.home.root.rglob("*") if "trial-" in path.name}
    assert left == set()


@pytest.mark.parametrize("step", ["setup", "check"])
async def test_a_failure_names_its_step_and_words(machine, repo, step):
    failure = await tried(machine, repo, **{step: "echo it broke; exit 3"})
    assert (failure.step, str(failure)) == (step, f"The {step} exited with status 3.\nit broke")


async def test_a_confined_trial_writes_outside_only_where_granted(machine, repo, tmp_path):
    need("bwrap")
    (outside := tmp_path / "outside").mkdir()
    check = f"touch {outside}/file"

    assert "Read-only" in (await tried(machine, repo, confined=True, check=check)).output
    assert await tried(machine, repo, confined=True, check=check, writable=[str(outside)]) is None
    missing = await tried(machine, repo, confined=True, check=check, writable=[str(tmp_path / "gone")])
    assert missing.step == "machine"


async def test_trials_under_one_lock_take_turns(machine, repo, tmp_path):
    check = f"mkdir {tmp_path}/busy && sleep 0.2 && rmdir {tmp_path}/busy"
    both = [tried(machine, repo, check=check, lock="gpu") for _ in range(2)]
    assert await asyncio.gather(*both) == [None, None]


async def test_a_sweep_spares_a_trial_that_is_in_use(machine, repo):
    async with trial(machine, subject(repo, check="test -e README.md")) as scratch:
        await sweep(machine)
        assert await scratch.run() is None
