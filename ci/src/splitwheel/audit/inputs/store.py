"""Downloads and scans locked wheels. The scans are cached by hash; the wheels are not kept."""

import functools
import hashlib
import os
import pickle
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from urllib.parse import urlsplit

import splitwheel_backend
from splitwheel.audit.contents.scan import scan
from splitwheel.audit.contents.scanned import Scanned
from splitwheel.audit.inputs.selection import Locked, Selection
from splitwheel.common import cache, downloader
from splitwheel.common.downloader import Target
from splitwheel.common.errors import CommandError, InputError
from splitwheel.common.progress import Progress
from splitwheel_backend.binary.base import FormatError
from splitwheel_backend.model import version
from splitwheel_backend.wheel import reader

_AT_ONCE = 16  # starting pip takes longer than most downloads, but each takes room on the disk


def scanned(selection: Selection, progress: Progress) -> list[Scanned]:
    """Read its wheels. One that is no usable wheel is added to its `unread`."""
    found = {locked: _stored(locked, selection.target) for locked in selection.wheels}
    missing = [locked for locked, known in found.items() if not known]
    with progress.step("Downloading and reading wheels") if missing else nullcontext():
        for start in range(0, len(missing), _AT_ONCE):
            batch = missing[start : start + _AT_ONCE]
            with cache.scratch("audit") as folder:
                _download(batch, selection, folder)
                for number, locked in enumerate(batch, start):
                    progress.advance(number, len(missing))
                    path = _on_disk(locked) or folder / locked.file
                    try:
                        found[locked] = _scan(locked, path, selection.target)
                    except FormatError as error:
                        problem = error.message.replace(str(path), locked.file).rstrip(".")
                        selection.unread[locked.name] = f"cannot be read: {problem}"
    return list(filter(None, found.values()))


def _download(batch: list[Locked], selection: Selection, folder: Path) -> None:
    urls = [locked.url for locked in batch if not _on_disk(locked)]
    try:
        downloader.files(urls, selection.target, folder, selection.indexes)
    except CommandError as error:
        remedy = "Check the network, and that pip has the password for that index."
        raise InputError(error.message, remedy) from error


def _on_disk(locked: Locked) -> Path | None:
    if not locked.url.startswith("file:"):
        return None
    from urllib.request import url2pathname

    return Path(url2pathname(urlsplit(locked.url).path))


def _entry(locked: Locked, target: Target) -> Path:
    key = hashlib.sha256(
        repr((locked.file, sorted(locked.hashes), str(target))).encode()
    ).hexdigest()
    return cache.root() / "audit" / f"scans-{_code_digest()}" / key


@functools.cache
def _code_digest() -> str:
    """Name the code that scans, so that no other release's results are taken."""
    backend = Path(splitwheel_backend.__file__).parent
    folders = [Path(__file__).parents[1] / package for package in ("contents", "source")]
    folders += [backend / "binary", backend / "wheel"]
    sources = [file for folder in folders for file in sorted(folder.glob("*.py"))]
    texts = (file.read_text("utf-8") for file in (*sources, backend / "model/nvidia.toml"))
    return cache.digest(sys.version, version.VERSION, *texts)


def _stored(locked: Locked, target: Target) -> Scanned | None:
    if path := _on_disk(locked):
        _check_hash(locked, path)
    with suppress(
        OSError, EOFError, pickle.UnpicklingError, AttributeError, ImportError, TypeError
    ):
        found: Scanned = pickle.loads(_entry(locked, target).read_bytes())
        return found
    return None


def _scan(locked: Locked, path: Path, target: Target) -> Scanned:
    if not _on_disk(locked):
        _check_hash(locked, path)
    found = scan(reader.load(path), target, audience="installer")
    found.detach()
    if locked.hashes:
        cache.make_folder((entry := _entry(locked, target)).parent)
        partial = entry.with_suffix(f".{os.getpid()}.tmp")
        partial.write_bytes(pickle.dumps(found))
        partial.replace(entry)
    return found


def _check_hash(locked: Locked, path: Path) -> None:
    actual = set()
    try:
        for algorithm in {algorithm for algorithm, _ in locked.hashes}:
            with path.open("rb") as file, suppress(ValueError):  # an algorithm that Python lacks
                actual.add((algorithm, hashlib.file_digest(file, algorithm).hexdigest()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the lock.") from error
    if locked.hashes and not actual & {(name, digest.lower()) for name, digest in locked.hashes}:
        raise InputError(
            f"{locked.file} does not have the hash that is locked for it. It has "
            f"{', '.join(':'.join(each) for each in sorted(actual)) or 'none of that kind'}.",
            "The file was replaced or damaged. Lock it again only if you trust the new one.",
        )
