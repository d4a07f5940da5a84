"""A third-party extension that shares the one loaded library with pkg."""

import libpkg

libpkg.load_library()  # before the extension, which asks for the library by name

from ._native import stored_bytes  # noqa: E402

__all__ = ["stored_bytes"]
