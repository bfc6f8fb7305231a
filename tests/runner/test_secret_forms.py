"""A known secret is found and masked in its usual encodings, wherever it stands."""

import base64
import io
import json
from urllib.parse import quote, quote_plus

import pytest

from tilldawn.runner import secret_forms
from tilldawn.runner.secret_forms import SecretSearch, to_mask
from tilldawn.runner.steps.scan_secrets import masked
from tilldawn.runner.supervisor.output import LineWriter

SECRET = 'made/up ~~~???>>> "sécret"+1'
ON_ONE_LINE = {
    "plain": bytes,
    "base64": base64.b64encode,
    "url-safe base64": base64.urlsafe_b64encode,
    "hex": lambda data: data.hex().encode(),
    "upper hex": base64.b16encode,
    "quoted": lambda data: quote(data).encode(),
    "form": lambda data: quote_plus(data).encode(),
    "json": lambda data: json.dumps(data.decode()).encode(),
}
ENCODINGS = ON_ONE_LINE | {
    "wrapped base64": base64.encodebytes,
    "wrapped base64 in json": lambda data: json.dumps(base64.encodebytes(data).decode()).encode(),
    "spaced hex": lambda data: data.hex(" ").encode(),
}


def documents(name, secret=SECRET):
    return [ENCODINGS[name](f"{'x' * before}{secret} and more".encode()) for before in range(60)]


def logged(data, secret=SECRET):
    return LineWriter("out", to_mask([secret])).feed(data + b"\n")


@pytest.mark.parametrize("name", ENCODINGS)
def test_it_is_found_at_every_offset_and_across_chunks(name, monkeypatch):
    monkeypatch.setattr(secret_forms, "CHUNK", 16)
    search = SecretSearch([SECRET, "another-made-up-one"])
    for data in documents(name):
        file = io.BytesIO(b"." * 300 + data)
        chunks = iter(lambda file=file: search.find_in_next_chunk(file), None)
        assert search.find(data) == set().union(*chunks) == {SECRET}
        published = masked(data.decode(), [SECRET])
        assert "[secret]" in published and not search.find(published.encode())
    assert not any(map(search.find, documents(name, SECRET.replace("up", "no"))))


@pytest.mark.parametrize("name", ON_ONE_LINE)
def test_it_is_masked_in_a_log(name):
    for line in map(logged, documents(name)[:3]):
        assert b"[masked]" in line and not SecretSearch([SECRET]).find(line)


def test_a_long_key_that_base64_wraps_is_masked_in_a_log():
    key = "made-up-" + "".join(map(str, range(55)))
    assert logged(base64.encodebytes(key.encode()).strip(), key) == b"out [masked]\nout [masked]\n"
