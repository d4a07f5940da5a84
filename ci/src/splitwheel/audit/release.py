"""May this set of files be uploaded? A release cannot be taken back, so doubt is an error here."""

import base64
import csv
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.metadata import Metadata
from packaging.utils import canonicalize_name
from packaging.version import Version

from splitwheel import plan
from splitwheel.audit import pins, supply
from splitwheel.audit.findings import Finding, listed
from splitwheel.audit.scan import Scanned
from splitwheel.config import Project
from splitwheel.formats.wheel import Archive, Wheel
from splitwheel.templates.backend.naming import split_name

PYPI_PROJECT_LIMIT = 10 * 2**30

_PYPI_PLATFORMS = ("any", "win32", "win_", "manylinux", "musllinux_", "macosx_", "linux_armv")
_MORE_PLATFORMS = ("android_", "ios_", "pyemscripten_")
_UNRECORDED = ("RECORD", "RECORD.jws", "RECORD.p7s")


def check(
    wheels: Sequence[Scanned], strays: Sequence[Path], project: Project | None, tag: str | None
) -> Iterator[Finding]:
    for stray in strays:
        message = "It is no wheel, but an upload of the folder would include it."
        yield Finding("stray-file", "error", None, stray.name, message, "Remove it.")
    totals: dict[str, int] = {}
    for scanned in wheels:
        totals[scanned.name] = totals.get(scanned.name, 0) + scanned.wheel.size
        for problem, fix in _refusals(scanned.wheel):
            yield scanned.finding("pypi-refusal", "error", f"PyPI refuses it: {problem}.", fix)
        yield from _has_library(scanned, wheels, project)
    for name, total in totals.items():
        if total > PYPI_PROJECT_LIMIT:
            message = f"The files of {name} take {total:,} bytes, over PyPI's limit for a project."
            yield Finding("too-large", "error", None, None, message, "Ask PyPI for a higher limit.")
    yield from _versions(wheels, project, tag)
    if project:
        yield from _matrix(wheels, project)
    else:
        message = "No project was found, so there is no matrix to compare the set with."
        yield Finding("incomplete-release", "warning", None, None, message, "Pass --project.")


def _versions(
    wheels: Sequence[Scanned], project: Project | None, tag: str | None
) -> Iterator[Finding]:
    version = Version(project.version) if project else max(each.wheel.version for each in wheels)
    source = "VERSION" if project else "the newest wheel"
    if tag is not None and tag.removeprefix("v") != str(version):
        message = f"The tag is {tag!r}, but {source} says {version}."
        fix = f"Release from the tag v{version}, or correct the version."
        yield Finding("incomplete-release", "error", None, None, message, fix)
    for scanned in wheels:
        if scanned.wheel.version != version:
            message = f"It is version {scanned.wheel.version}, but {source} says {version}."
            yield scanned.finding("incomplete-release", "error", message, "Remove or rebuild it.")


def _has_library(
    scanned: Scanned, wheels: Sequence[Scanned], project: Project | None
) -> Iterator[Finding]:
    base, variant = split_name(scanned.name)
    required = [each for each in supply.requirements(scanned) if each.extra is None]
    if project is None:
        for each in required:
            if supply.is_library_of(each.name, scanned.name) and not supply.sibling(
                each, wheels, scanned
            ):
                message = f"Its library wheel, {each.name}, is not in the set for its platform."
                yield scanned.finding("incomplete-release", "error", message, "Add that wheel.")
    elif base == project.thin.normalised:
        library = (project.library.normalised, variant)
        if not any(
            split_name(d.name) == library and pins.is_exact(d.requirement) for d in required
        ):
            message = "It does not pin its library wheel exactly."
            fix = "Build it with `splitwheel build`."
            yield scanned.finding("incomplete-release", "error", message, fix)


def _matrix(wheels: Sequence[Scanned], project: Project) -> Iterator[Finding]:
    expected: set[Scanned] = set()
    for target in plan.matrix(project):
        for name in (target.library_name, target.thin_name):
            tags = {target.platform.wheel_tag, *(["any"] if name == target.thin_name else [])}
            found = [
                each
                for each in wheels
                if each.name == canonicalize_name(name)
                and any(tag.platform in tags for tag in each.wheel.tags)
            ]
            expected.update(found)
            if not found:
                yield Finding(
                    "incomplete-release",
                    "error",
                    None,
                    f"{name} for {target.platform.wheel_tag}",
                    "The matrix has this wheel, but the set does not.",
                    "Build it, or take it out of tool.splitwheel.variants.",
                )
    variants = project.settings.variants
    for scanned in wheels:
        if scanned in expected:
            continue
        if scanned.is_own and split_name(scanned.name)[1] in variants:
            tags = {tag.platform for tag in scanned.wheel.tags}
            message = f"The matrix does not have {scanned.name} for {listed(sorted(tags))}."
            yield scanned.finding(
                "wrong-tag", "error", message, "Compare with `splitwheel matrix`."
            )
        else:
            message = "It is not in the project's matrix, but would be uploaded."
            yield scanned.finding("stray-file", "error", message, "Remove it.")


def _refusals(wheel: Wheel) -> Iterator[tuple[str, str]]:
    rebuild = "Build it again with a current backend."
    if wheel.version.local:
        yield f"{wheel.version} is a local version", "Put the variant in the name instead."
    for requirement in wheel.requirements:
        if requirement.url:
            yield f"it requires {requirement.name} by URL", "Require it by name and version."
    for platform in sorted({tag.platform for tag in wheel.tags}):
        if not platform.startswith(_PYPI_PLATFORMS + _MORE_PLATFORMS):
            yield f"{platform} is no portable platform tag", "Run auditwheel repair."
    if not wheel.path.name.startswith(f"{wheel.name.replace('-', '_')}-"):
        yield "its file name is not normalised", rebuild
    if links := [each.name for each in wheel.members.values() if each.is_symlink]:
        yield f"it holds symbolic links ({listed(links, 3)})", "Ship plain files."
    with wheel.open() as archive:
        for problem in _metadata_problems(wheel, archive):
            yield problem, "Correct it in pyproject.toml."
        if wrong := _record_mismatches(wheel, archive):
            yield f"RECORD does not match {listed(wrong, 3)}", "Repack it with `wheel pack`."


def _metadata_problems(wheel: Wheel, archive: Archive) -> Iterator[str]:
    try:
        Metadata.from_email(archive.read(f"{wheel.dist_info}/METADATA"))
    except ExceptionGroup as group:
        yield from (f"its metadata is invalid ({error})" for error in group.exceptions)
    fields = wheel.metadata
    if private := [each for each in fields.get("classifiers", []) if each.startswith("Private ::")]:
        yield f"it has the classifier {private[0]!r}"
    if len(fields.get("summary", "")) > 512:
        yield "its summary is longer than 512 characters"
    if "license" in fields and "license_expression" in fields:
        yield "it has both License and License-Expression"
    if fields.get("metadata_version", "") >= "2.4":
        for name in fields.get("license_files", []):
            if f"{wheel.dist_info}/licenses/{name}" not in wheel.members:
                yield f"its License-File {name} is not in the wheel"


def _record_mismatches(wheel: Wheel, archive: Archive) -> list[str]:
    record = f"{wheel.dist_info}/RECORD"
    try:
        lines = archive.text(record).splitlines() if record in wheel.members else []
        hashes = {
            row[0]: row[1] for row in csv.reader(lines) if len(row) > 1 and row[0][-1:] != "/"
        }
    except csv.Error:
        return [record]
    exempt = {f"{wheel.dist_info}/{name}" for name in _UNRECORDED}
    wrong = sorted((hashes.keys() ^ wheel.members.keys()) - exempt)
    for name in sorted((hashes.keys() & wheel.members.keys()) - exempt):
        algorithm, _, expected = hashes[name].partition("=")
        digest = hashlib.new(algorithm if algorithm in ("sha384", "sha512") else "sha256")
        for piece, _ in archive.chunks(name):
            digest.update(piece)
        if base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode() != expected:
            wrong.append(name)
    return wrong
