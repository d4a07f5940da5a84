"""Empty wheels that create a project's names on an index, which nothing else can do."""

import hashlib
import zipfile
from pathlib import Path

from packaging.utils import canonicalize_name

from splitwheel_backend.model import builds, record
from splitwheel_backend.model.projects import Project

VERSION = "0.0.0.dev0"  # the lowest there is, so that it never hides a release


def names_of(project: Project) -> list[str]:
    """Library names first: whoever held one of those would supply the thin wheel's users."""
    matrix = builds.matrix(project)
    names = [build.distribution for build in matrix]
    names += [build.thin_distribution for build in matrix if project.has_thin]
    return list(dict.fromkeys(map(canonicalize_name, names)))


def write(project: Project, name: str, folder: Path) -> Path:
    stem = f"{name.replace('-', '_')}-{VERSION}"
    info = f"{stem}.dist-info"
    summary = f"Holds this name for the first release of {project.thin.name}."
    members = {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {VERSION}\n"
        f"Summary: {summary}\nDescription-Content-Type: text/plain\n\n{summary} It is empty.\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nGenerator: splitwheel\nRoot-Is-Purelib: true\n"
        "Tag: py3-none-any\n",
    }
    contents = {member: text.encode() for member, text in members.items()}
    hashes = {
        member: (hashlib.sha256(data).digest(), len(data)) for member, data in contents.items()
    }
    contents[f"{info}/RECORD"] = record.render(hashes, f"{info}/RECORD")
    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for member, data in contents.items():
            entry = zipfile.ZipInfo(member)  # with a fixed time, so that it can be sent again
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            archive.writestr(entry, data)
    return wheel
