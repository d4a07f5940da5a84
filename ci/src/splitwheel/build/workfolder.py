"""Where a project is built: a folder of the user cache whose path never changes.

A stable path lets the compiler cache hit, and makes two checkouts of one commit build alike.
Each wheel gets a new CMake build folder: CMake and Ninja remember too much to be trusted with one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from splitwheel.build.downloads import Downloads
from splitwheel.common import cache
from splitwheel.common.progress import Progress
from splitwheel.common.wheelhouse import Fetched
from splitwheel_backend.model.projects import Project


@dataclass(frozen=True)
class WorkFolder:
    folder: Path

    @property
    def sources(self) -> Path:
        return self.folder / "src"

    @property
    def build(self) -> Path:
        return self.folder / "build"

    @property
    def downloads(self) -> Downloads:
        return Downloads(self.folder / "deps", self.build)

    @property
    def needs(self) -> Fetched:
        return Fetched(self.folder / "needs")

    @property
    def links(self) -> Path:
        """What one Python's build has linked, for the next one's."""
        return self.folder / "links"

    @property
    def stats(self) -> Path:
        """The compiler cache's verdict on each file."""
        return self.folder / "ccache-stats.log"

    def fresh(self, name: str) -> Path:
        return cache.emptied(self.folder / name)

    def log(self, name: str) -> Path:
        file = self.folder / "logs" / f"{name}.log"
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(b"")
        return file


@contextmanager
def of(project: Project, progress: Progress) -> Iterator[WorkFolder]:
    folder = cache.root() / "work" / project.library.name
    with cache.locked(folder, progress):
        folder.mkdir(exist_ok=True)
        yield WorkFolder(folder.resolve())
