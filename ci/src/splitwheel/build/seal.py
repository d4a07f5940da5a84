"""Writes a repaired wheel's final form: the same bytes on every run, licences and an SBOM."""

import hashlib
import json
import os
import re
import time
import zipfile
from collections.abc import Iterable
from email.parser import BytesHeaderParser
from pathlib import Path

from splitwheel.build import build_ids, licences
from splitwheel.build.debug import Debugging
from splitwheel.build.sbom import sbom
from splitwheel_backend.model import names, record
from splitwheel_backend.model.builds import LibraryBuild

_EARLIEST_ZIP_TIME = 315532800  # 1980-01-01


def epoch() -> int:
    chosen = os.environ.get("SOURCE_DATE_EPOCH", "")
    return max(int(chosen) if chosen.isdigit() else 0, _EARLIEST_ZIP_TIME)


def seal(
    wheel: Path,
    destination: Path,
    target: LibraryBuild,
    *,
    with_sbom: bool,
    origins: Iterable[Path] = (),
    debugging: Debugging | None = None,
) -> Path:
    """`origins` are the files that the repair step copied in. A wheel with any gets an SBOM."""
    sealed = destination / wheel.name
    by_name = {names.identity(origin.name): origin for origin in origins}
    vendored: dict[str, licences.Licence] = {}
    linkers_ids = {}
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
            if names.is_vendored(member.filename):
                if origin := by_name.get(names.identity(_library_name(member.filename))):
                    vendored[member.filename] = licences.of(origin)
            elif linkers_id := build_ids.of(data):
                linkers_ids[member.filename] = linkers_id
                data = build_ids.replaced(data)
            if wheel.name.endswith("-any.whl") and _is_text(member.filename, info):
                data = data.replace(b"\r\n", b"\n")  # every system must build the same one
            if member.filename == f"{info}/METADATA":
                core_metadata = data  # written once the licences are known
            elif member.filename != f"{info}/RECORD":
                add(member.filename, data, executable=bool(member.external_attr >> 16 & 0o100))
        for name, licence in vendored.items():
            for file, text in licence.texts.items():
                add(f"{info}/licenses/vendored/{_library_name(name)}/{file}", text)
        add(f"{info}/METADATA", _with_licences(core_metadata, list(hashes), info))
        if with_sbom or vendored:
            metadata = BytesHeaderParser().parsebytes(source.read(f"{info}/METADATA"))
            files = {name: entry for name, entry in hashes.items() if not name.startswith(info)}
            digests = {name: digest.hex() for name, (digest, _) in files.items()}
            document = json.dumps(sbom(target, metadata, digests, vendored), indent=2) + "\n"
            add(f"{info}/{names.SBOM}", document.encode())
        add(f"{info}/RECORD", record.render(hashes, f"{info}/RECORD"))
    if debugging:
        debugging.remember(linkers_ids)
    return sealed


def _library_name(member: str) -> str:
    return names.unmangled(member.rpartition("/")[2])


def _is_text(member: str, info: str) -> bool:
    """Whether its line ends mean nothing. Those of a data file may."""
    is_source = member.endswith((".py", ".pyi", "py.typed"))
    return is_source or (member.startswith(f"{info}/") and not member.endswith((".pdf", ".docx")))


def _with_licences(metadata: bytes, members: list[str], info: str) -> bytes:
    """project.license-files reaches no licence above the package, nor a vendored one."""
    folder = f"{info}/licenses/"
    present = {name.removeprefix(folder) for name in members if name.startswith(folder)}
    unnamed = present - set(BytesHeaderParser().parsebytes(metadata).get_all("License-File", ()))
    if not unnamed:
        return metadata
    head, *description = re.split(rb"\r?\n\r?\n", metadata, maxsplit=1)
    head = re.sub(rb"^Metadata-Version: (1\.\d|2\.[0-3])\b", b"Metadata-Version: 2.4", head)
    fields = [f"License-File: {name}".encode() for name in sorted(unnamed)]
    return b"\n".join([head.rstrip(b"\r\n"), *fields, b"", *description])
