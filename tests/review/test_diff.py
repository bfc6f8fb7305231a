import pytest

from tests.support.shell import until_exists
from tilldawn.client import ApiError
from tilldawn.git import diff


def changes(server, card, **query):
    return server.api.get(f"/api/cards/{card['id']}/diff", **query)


def by_path(found):
    return {file["path"]: file for file in found["files"]}


def test_lines_are_numbered_and_only_the_cards_own_changes_count(server, repo, reviewed):
    repo.commit({"numbers": "".join(f"{n}\n" for n in range(1, 21))})
    card = reviewed("sed -i -e 's/^2$/two/' -e '/^19$/d' numbers; printf '@@ -1 +1 @@' >> numbers")
    repo.commit({"later": "on the base\n"})
    found = changes(server, card)

    assert (found["files_changed"], found["additions"], found["deletions"]) == (1, 2, 2)
    first, second = ([tuple(line.values()) for line in hunk["lines"]] for hunk in found["files"][0]["hunks"])
    assert first[:3] == [("context", 1, 1, "1"), ("removed", 2, None, "2"), ("added", None, 2, "two")]
    assert second[-4:] == [
        ("removed", 19, None, "19"),
        ("context", 20, 19, "20"),
        ("added", None, 20, "@@ -1 +1 @@"),
        ("note", None, None, " No newline at end of file"),
    ]


def test_every_kind_of_change_is_shown(server, repo, reviewed):
    repo.commit({"old": "a\nb\nc\nd\ne\n", "gone": "x\n", "script": "true\n", "link": "text\n"})
    card = reviewed(
        r"""mv old 'new "name"'; echo f >> 'new "name"'; rm gone link; ln -s README.md link; chmod +x script
        printf '\0\1' > image; touch empty; printf 'caf\351\033[31m\r\n' > "$(printf 'bad\377\tname')" """
    )
    files = by_path(changes(server, card))

    assert {path: (file["status"], file["omitted"], len(file["hunks"])) for path, file in files.items()} == {
        'new "name"': ("renamed", None, 1),
        "gone": ("deleted", None, 1),
        "link": ("modified", None, 2),
        "script": ("modified", None, 0),
        "image": ("added", "binary", 0),
        "empty": ("added", None, 0),
        "bad\ufffd\tname": ("added", None, 1),
    }
    printed = server.cli("diff", card["id"]).stdout
    assert 'renamed  old -> new "name" (+1 -0)' in printed
    assert "mode 100644 -> 100755" in printed
    assert "+caf\ufffd␛[31m␍\n" in printed


def test_what_is_too_large_is_left_out_and_still_counted(server, reviewed):
    many = diff.MAX_FILES
    card = reviewed(f"seq 6000 > big; seq -s, 2000 > long; mkdir z; cd z; seq {many} | xargs touch")
    found = changes(server, card)

    assert (len(found["files"]), found["files_changed"], found["additions"]) == (many, many + 2, 6001)
    assert (by_path(found)["big"]["omitted"], by_path(found)["big"]["hunks"]) == ("too_large", [])
    assert by_path(found)["long"]["hunks"][0]["lines"][0]["text"].endswith("more characters]")
    assert len(changes(server, card, file="big")["files"][0]["hunks"][0]["lines"]) == 6000
    with pytest.raises(ApiError, match="does not change a file 'bog'"):
        changes(server, card, file="bog")


@pytest.mark.parametrize("setting", ["diff.external", "diff.planted.command", "diff.planted.textconv"])
def test_no_program_of_the_repositorys_config_runs(server, repo, reviewed, tmp_path, setting):
    repo.commit({".gitattributes": "* diff=planted\n"})
    card = reviewed("echo more >> README.md")
    repo.git("config", setting, f"touch {tmp_path}/ran; true")

    assert changes(server, card)["additions"] == 1
    assert not (tmp_path / "ran").exists()
    repo.git("diff", "main", card["branch"])
    assert (tmp_path / "ran").exists()


def test_a_diff_is_refused_without_a_repository_and_hidden_from_other_projects(server, reviewed):
    scratch = server.settled(server.add(run="touch result"))
    assert scratch["worktree"] in server.cli("diff", scratch["id"], status=1).stderr

    card = reviewed("touch new")
    with pytest.raises(ApiError, match="There is no card"):
        server.client("other", projects=["other"]).get(f"/api/cards/{card['id']}/diff")


def test_the_users_unpushed_commits_are_not_shown_as_the_cards(server, repo, remote, reviewed, tmp_path):
    holds_merge = f"[ $TILLDAWN_RUN != 0 ] || {until_exists(tmp_path / 'seen')}"
    card = reviewed("echo theirs > README.md", base="origin/main", check=holds_merge)
    repo.commit({"README.md": "mine\n", "unpushed": ""})
    server.api.post(f"/api/cards/{card['id']}/merge")
    server.until(card["id"], lambda found: (found["totals"]["starts"], found["state"]) == (2, "review"))
    assert list(by_path(changes(server, card))) == ["README.md"]
    (tmp_path / "seen").touch()
