"""Signs requests as GitHub and the Standard Webhooks specification describe."""

import base64
import hmac
import json
import time
import uuid


def encoded(payload):
    return payload if isinstance(payload, bytes) else json.dumps(payload).encode()


def github(secret, payload, event="release", delivery=None):
    body = encoded(payload)
    signature = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    names = {"X-GitHub-Event": event, "X-GitHub-Delivery": delivery or str(uuid.uuid4())}
    return body, names | {"X-Hub-Signature-256": signature}


def standard(secret, payload, delivery="msg_1", age=0):
    body, at = encoded(payload), int(time.time() - age)
    key = base64.b64decode(secret[6:]) if secret.startswith("whsec_") else secret.encode()
    signature = base64.b64encode(hmac.digest(key, f"{delivery}.{at}.".encode() + body, "sha256")).decode()
    return body, {
        "webhook-id": delivery,
        "webhook-timestamp": str(at),
        "webhook-signature": f"v1,old v1,{signature}",
    }
