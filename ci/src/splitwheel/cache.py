"""The user cache: folders that are filled once, under a lock, and are safe to interrupt."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import platformdirs

from splitwheel.progress import SILENT, Progress

_COMPLETE = ".complete"


def root() -> Path:
    chosen = os.environ.get("SPLITWHEEL_CACHE")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("splitwheel", False)


def for_tool(variable: str, name: str) -> str:
    """Another tool's cache: where the user's `variable` puts it, or else our folder `name`."""
    return os.path.abspath(os.environ.get(variable) or root() / name)


def digest(*parts: str) -> str:
    """A short name for whatever `parts` describe."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:10]


@contextmanager
def locked(folder: Path, progress: Progress = SILENT) -> Iterator[None]:
    """Hold `folder` against other processes. The system frees the lock if we are killed."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder.with_name(folder.name + ".lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        with progress.step(f"Waiting for another splitwheel that is using {folder}"):
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


def is_filled(name: str) -> bool:
    return (root() / name / _COMPLETE).exists()


def filled(name: str, fill: Callable[[Path], None], progress: Progress = SILENT) -> Path:
    """The cache folder `name`, after calling `fill` on it unless an earlier call finished.

    Conda prefixes and venvs cannot be moved, so it is filled in place and marked complete last.
    """
    folder = root() / name
    if not is_filled(name):
        with locked(folder, progress):
            if not is_filled(name):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                (folder / _COMPLETE).touch()
    return folder
