"""Turns a pipe's bytes into log lines, with secrets masked."""

MAX_LINE = 1 << 20
MASK = b"[masked]"


class LineWriter:
    """Splits one output stream into log lines, and masks secrets in them."""

    def __init__(self, name: str, secrets: list[str]) -> None:
        self._prefix = name.encode() + b" "
        self._secrets = sorted((s.encode(errors="surrogateescape") for s in secrets), key=len, reverse=True)
        self._pending = b""

    def feed(self, data: bytes) -> bytes:
        """The lines that `data` completes. Whole lines are masked, so a secret may arrive in pieces."""
        whole, newline, self._pending = (self._pending + data).rpartition(b"\n")
        lines = self._line(whole) if newline else b""
        if len(self._pending) > MAX_LINE:
            # Hold back what may be the start of a secret.
            text, held = self._masked(self._pending), max(map(len, self._secrets), default=1)
            lines, self._pending = lines + self._line(text[:-held]), text[-held:]
        return lines

    def flush(self) -> bytes:
        rest, self._pending = self._pending, b""
        return self._line(rest) if rest else b""

    def _line(self, text: bytes) -> bytes:
        return self._prefix + self._masked(text).replace(b"\n", b"\n" + self._prefix) + b"\n"

    def _masked(self, text: bytes) -> bytes:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text
