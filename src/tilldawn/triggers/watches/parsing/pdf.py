"""The text of a PDF."""

import logging
from io import BytesIO

from pypdf import PdfReader
from pypdf.errors import FileNotDecryptedError

from tilldawn.triggers.watches.failure import PollFailure, Reason

# Its warnings quote the file, and would reach the server's log.
logging.getLogger("pypdf").setLevel(logging.CRITICAL)


def pdf_text(data: bytes) -> str:
    """Empty for a scan, or a file that needs a password."""
    try:
        return "\n".join(page.extract_text() for page in PdfReader(BytesIO(data)).pages).strip()
    except FileNotDecryptedError:
        return ""
    except (MemoryError, RecursionError):
        raise
    except Exception:  # on a damaged file, pypdf raises built-in errors beside its own
        raise PollFailure(Reason.EMPTY, "The PDF is damaged, and its text cannot be read.") from None
