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
    import os

    from splitwheel_backend.runtime._repair import environment, sources

    folder = os.path.abspath(__file__)[: -len(_PATH) - 1]
    owners = [
        installed.name
        for installed in sources.installed_in(folder)
        if installed.has_file(f"{_MODULE}/_manifest.py,", f"{_PATH},")
    ]
    wanted = {_LIBRARY: __version__, _THIN: __version__}
    text = f"{_PATH.partition('/')[0]} cannot start: its library wheel is missing ({_LIBRARY})."
    if set(owners) - set(map(sources.canonical, wanted)):
        text += " Variants share their files, so uninstalling one of two deletes the other's too."
    else:
        owners, wanted = [], {_LIBRARY: __version__}
    here = environment.Environment(folder, [_LIBRARY, _THIN, *owners])
    advice, commands = here.replace("To repair it, run:", wanted, owners, variant=VARIANT)
    return ImportError("\n    ".join([f"{text}\n{advice}", *commands]), name=_MODULE)
