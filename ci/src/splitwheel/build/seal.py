"""Writes a repaired wheel's final form: the same bytes on every run, and an SBOM if wanted."""

import hashlib
import json
import os
import re
import time
import zipfile
from email.parser import BytesHeaderParser
from pathlib import Path

from splitwheel.build.sbom import sbom
from splitwheel_backend.model import record
from splitwheel_backend.model.builds import LibraryBuild

_EARLIEST_ZIP_TIME = 315532800  # 1980-01-01


def epoch() -> int:
    chosen = os.environ.get("SOURCE_DATE_EPOCH", "")
    return max(int(chosen) if chosen.isdigit() else 0, _EARLIEST_ZIP_TIME)


def seal(wheel: Path, destination: Path, target: LibraryBuild, *, with_sbom: bool) -> Path:
    sealed = destination / wheel.name
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(sealed, "w") as archive:
        members = [member for member in source.infolist() if not member.is_dir()]
        (info,) = {
            folder
            for member in members
            if (folder := member.filename.split("/")[0]).endswith(".dist-info")
        }
        hashes: dict[str, tuple[bytes, int]] = {}

        def add(name: str, data: bytes, *, executable: bool = False) -> None:
            entry = zipfile.ZipInfo(name, time.gmtime(epoch())[:6])
            entry.create_system = 3  # Unix, or the mode would be ignored
            entry.external_attr = (0o100755 if executable else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
            hashes[name] = hashlib.sha256(data).digest(), len(data)

        for member in sorted(members, key=lambda m: (m.filename.startswith(info), m.filename)):
            data = source.read(member)
            if member.filename == f"{info}/DELVEWHEEL":
                data = re.sub(rb"Arguments: .*\n?", b"", data)  # paths of this machine
            if member.filename != f"{info}/RECORD":
                add(member.filename, data, executable=bool(member.external_attr >> 16 & 0o100))
        if with_sbom:
            metadata = BytesHeaderParser().parsebytes(source.read(f"{info}/METADATA"))
            digests = {name: digest.hex() for name, (digest, _) in hashes.items()}
            document = json.dumps(sbom(target, metadata, digests), indent=2) + "\n"
            add(f"{info}/sboms/splitwheel.cdx.json", document.encode())
        add(f"{info}/RECORD", record.render(hashes, f"{info}/RECORD"))
    return sealed
