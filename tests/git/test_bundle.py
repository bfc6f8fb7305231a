"""Commits that come from another machine leave the repository tidy."""

import pytest

from tests.support.repos import Repo
from tilldawn.git import bundle
from tilldawn.git.process import Git
from tilldawn.git.repository import Repository

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("files", "most_packs"), [(1, 0), (bundle.MAX_UNPACKED_OBJECTS, 3)])
async def test_received_commits_do_not_pile_up_as_packs(repo, tmp_path, monkeypatch, files, most_packs):
    monkeypatch.setattr(bundle, "MAX_PACKS", 3)
    repo.git("clone", "-q", repo, other := Repo(tmp_path / "other"))
    sender, receiver = [await Repository.discover(Git(), each.path) for each in (other, repo)]
    heads = [repo.git("rev-parse", "HEAD")]
    for number in range(6):
        other.commit({f"file{n}": f"{number} {n}\n" for n in range(files)})
        heads.append(other.git("rev-parse", "HEAD"))
        await bundle.pack(sender, tmp_path / "bundle", heads[-1:], heads[:-1])
        await bundle.unpack(receiver, tmp_path / "bundle", heads[-1:])
        assert len(list(repo.path.glob(".git/objects/pack/*.pack"))) <= most_packs

    # No ref holds them yet, and none was dropped.
    assert [repo.show(head, "file0").strip() for head in heads[1:]] == [f"{n} 0" for n in range(6)]
