import pytest

from tilldawn.git.config import identity


@pytest.mark.parametrize(
    "url",
    [
        "https://example.org/acme/shop.git",
        "https://ann:secret@Example.org:8443/acme/shop/",
        "https://ann:se/c@r#et@example.org/acme/shop",
        "https://example.org/acme/shop?token=secret",
        "ssh://git@example.org:22/acme/shop.git",
        "git@example.org:acme/shop.git",
        "ann:secret@example.org:acme/shop.git",
        "helper::https://secret@example.org/acme/shop",
    ],
)
def test_every_way_to_a_remote_gives_one_identity_without_credentials(url):
    assert identity(url) == "example.org/acme/shop"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("/srv/shop.git", "/srv/shop.git"),
        ("file:///srv/shop.git", "/srv/shop.git"),
        ("ext::run secret", "ext"),
    ],
)
def test_other_remotes(url, shown):
    assert identity(url) == shown
