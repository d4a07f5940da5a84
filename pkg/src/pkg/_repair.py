"""What to say when the library wheel is gone, and its doctor with it."""

import re
from importlib import metadata

from ._version import VARIANT, __version__


def missing_library() -> ImportError:
    names = {str(found.metadata["Name"]).replace("_", "-") for found in metadata.distributions()}
    ours = {name for name in names if re.fullmatch(r"(lib)?pkg-(cpu|cu[0-9]+)", name)}
    variant = VARIANT or "cpu"
    ours |= {f"libpkg-{variant}", f"pkg-{variant}"}
    return ImportError(
        f"pkg cannot start: its library wheel is missing (libpkg-{variant}). Variants share their "
        "files, so uninstalling one of two deletes the other's too. To repair it, run:\n"
        f"  python -m pip uninstall -y {' '.join(sorted(ours))}\n"
        f"  python -m pip install pkg-{variant}=={__version__}",
        name="libpkg",
    )
