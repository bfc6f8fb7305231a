"""Which parts of a home folder and of the package managers' settings the sandbox shows."""

from tilldawn.sandbox import private_files, registries, toolchains
from tilldawn.sandbox.bubblewrap import Bubblewrap
from tilldawn.sandbox.policy import SandboxPolicy


def make(home, *names, text=""):
    for name in names:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)


def test_toolchains_are_shown_without_the_folders_that_hold_credentials(tmp_path):
    make(tmp_path, ".pyenv/shims/python", ".pyenv/libexec/pyenv", ".pyenv/.git/HEAD", ".cargo/bin/cargo")
    make(tmp_path, ".nvm/v22/bin/node", ".nvm/v22/lib/x", ".nvm/v22/etc/npmrc", ".rustup/toolchains/stable/x")
    make(
        tmp_path,
        ".local/lib/x",
        ".local/bin/own",
        "pipx/ruff/bin/ruff",
        "pipx/ruff/pyvenv.cfg",
        "lib/x",
        "bin/x",
    )
    make(tmp_path, "shop/bin/rails", "shop/lib/x", "shop/.git/HEAD")
    (tmp_path / ".local/bin/ruff").symlink_to(tmp_path / "pipx/ruff/bin/ruff")
    entries = (".pyenv/shims", ".cargo/bin", ".nvm/v22/bin", ".local/bin", "bin", "shop/bin", "")
    path = ":".join([".", "/usr/bin", *(f"{tmp_path}/{entry}" for entry in entries)])
    found = toolchains.visible({"PATH": path}, [], tmp_path)

    assert [str(path.relative_to(tmp_path)) for path in found] == [
        *(
            ".cargo/bin",
            ".local/bin",
            ".nvm/v22",
            ".pyenv",
            ".rustup/toolchains",
            "bin",
            "pipx/ruff",
            "shop/bin",
        )
    ]
    assert toolchains.credential_files(found, {}) == [tmp_path / ".nvm/v22/etc/npmrc"]


def test_what_a_toolchains_variable_names_is_shown_wherever_it_is(tmp_path):
    make(tmp_path, "rustup/toolchains/stable/x", "rustup/downloads/x", "jdk/bin/java", "one/x.so", "two/x.so")
    make(tmp_path, "cargo/bin/cargo", "cargo/lib/x", "cargo/credentials.toml", "gcc/bin/cc", "gcc/lib/x")
    make(tmp_path, "nvm/versions/node/v22/etc/npmrc", "data/uv/python/3.12/x", "data/keyrings/x", "home/x")
    make(tmp_path, "cargo/config.toml", text='[source.mirror]\nregistry = "https://crates.test/"\n')
    (tmp_path / "link").symlink_to(tmp_path / "home")
    places = {"RUSTUP_HOME": "rustup", "CARGO_HOME": "cargo", "JAVA_HOME": "jdk", "NVM_DIR": "nvm"}
    places |= {"PATH": "cargo/bin", "CC": "gcc/bin/cc", "XDG_DATA_HOME": "data"}
    places |= {"GOROOT": "link", "CUDA_HOME": "jdk/..", "DOTNET_ROOT": "missing"}
    environ = {name: f"{tmp_path}/{place}" for name, place in places.items()}
    environ |= {"LD_LIBRARY_PATH": f"{tmp_path}/one:.:{tmp_path}/two", "CXX": "g++"}
    found = toolchains.visible(environ, [], tmp_path / "home")

    shown = "cargo/bin data/uv/python gcc jdk nvm one rustup/toolchains two"
    assert found == [tmp_path / name for name in shown.split()]
    hidden = ["cargo/credentials.toml", "nvm/versions/node/v22/etc/npmrc"]
    assert toolchains.credential_files(found, environ) == [tmp_path / name for name in hidden]
    assert "crates.test" in registries.settings_in(tmp_path / "home", environ)[".cargo/config.toml"]


def test_package_managers_keep_their_registries_and_lose_their_logins(tmp_path):
    make(tmp_path, ".npmrc", text="@shop:registry=https://npm.test/\r\n//npm.test/:_authToken=SECRET\r\n")
    make(
        tmp_path,
        ".config/pip/pip.conf",
        text="[global]\nindex-url = https://me:SECRET@pip.test:8443/simple\n",
    )
    make(
        tmp_path,
        ".config/uv/uv.toml",
        text='[[index]]\nurl = "https://SECRET@uv.test/simple"\ndefault = true\n',
    )
    make(
        tmp_path,
        ".cargo/config.toml",
        text='[registries.own]\nindex = "sparse+https://rs.test/"\ntoken = "SECRET"',
    )
    found = registries.settings_in(tmp_path)

    assert "SECRET" not in str(found) and "default = true" in found[".config/uv/uv.toml"]
    assert registries.hosts_in(found.values()) == {"npm.test", "pip.test:8443", "uv.test", "rs.test"}


def test_a_token_in_a_registrys_path_or_query_is_removed_and_known_as_a_secret(tmp_path):
    tokens = ["mAdeUp7kQ2xZ9fLw", "0a1b2c3d4e5f60718293a4b5c6d7e8f9"]
    make(tmp_path, ".npmrc", text=f"registry=https://npm.test/{tokens[0]}/shop/\n")
    ordinary = "https://a1b2c3d4e5f6a7b8c9.test/api/python3-remote-virtual-cache/ProductionPackages2/simple"
    environ = {"PIP_INDEX_URL": f"https://pip.test/simple?key={tokens[1]}", "UV_INDEX": ordinary}

    assert registries.settings_in(tmp_path) == {
        ".npmrc": f"registry=https://npm.test/{registries.REMOVED}/shop/\n"
    }
    assert registries.variables(environ) == environ | {
        "PIP_INDEX_URL": f"https://pip.test/simple?key={registries.REMOVED}"
    }
    assert set(registries.url_tokens(tmp_path, environ)) == set(tokens)


def test_system_settings_that_not_everyone_may_read_are_hidden_unless_granted(tmp_path):
    modes = {"hosts": 0o644, "app": 0o755, "app/env": 0o640, "vpn": 0o700, "vpn/key": 0o644}
    make(tmp_path, "hosts", "app/env", "vpn/key", text="made-up")
    for name, mode in modes.items():
        (tmp_path / name).chmod(mode)

    assert set(private_files.to_hide([tmp_path], tmp_path)) == {tmp_path / "app/env", tmp_path / "vpn"}
    assert private_files.to_hide([tmp_path / "vpn/key"], tmp_path) == [tmp_path / "app/env"]


def test_a_hidden_file_in_a_hidden_folder_gets_no_mount_which_would_fail(tmp_path):
    make(tmp_path, "keys/one")
    policy = SandboxPolicy(readable=[tmp_path], hidden=[tmp_path / "keys", tmp_path / "keys/one"])
    arguments = Bubblewrap().arguments(policy)
    assert str(tmp_path / "keys") in arguments and str(tmp_path / "keys/one") not in arguments
