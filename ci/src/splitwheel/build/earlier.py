"""What earlier builds left in the output folder: which of it joins a new split, and which goes."""

import hashlib
import itertools
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from splitwheel.build.stage import Stage
from splitwheel.common.errors import InputError
from splitwheel.common.progress import Progress
from splitwheel_backend.model import platforms, pythons
from splitwheel_backend.model.builds import LibraryBuild
from splitwheel_backend.model.platforms import OsArch
from splitwheel_backend.model.projects import Project
from splitwheel_backend.model.pythons import Python
from splitwheel_backend.split import release
from splitwheel_backend.wheel import reader

SOURCES = ".sources.json"  # ends the record of what one label was built from, for one platform


@dataclass(frozen=True)
class Sources:
    digests: dict[str, str]  # by path in the stage
    incidental: set[str]  # untracked beside pyproject.toml, where people also write reports

    @classmethod
    def of(cls, stage: Stage, project: Project, outputs: Sequence[Path]) -> "Sources":
        digests, incidental = {}, set()
        for source in stage.sources:
            path, name = source.path, source.path.relative_to(stage.base).as_posix()
            is_output = path.suffix in (".log", ".out") or any(map(path.is_relative_to, outputs))
            if path.is_file() and (source.is_tracked or not is_output):
                # Another platform's wheels may come from a checkout with its line ends.
                content = path.read_bytes().replace(b"\r\n", b"\n")
                digests[name] = hashlib.sha256(content).hexdigest()[:16]
                if not source.is_tracked and path.parent == project.root:
                    incidental.add(name)
        return cls(digests, incidental)

    def changed_since(self, before: Mapping[str, str]) -> set[str]:
        changed = {name for name, _ in self.digests.items() ^ before.items()}
        return changed - (self.incidental - before.keys())


@dataclass
class Outdated:
    """Ordinary wheels from other sources than the present ones, and their records."""

    files: list[Path] = field(default_factory=list)
    changed: set[str] = field(default_factory=set)


def files_of(version: Version, target: LibraryBuild, folder: Path) -> list[Path]:
    """Return the ordinary wheels of one release in `folder`, and the records beside them."""
    # For each release of PyTorch, a backend may add another local version.
    wheels = f"*/*-{version.public}[-+]*.whl" if target.torch else f"*/*-{version}-*.whl"
    found = [*folder.glob(wheels), *folder.glob(f"*/*-{version.public}-*.json")]
    return sorted(file for file in found if target.project.package_of(file.name.partition("-")[0]))


def outdated(files: Sequence[Path], sources: Sources) -> Outdated:
    found = Outdated()
    for record in (file for file in files if file.name.endswith(SOURCES)):
        if changed := sources.changed_since(json.loads(record.read_bytes())):
            stem = record.name.removesuffix(SOURCES)
            place = platforms.named(stem.split("-", 2)[2]).os_arch
            found.changed |= changed
            found.files += [
                file
                for file in files
                if file.parent == record.parent
                and (file.name.startswith(f"{stem}.") or place in _places(file))
            ]
    return found


def is_replaced(old: Path, new: Iterable[Path]) -> bool:
    """Tell whether one of `new` has its name and version, and installs somewhere that it does."""
    try:
        name, version, _, tags = parse_wheel_filename(old.name)
    except InvalidWheelFilename:
        return False
    others = (parse_wheel_filename(file.name) for file in new)
    return any(o[:2] == (name, version) and served(tags) & served(o[3]) for o in others)


def remove_replaced(
    out: Path, new: Sequence[Path], earlier: Sequence[Path], progress: Progress
) -> None:
    """Delete what an earlier split wrote and `new` replaces. `earlier` were its ordinary wheels."""
    for file in sorted({*out.glob("*.whl")} - {*new}):
        if is_replaced(file, new):
            if _was_written(file, earlier):
                file.unlink()
            else:
                progress.warn(
                    f"{file} is not from this build, and installers may take it in place of the "
                    "new wheel. Move it away."
                )


def remove_made_from(ordinary: Sequence[Path], present: Iterable[Path], project: Project) -> None:
    """Delete those of the wheels `present` that a split made from one of these ordinary ones."""
    made_from = {(_version(file), place) for file in ordinary for place in _places(file)}
    for file in present:
        is_among = any((_version(file), place) in made_from for place in _places(file))
        is_ours = project.package_of(file.name.partition("-")[0])
        if is_among and is_ours and _was_written(file, ordinary):
            file.unlink()


def _was_written(file: Path, ordinary: Sequence[Path]) -> bool:
    if file.name.partition("-")[2] in {each.name.partition("-")[2] for each in ordinary}:
        return True  # nothing in it could move
    try:
        return bool(release.sign_of_split(reader.load(file)))
    except InputError:
        return False


def _version(wheel: Path) -> str:
    return parse_wheel_filename(wheel.name)[1].public


def _places(file: Path) -> set[OsArch]:
    try:
        return {place for place, _ in served(parse_wheel_filename(file.name)[3])}
    except InvalidWheelFilename:
        return set()


def served(tags: Collection[Tag]) -> set[tuple[OsArch, Python]]:
    """Return where it installs, among the platforms and Pythons that `build` makes wheels for."""
    tags = [t for t in tags if t.interpreter[:2] in ("cp", "py") and "musl" not in t.platform]
    places = platforms.of_tags(tags) or [each.os_arch for each in platforms.PLATFORMS.values()]
    able = [python for python in pythons.SUPPORTED if any(map(python.can_install, tags))]
    return set(itertools.product(places, able))
