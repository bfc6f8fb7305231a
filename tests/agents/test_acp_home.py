"""What a program that is sandboxed whole gets of the user's, and what it can leave behind."""

import json

import pytest

from tilldawn.agents.acp.home import ProgramHome
from tilldawn.agents.acp.programs import GEMINI, OPENCODE, QWEN, AcpProgram
from tilldawn.agents.acp.user_files import UserFiles
from tilldawn.config.agents import AgentSettings, available
from tilldawn.core.errors import Invalid

AUTH, CONFIG = ".local/share/opencode/auth.json", ".config/opencode/opencode.jsonc"
LOGIN = {"openai": {"type": "oauth", "access": "old", "refresh": "old", "expires": 1}}
KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "GITHUB_TOKEN", "MY_KEY")


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.fixture
def user(tmp_path):
    def user(program, files, logins=(), **env):
        for name, content in files.items():
            write(tmp_path / "user" / name, content)
        return UserFiles(program, {"HOME": str(tmp_path / "user"), **dict.fromkeys(KEYS, "x"), **env}, logins)

    return user


@pytest.fixture
def furnished(tmp_path, user):
    def furnish(program, files, logins=()):
        folders = (tmp_path / name for name in ("own", "card", "memo"))
        home = ProgramHome(program, user(program, files, logins), *folders)
        home.furnish({})
        return home

    return furnish


@pytest.mark.parametrize(
    ("program", "files", "model", "keys", "host"),
    [
        (GEMINI, {".gemini/settings.json": {"mcpServers": "$GITHUB_TOKEN"}}, None, KEYS[2:3], None),
        (OPENCODE, {}, "anthropic/claude", KEYS[:1], "api.anthropic.com"),
        (OPENCODE, {}, "openrouter/anthropic/claude", (), "openrouter.ai"),
        (OPENCODE, {AUTH: LOGIN}, None, (), "chatgpt.com"),
        (OPENCODE, {}, None, KEYS[:1], "api.anthropic.com"),
        (
            OPENCODE,
            {CONFIG: '{"provider": {"apiKey": "{env:MY_KEY}", "url": "http://127.0.0.1:81/v1", // mine\n}}'},
            None,
            KEYS[4:],
            "localhost:81",
        ),
        (
            QWEN,
            {".qwen/settings.json": {"security": {"auth": {"selectedType": "openai"}}}},
            None,
            KEYS[1:2],
            None,
        ),
        (QWEN, {".qwen/.env": "OPENAI_BASE_URL=https://llm.example/v1"}, None, (), "llm.example"),
        (AcpProgram("acp"), {}, "anthropic/claude", (), None),
    ],
)
def test_a_program_gets_the_keys_and_hosts_of_its_own_provider(user, program, files, model, keys, host):
    files = user(program, files)
    assert tuple(files.variables(model)) == keys
    assert host is None or host in files.hosts(model, {})


def test_with_no_provider_chosen_it_gets_the_most_fully_set_up(user):
    assert set(user(QWEN, {}, OPENAI_MODEL="m").variables(None)) == {"OPENAI_API_KEY", "OPENAI_MODEL"}


def test_a_folder_that_the_user_has_moved_is_found(user, tmp_path):
    assert user(OPENCODE, {}, XDG_DATA_HOME="/data").path(AUTH).as_posix() == "/data/opencode/auth.json"
    assert user(GEMINI, {}, GEMINI_CLI_HOME="/g").path(".gemini/.env").as_posix() == "/g/.gemini/.env"


def test_only_sessions_last_from_one_start_to_the_next(furnished, tmp_path):
    settings = {"model": {"name": "m"}, "hooks": "the user's", "security": {"auth": 1, "folderTrust": 2}}
    home, folder = furnished(GEMINI, {".gemini/settings.json": settings}), tmp_path / "card/.gemini"
    given = json.loads((folder / "settings.json").read_text())
    assert (given["model"], given["security"], "hooks" in given) == ({"name": "m"}, {"auth": 1}, False)

    for name in (
        "settings.json",
        "extensions/x/hook",
        "tmp/bin/rg",
        "tmp/shop/chats/one",
        "tmp/shop/skills/x",
    ):
        write(folder / name, "the agent's")
    (folder / "extensions/x").chmod(0)
    home.furnish({})
    assert [path.name for path in folder.rglob("*") if path.is_file() and "agent's" in path.read_text()] == [
        "one"
    ]


def test_links_that_an_agent_plants_lead_nowhere(furnished, tmp_path):
    home, outside = furnished(OPENCODE, {AUTH: LOGIN}), tmp_path / "outside"
    write(outside / "share/opencode/kept", "kept")
    for path in (tmp_path / "card/.local", home.path(".local/share/opencode")):
        path.rename(tmp_path / f"moved{path.name}")
        path.symlink_to(outside)
    home.furnish({})
    assert [path.name for path in outside.rglob("*")] == ["share", "opencode", "kept"]
    assert json.loads((tmp_path / "card" / AUTH).read_text()) == LOGIN


@pytest.mark.parametrize(
    ("changed", "is_taken"),
    [
        ({"openai": LOGIN["openai"] | {"access": "new", "refresh": "new", "expires": 2}}, True),
        ({"openai": LOGIN["openai"] | {"access": "new", "type": "wellknown"}}, False),
        ({"openai": LOGIN["openai"] | {"access": "$(touch x)"}}, False),
        (LOGIN | {"https://other.example": {"type": "wellknown"}}, False),
        ("broken", False),
    ],
)
def test_only_renewed_tokens_reach_the_users_login(furnished, tmp_path, changed, is_taken):
    home = furnished(OPENCODE, {AUTH: LOGIN})
    write(tmp_path / "card" / AUTH, changed)
    home.clear()
    assert json.loads((tmp_path / "user" / AUTH).read_text()) == (changed if is_taken else LOGIN)
    assert not home.path(AUTH).exists() and (
        not is_taken or (tmp_path / "user" / AUTH).stat().st_mode & 0o77 == 0
    )


def test_a_login_that_the_user_has_renewed_meanwhile_stays(furnished, tmp_path):
    home = furnished(OPENCODE, {AUTH: LOGIN})
    for place in ("card", "user"):
        write(tmp_path / place / AUTH, {"openai": LOGIN["openai"] | {"access": place}})
    home.clear()
    assert '"user"' in (tmp_path / "user" / AUTH).read_text()


def test_any_programs_login_is_there_only_while_it_runs(furnished, tmp_path):
    home = furnished(AcpProgram("acp"), {".mine/login": "secret"}, ["~/.mine/login"])
    assert (tmp_path / "card/.mine/login").read_text() == "secret"
    home.clear()
    assert [
        path for name in ("card", "own") for path in (tmp_path / name).rglob("*") if not path.is_dir()
    ] == []


@pytest.mark.parametrize("login", ["/etc/passwd", "~/../other", "~/a/..", "~"])
def test_a_login_must_be_in_the_home_folder(login):
    with pytest.raises(ValueError, match="~/PATH"):
        AgentSettings(login=[login])


def test_an_unknown_program_must_be_named():
    with pytest.raises(Invalid, match="agents.mine.program"):
        available({"mine": AgentSettings(kind="acp")})


def test_a_variable_that_the_settings_name_as_a_key_is_secret_whatever_its_name(user):
    providers = {"openai": [{"envKey": name, "baseUrl": "$WHERE"} for name in ("ONE", "TWO", "THREE")]}
    files = {".qwen/settings.json": {"modelProviders": providers, "env": {"TWO": "in-settings"}}}
    files[".qwen/.env"] = "export THREE='in-a-file'\nFOUR=other"
    found = user(QWEN, files, ONE="in-a-variable", WHERE="http://localhost").named_keys()
    assert found == ["in-a-variable", "in-settings", "in-a-file"]

    options = {"baseURL": "{env:WHERE}", "headers": {"Authorization": "Bearer {env:ONE}"}}
    files = {CONFIG: {"provider": {"own": {"options": options}}}}
    assert user(OPENCODE, files, ONE="secret", WHERE="http://localhost").named_keys() == ["secret"]
