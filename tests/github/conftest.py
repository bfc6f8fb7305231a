import itertools

import pytest

from tests.github.working import LOOPS
from tests.support.night import Plan


@pytest.fixture
def night(begin_night, repo, github):
    """Each scripted run makes a real commit. The loops that call GitHub run only in `later`."""
    numbers = itertools.count()

    def work(order):
        source = order.source
        is_new = not repo.git("branch", "--list", source.branch)
        repo.git("switch", "-q", *(("-c", source.branch, source.base_commit) if is_new else (source.branch,)))
        for commit in source.merges:
            repo.git("merge", "-q", "--no-edit", "-X", "theirs", commit)
        head = repo.commit({f"file-{next(numbers)}": "ours"})
        repo.git("switch", "-q", "main")
        return Plan(ending={"head": head, "summary": "It is done."})

    night = begin_night(work, review={"gh": str(github.program)})
    night.frozen |= LOOPS.keys()
    github.now = night.clock.now
    return night
