"""Compares installed files with the RECORD that their installer wrote."""

import csv
import hashlib
import os
from dataclasses import dataclass

from splitwheel_backend.model import record

from .._repair.sources import Installed

MISSING, DIFFERS = "is missing", "differs from the file that was installed"


@dataclass(frozen=True)
class Recorded:
    name: str  # as in RECORD
    path: str
    algorithm: str
    digest: str
    size: int | None

    def fault(self) -> str | None:
        try:
            digest = hashlib.new(self.algorithm)
            with open(self.path, "rb") as file:
                while piece := file.read(2**20):  # Python 3.10 has no hashlib.file_digest
                    digest.update(piece)
            actual = digest.digest()
        except FileNotFoundError:
            return MISSING
        except (OSError, ValueError):
            return "cannot be read"
        # Some installers write hexadecimal, though the standard says base64.
        return (
            None if self.digest.rstrip("=") in (record.encoded(actual), actual.hex()) else DIFFERS
        )


def files(distribution: Installed) -> list[Recorded]:
    """Those with a hash. Empty without a RECORD, which system package managers remove.

    Raises csv.Error.
    """
    text, found = distribution.read("RECORD"), []
    sizes = {row[0]: row[2] for row in csv.reader(text.splitlines()) if len(row) > 2}
    for name, (algorithm, digest) in record.parse(text).items():
        # --target moves scripts after the RECORD is written.
        if digest and not name.startswith("..") and not name.endswith(".pyc"):
            path = os.path.normpath(distribution.info.parent / name)
            size = int(sizes[name]) if sizes.get(name, "").isdecimal() else None
            found.append(Recorded(name, path, algorithm, digest, size))
    return found


def is_intact(distribution: Installed, path: str) -> bool:
    try:
        return any(file.path == path and not file.fault() for file in files(distribution))
    except csv.Error:
        return False
