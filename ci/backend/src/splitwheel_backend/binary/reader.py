"""Reads a binary of either format."""

import os
from typing import IO

from splitwheel_backend.binary import elf, pe
from splitwheel_backend.binary.base import Binary


def read(file: IO[bytes], *, strong_only: bool = False) -> Binary:
    """Raises FormatError if the file is neither ELF nor PE, or is damaged."""
    file.seek(0)
    is_pe = file.read(len(pe.MAGIC)) == pe.MAGIC
    return pe.read(file) if is_pe else elf.read(file, strong_only=strong_only)


def read_path(path: str | os.PathLike[str], *, strong_only: bool = False) -> Binary:
    with open(path, "rb") as file:
        return read(file, strong_only=strong_only)
