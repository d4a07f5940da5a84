"""Downloads every wheel of a published release."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from splitwheel.common import index
from splitwheel.common.errors import InputError, SplitwheelError
from splitwheel.common.progress import SILENT, Progress


class NoReleaseError(InputError):
    """The index has no wheel that satisfies the requirement."""


def wheels(requirement: Requirement, folder: Path, progress: Progress, url: str = "") -> list[Path]:
    """Fetch the newest release that satisfies `requirement`, by default from pip's index."""
    releases: dict[Version, list[dict[str, Any]]] = {}
    is_pinned = any(clause.operator in ("==", "===") for clause in requirement.specifier)
    for file in index.files(url or index.configured(), canonicalize_name(requirement.name)) or ():
        with suppress(InvalidWheelFilename):
            if is_pinned or not file.get("yanked"):
                releases.setdefault(parse_wheel_filename(file["filename"])[1], []).append(file)
    if (version := max(requirement.specifier.filter(releases), default=None)) is None:
        newest = f"Its newest is {max(releases)}." if releases else "Check the name."
        raise NoReleaseError(f"The index has no wheel of {requirement}.", newest)
    found: list[Path] = []
    with progress.step(f"Downloading the wheels of {requirement.name} {version}"):
        for file in releases[version]:
            progress.advance(len(found), len(releases[version]))
            found.append(_checked(index.download(file["url"], folder, SILENT), file))
    return found


def _checked(wheel: Path, listed: dict[str, Any]) -> Path:
    with wheel.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    if listed.get("hashes", {}).get("sha256", digest) != digest:
        raise SplitwheelError(
            f"{wheel.name} does not have the hash that the index lists.", "Try again."
        )
    return wheel
