"""Changes a set of files together: all of them, or none."""

import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path


def apply(changes: Mapping[Path, bytes | None]) -> None:
    """Write each file, or remove it for None. An error or a signal puts everything back."""
    with ExitStack() as undo:
        for file, content in changes.items():
            for folder in reversed(file.parents):
                if not folder.is_dir():
                    folder.mkdir()
                    undo.callback(folder.rmdir)
            before = file.read_bytes() if file.exists() else None
            _put(file, content)
            undo.callback(_put, file, before)
        undo.pop_all()
    for file, content in changes.items():
        if content is None:
            # An emptied folder would still import, as a namespace package.
            shutil.rmtree(file.parent / "__pycache__", ignore_errors=True)
            with suppress(OSError):
                os.removedirs(file.parent)


def _put(file: Path, content: bytes | None) -> None:
    if content is None:
        file.unlink()
        return
    partial = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        partial.write_bytes(content)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
