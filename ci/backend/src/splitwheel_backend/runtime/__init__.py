"""A compiled library in a wheel: load it, or find its headers and build files.

Run this package with `python -m` to check the installation.
"""

from ._install import LoadError
from ._loader import get_cmake_dir, get_include, get_lib_dir, load_library, load_optional, variant

__all__ = [
    "LoadError",
    "get_cmake_dir",
    "get_include",
    "get_lib_dir",
    "load_library",
    "load_optional",
    "variant",
]
