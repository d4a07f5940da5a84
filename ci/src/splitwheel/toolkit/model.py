"""What the rest of splitwheel needs to know of a toolchain."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Toolchain:
    """Compilers for one variant on one platform, as changes to a CMake build's environment."""

    path: tuple[Path, ...]  # goes in front of PATH
    variables: dict[str, str]  # CC, CXX, CUDACXX, CUDAHOSTCXX, CMAKE_TOOLCHAIN_FILE, ...
    ccache: Path | None = None
    # For a cross build of an extension module: CMake defines that locate the target's Python.
    python_defines: dict[str, str] = field(default_factory=dict)
    # Where the compiler's own run-time libraries are, for the repair step.
    runtime_dirs: tuple[Path, ...] = ()
