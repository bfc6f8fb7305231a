from pathlib import Path

import pytest

from tilldawn import config
from tilldawn.config import reload
from tilldawn.config.agents import available
from tilldawn.core.errors import Invalid
from tilldawn.core.home import Home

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
        ("host = “localhost”", "line 1, column 8.*straight quotes"),
        ("slots =\xa02", "line 1, column 8.*no-break spaces"),
        pytest.param("slots = " + "9" * 5000, "not TOML", id="long number"),
        pytest.param("labels = " + "[" * 5000, "nested too deeply", id="deep list"),
        ("[notify]\ndaily_report = 08:00:00", 'daily_report: give a time of day in quotes, such as "08:00"'),
        ('[watches]\nallow = ["10.0.0.1/8"]', "watches.allow.0: give an address, or a network"),
        ('[watches]\nproxy = "http://host:port"', "watches.proxy: give"),
        (f"[watches]\nca_file = '{__file__}'", "watches.ca_file: no PEM certificate"),
        ('[agents.claude]\nenv = {"A=B" = "c"}', "agents.claude.env.A=B"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        (CLEAN.encode("cp1252"), "save it as UTF-8"),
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


def test_the_environment_can_turn_the_daily_report_off_and_give_lists(load, monkeypatch):
    monkeypatch.setenv("TILLDAWN_NOTIFY__DAILY_REPORT", "false")
    monkeypatch.setenv("TILLDAWN_LABELS", '["gpu"]')
    assert (load("").notify.daily_report, load("").labels) == (False, ["gpu"])

    monkeypatch.setenv("TILLDAWN_LABELS", "gpu")
    with pytest.raises(Invalid, match=r"labels.*written as JSON"):
        load("")


@pytest.mark.parametrize("spoil", [Path.unlink, lambda file: file.write_text("")])
def test_a_file_that_a_failed_save_has_emptied_lifts_no_budget(load, tmp_path, monkeypatch, spoil):
    monkeypatch.setattr(reload, "SETTLE_TIME", 0)
    settings = load("[budget]\ndaily_usd = 40")
    reloader = reload.Reloader(home := Home(tmp_path), settings)
    spoil(home.config)
    assert reloader.check() and "is empty or missing" in reloader.error
    assert settings.budget.daily_usd == 40

    home.config.write_text("# the defaults\n")
    assert reloader.check() and (reloader.error, settings.budget.daily_usd) == (None, None)
