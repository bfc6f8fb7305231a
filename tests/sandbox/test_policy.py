"""Which parts of a home folder and of the package managers' settings the sandbox shows."""

from tilldawn.sandbox import registries, toolchains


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
