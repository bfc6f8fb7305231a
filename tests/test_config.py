import pytest

from tilldawn import config
from tilldawn.config.agents import available
from tilldawn.errors import Invalid
from tilldawn.home import Home

CLEAN = 'slots = 2\n[agents.claude]\nargs = ["é"]\n[projects.Shop]\ntimeout = "1h30m"\n'


@pytest.fixture
def load(tmp_path):
    def load(content, **flags):
        (tmp_path / "config.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return config.load(Home(tmp_path), **flags)

    return load


def test_flags_beat_the_environment_which_beats_the_file(load, monkeypatch):
    assert (load(CLEAN).slots, load(CLEAN).projects["Shop"].timeout) == (2, 5400)
    monkeypatch.setenv("TILLDAWN_SLOTS", "3")
    monkeypatch.setenv("TILLDAWN_SHIFTS__REVIVE_GAP", "2m")

    assert (load(CLEAN).slots, load(CLEAN, slots=0).slots, load(CLEAN).shifts.revive_gap) == (3, 0, 120)


def test_a_file_from_a_windows_editor_reads_like_any_other(load):
    assert load("\ufeff" + CLEAN.replace("\n", "\r\n")) == load(CLEAN)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("slot = 2", "slot: unknown key"),
        ("SLOTS = 2", "SLOTS: unknown key"),
        ('slots = "many"', "slots"),
        ("[agents.claude]\nsandbx = false", "agents.claude.sandbx: unknown key"),
        ('[agents.mine]\nprogram = "x"', "agents.mine.kind"),
        ('[shifts]\nrevive_gap = "soon"', "shifts.revive_gap"),
        ("slots = ", "line 1|end of document"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_wrong_setting_is_named(load, content, named):
    with pytest.raises(Invalid, match=named):
        available(load(content).agents)


@pytest.mark.parametrize("name", ["TILLDAWN_SLOT", "TILLDAWN_SLOTS", "TILLDAWN_SHIFTS__GAP"])
def test_a_wrong_variable_is_named(load, monkeypatch, name):
    monkeypatch.setenv(name, "x")
    with pytest.raises(Invalid, match=f"(?i){name.split('_')[-1]}"):
        load("")
