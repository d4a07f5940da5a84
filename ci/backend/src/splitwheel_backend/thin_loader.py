"""Loads this package's library. The backend wrote this module when it built the wheel."""

import ctypes

__version__ = ""
VARIANT = ""

_LIBRARY = ""
_THIN = ""
_MODULE = ""
_PATH = ""


def load() -> ctypes.CDLL:
    """Call this before importing an extension module, which has no search path to the library."""
    try:
        from splitwheel_backend.runtime import load_library
    except ImportError as error:
        raise _missing_library() from error
    return load_library(version=__version__)


def _missing_library() -> ImportError:
    """The library wheel is gone, and its doctor with it."""
    from importlib import metadata

    names = {_LIBRARY, _THIN}
    for distribution in metadata.distributions():
        rows = (distribution.read_text("RECORD") or "").splitlines()
        if any(row.startswith((f"{_MODULE}/_manifest.py,", f"{_PATH},")) for row in rows):
            names.add(str(distribution.metadata["Name"]).replace("_", "-"))
    return ImportError(
        f"{_PATH.partition('/')[0]} cannot start: its library wheel is missing ({_LIBRARY}). "
        "Variants share their files, so uninstalling one of two deletes the other's too. "
        "To repair it, run:\n"
        f"  python -m pip uninstall -y {' '.join(sorted(names))}\n"
        f"  python -m pip install {_THIN}=={__version__}",
        name=_MODULE,
    )
