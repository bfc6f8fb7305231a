import pytest

from tilldawn.git.process import Git, GitError
from tilldawn.git.repository import Repository

pytestmark = pytest.mark.anyio


async def included(repo, encoding):
    repo.write({".gitignore": "*.env\n", "café.env": "", "other.env": ""})
    (repo.path / ".worktreeinclude").write_bytes("café.env\r\n".encode(encoding))
    return await (await Repository.discover(Git(), repo.path)).included_files()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
async def test_a_list_from_a_windows_editor_names_the_same_files(repo, encoding):
    assert await included(repo, encoding) == ["café.env"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
async def test_a_list_that_git_would_misread_is_refused(repo, encoding):
    with pytest.raises(GitError, match="save it as UTF-8"):
        await included(repo, encoding)


def test_such_a_list_is_refused_when_the_card_is_added(night, repo):
    (repo.path / ".worktreeinclude").write_text(".env\n", encoding="utf-16")
    answer = night.request("POST", "/api/cards", {"prompt": "x", "repo": str(repo.path)})
    assert answer.status_code == 422 and "save it as UTF-8" in answer.json()["detail"]
    assert night.get("/api/cards")["items"] == []
