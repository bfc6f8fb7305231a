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
    found = toolchains.visible(
        ":".join([".", "/usr/bin", *(f"{tmp_path}/{e}" for e in entries)]), [], tmp_path
    )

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
    assert toolchains.credential_files(found) == [tmp_path / ".nvm/v22/etc/npmrc"]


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
