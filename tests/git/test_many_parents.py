"""Telling a child's own change from the work of many parents."""

import pytest

from tilldawn.git.process import Git
from tilldawn.git.repository import Repository
from tilldawn.git.review.change import Change

pytestmark = pytest.mark.anyio


@pytest.mark.slow
async def test_parents_are_combined_once_in_steps_that_grow_with_their_number(repo):
    async def processes_for(parents):
        repo.git("checkout", "-q", "--detach", "main")
        repo.git("merge", "-q", "-m", "All", *parents)
        child, counts = repo.commit({"own": "1\n"}), []
        for is_pruned in (False, False, True):
            if is_pruned:
                repo.git("prune")
            before = git.started
            change = await Change.beyond(repository, child, parents)
            counts.append(git.started - before)
            assert await change.paths() == ["own"]
        return counts

    parents, git = [], Git()
    for number in range(9):
        repo.git("checkout", "-q", "-b", f"parent{number}", "main")
        parents.append(repo.commit({f"file{number}": "1\n"}))
    repository = await Repository.discover(git, repo.path)
    (few, _, _), (many, again, _) = await processes_for(parents[:3]), await processes_for(parents)
    assert many <= 4 * few and again == 3
