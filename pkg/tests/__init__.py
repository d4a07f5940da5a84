"""Tests of whichever pkg and libpkg are installed."""

import sys

# pytest names a file under libpkg/tests after its path, and invents an empty `libpkg` to hold it.
if "libpkg" in sys.modules and not hasattr(sys.modules["libpkg"], "load_library"):
    del sys.modules["libpkg"]
