"""Verifies a request that GitHub or a sender of Standard Webhooks has signed, and reads it."""

import hashlib
import hmac
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote_plus

import standardwebhooks

from tilldawn.core.errors import Unauthorized
from tilldawn.core.untrusted import printable
from tilldawn.triggers.webhooks.records import EVENT_NAME, Delivery, signing_key

_GITHUB, _STANDARD = "x-hub-signature-256", "webhook-signature"


def verified(secret: str, headers: Mapping[str, str], body: bytes) -> Delivery:
    """`headers` has its names in lower case."""
    if _STANDARD in headers:
        return _standard(secret, headers, body)
    if _GITHUB in headers:
        return _github(secret, headers, body)
    hint = "Send X-Hub-Signature-256, or webhook-id, webhook-timestamp and webhook-signature."
    raise Unauthorized("bad_signature", f"The request is not signed. {hint}")


def _github(secret: str, headers: Mapping[str, str], body: bytes) -> Delivery:
    expected = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    if not hmac.compare_digest(expected.encode(), headers[_GITHUB].encode()):
        raise Unauthorized("bad_signature", "The signature does not match. Check the secret.")
    text = body.decode(errors="replace")
    if text.startswith("payload="):  # GitHub's default content type is a form
        text = unquote_plus(text.removeprefix("payload="))
    digest, sender_id = _digest(body), headers.get("x-github-delivery")
    key = _digest(sender_id.encode()) if sender_id else digest
    return Delivery(key=key, digest=digest, event=_event(headers.get("x-github-event")), payload=_clean(text))


def _standard(secret: str, headers: Mapping[str, str], body: bytes) -> Delivery:
    try:
        standardwebhooks.Webhook(signing_key(secret)).verify(body, dict(headers), json_parse=False)
    except standardwebhooks.WebhookVerificationError as error:
        raise Unauthorized("bad_signature", f"The signature was refused: {error}.") from None
    text = _clean(body.decode(errors="replace"))
    kind = value.get("type") if isinstance(value := parsed(text), dict) else None
    return Delivery(
        key=_digest(headers["webhook-id"].encode()), digest=None, event=_event(kind), payload=text
    )


def parsed(payload: str) -> Any:
    """None if it is not JSON."""
    with suppress(ValueError, RecursionError):
        return json.loads(payload)
    return None


def _event(name: object) -> str | None:
    return name if isinstance(name, str) and re.fullmatch(EVENT_NAME, name) else None


def _clean(text: str) -> str:
    return printable(text.removeprefix("\ufeff").replace("\r\n", "\n"))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
