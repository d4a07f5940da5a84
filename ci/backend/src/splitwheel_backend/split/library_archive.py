"""Gives a library wheel's files their tags and metadata, and writes the wheel."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from splitwheel_backend.model import (
    manifest,
    names,
    platforms,
)
from splitwheel_backend.split import (
    metadata,
    runtime_files,
)
from splitwheel_backend.wheel import sbom, writer
from splitwheel_backend.wheel.reader import Wheel
from splitwheel_backend.wheel.writer import Entry

# What describes the thin wheel alone. The rest of .dist-info is licences and bills of materials.
_THIN_METADATA = re.compile(r"METADATA|WHEEL|RECORD.*|DELVEWHEEL|zip-safe|\w+\.json|"
                            r"(entry_points|top_level|namespace_packages)\.txt")  # fmt: skip


def write(
    name: str,
    like: Sequence[Wheel],
    entries: Mapping[str, Entry],
    requirements: Sequence[str],
    out: Path,
) -> Path:
    """Write the library wheel `name`, which installs wherever one of the wheels `like` does."""
    first, module = like[0], names.module_name(name)
    oldest = min(like, key=lambda wheel: platforms.oldest_glibc(wheel.tags) or 0)
    chosen = [oldest] if platforms.oldest_glibc(oldest.tags) else like
    tags = sorted({tag.platform for wheel in chosen for tag in wheel.tags})
    # The empty one for a wheel that also claims glibc must not outrank the real one there.
    tags = [tag for tag in tags if tag.startswith("musllinux")] or tags
    given = {
        path.removeprefix(f"{first.dist_info}/"): entry
        for path, entry in writer.entries_of(first).items()
        if path.startswith(f"{first.dist_info}/")
    }
    info = {path: entry for path, entry in given.items() if not _THIN_METADATA.fullmatch(path)}
    text = metadata.library(given["METADATA"].read(), first.metadata, name, requirements)
    lines = ["Wheel-Version: 1.0", "Generator: splitwheel", "Root-Is-Purelib: false"]
    # A release that is uploaded again with a build tag needs a library wheel that wins too.
    build = max(wheel.path.name.split("-")[2:-3] for wheel in like)
    lines += [f"Build: {tag}" for tag in build]
    lines += [f"Tag: py3-none-{tag}" for tag in tags]
    info |= {"METADATA": Entry(text), "WHEEL": Entry("\n".join([*lines, ""]).encode())}
    if entries:
        document = manifest.parse(entries[f"{module}/{manifest.FILE}"].read())
        groups = runtime_files.entry_points(
            module, document["thin"]["name"], document["pkgconfig_dir"]
        )
        info["entry_points.txt"] = Entry(metadata.entry_points(groups))
    stem = f"{module}-{first.version}"
    files = {**entries, **{f"{stem}.dist-info/{path}": entry for path, entry in info.items()}}
    file = "-".join([stem, *build, "py3", "none", ".".join(tags)]) + ".whl"
    return writer.write(out / file, sbom.refreshed(files))
