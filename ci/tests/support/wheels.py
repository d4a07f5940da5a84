"""Writes wheels by hand, so that a test can make them faulty."""

import base64
import hashlib
import zipfile
from pathlib import Path


def write(folder, name, version, files, *, tag="py3-none-any", metadata="", programs=()):
    """`files` maps members to text, bytes or a file. It may replace metadata, or drop it by None.

    RECORD is written here and not by splitwheel, so that tests check its reading of one.
    """
    stem = f"{name.replace('-', '_')}-{version}"
    info, is_pure = f"{stem}.dist-info", str(tag.endswith("-any")).lower()
    given = {
        f"{info}/METADATA": f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n{metadata}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: {is_pure}\nTag: {tag}\n",
        **files,
    }
    members = {member: _bytes(content) for member, content in given.items() if content is not None}
    rows = [f"{member},sha256={_digest(data)},{len(data)}\n" for member, data in members.items()]
    members.setdefault(f"{info}/RECORD", "".join([*rows, f"{info}/RECORD,,\n"]).encode())
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{stem}-{tag}.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for member, data in members.items():
            archive.writestr(member, data)
            if member in programs:
                archive.getinfo(member).external_attr = 0o100755 << 16
    return path


def _bytes(content):
    if isinstance(content, Path):
        return content.read_bytes()
    return content.encode() if isinstance(content, str) else content


def _digest(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
