"""A wheel's RECORD: the hash and the size of each of its files."""

import base64
import csv
import io
from collections.abc import Mapping


def encoded(digest: bytes) -> str:
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def render(files: Mapping[str, tuple[bytes, int]], own_name: str) -> bytes:
    """`files` gives each member's SHA-256 and size."""
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    for name, (digest, size) in files.items():
        rows.writerow([name, f"sha256={encoded(digest)}", size])
    rows.writerow([own_name, "", ""])
    return text.getvalue().encode()


def parse(text: str) -> dict[str, tuple[str, str]]:
    """Each file's algorithm and encoded digest, which may be empty. Raises csv.Error."""
    rows = (row for row in csv.reader(io.StringIO(text, newline="")) if len(row) > 1)
    return {row[0]: row[1].partition("=")[::2] for row in rows if not row[0].endswith("/")}
