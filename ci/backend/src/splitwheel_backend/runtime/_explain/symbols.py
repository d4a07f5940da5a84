"""The libraries and symbols that a file needs and offers."""

from collections.abc import Set
from dataclasses import dataclass

from splitwheel_backend.binary import reader
from splitwheel_backend.binary.base import FormatError

from .._system import Opened


@dataclass(frozen=True)
class Symbols:
    needed: tuple[str, ...] = ()
    imports: Set[str] = frozenset()
    exports: Set[str] = frozenset()  # without weak ones, which are up to the compiler


def of_file(path: str) -> Symbols:
    """Empty if the file cannot be read: the system loader's own words then have to do."""
    try:
        binary = reader.read_path(path, strong_only=True)
    except (OSError, FormatError):
        return Symbols()
    imports = frozenset(symbol.name for symbol in binary.imports)
    return Symbols(binary.needed, imports, binary.exports or frozenset())


def has(library: Opened, symbol: str) -> bool:
    try:
        library.handle[symbol]
    except AttributeError:
        return False
    return True


def some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
