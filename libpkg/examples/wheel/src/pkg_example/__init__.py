"""A third-party extension that shares the one loaded library with pkg."""

try:
    from libpkg import load_library
except ImportError as error:
    raise ImportError(
        "pkg_example needs a variant of libpkg. Install it with one of the extras "
        "cpu, cu11, cu12 and cu13, as in pkg-example[cu12]."
    ) from error

load_library()  # before the extension, which asks for the library by name

from ._native import stored_bytes  # noqa: E402

__all__ = ["stored_bytes"]
