"""Where a project is built: a folder of the user cache whose path never changes.

A stable path lets the compiler cache hit, and makes two checkouts of one commit build alike.
"""

import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from splitwheel import cache
from splitwheel.progress import Progress
from splitwheel_backend.model.projects import Project

# CMake records here, not beside the sources, that FetchContent has downloaded something.
_DOWNLOAD_STAMPS = ("fc-stamp", "fc-tmp")


@dataclass(frozen=True)
class WorkFolder:
    folder: Path

    @property
    def sources(self) -> Path:
        return self.folder / "src"

    @property
    def downloads(self) -> Path:
        """Third-party sources, shared by every variant and platform."""
        return self.folder / "deps"

    @property
    def build(self) -> Path:
        return self.folder / "build"

    def fresh(self, name: str) -> Path:
        return emptied(self.folder / name)

    def log(self, name: str) -> Path:
        file = self.folder / "logs" / f"{name}.log"
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(b"")
        return file

    def forget(self) -> None:
        """Drop all that earlier builds left."""
        for name in ("deps", "parked"):
            self.fresh(name)

    def expect_patches(self, digest: str) -> None:
        """Drop downloads that were patched otherwise."""
        mark = self.downloads / f"patched-{digest}"
        if not mark.exists():
            self.forget()
            mark.touch()

    @contextmanager
    def build_folder(self, name: str, fingerprint: str) -> Iterator[None]:
        """Fill `build` with what the last good build of `name` left, if it was configured alike.

        The folder is parked only on success, so one that was killed halfway is never reused.
        """
        slot = self.folder / "parked" / name
        _remove(self.build)
        if (slot / fingerprint).is_dir():
            (slot / fingerprint).rename(self.build)
        emptied(slot)
        for other_platforms_objects in self.downloads.glob("*-build"):
            _remove(other_platforms_objects)
        _move_stamps(self.downloads, self.build / "CMakeFiles")
        try:
            yield
        finally:
            _move_stamps(self.build / "CMakeFiles", self.downloads)
        if self.build.is_dir():
            self.build.rename(slot / fingerprint)


def _move_stamps(source: Path, destination: Path) -> None:
    for name in _DOWNLOAD_STAMPS:
        if (source / name).is_dir():
            destination.mkdir(parents=True, exist_ok=True)
            _remove(destination / name)
            (source / name).rename(destination / name)


def _remove(folder: Path) -> None:
    if sys.platform == "win32":  # it refuses to delete read-only files, such as git's objects
        for file in folder.rglob("*"):
            file.chmod(stat.S_IWRITE)
    if folder.exists():
        shutil.rmtree(folder)


def emptied(folder: Path) -> Path:
    _remove(folder)
    folder.mkdir(parents=True)
    return folder


@contextmanager
def of(project: Project, progress: Progress) -> Iterator[WorkFolder]:
    folder = cache.root() / "work" / project.library.name
    with cache.locked(folder, progress):
        folder.mkdir(exist_ok=True)
        yield WorkFolder(folder.resolve())
