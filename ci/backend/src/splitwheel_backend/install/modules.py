"""Divides a CMake project's targets between the library wheel and the thin wheels."""

import re
import shutil
from pathlib import Path

from splitwheel_backend.install import binaries, links
from splitwheel_backend.install.buildtree import BuildTree
from splitwheel_backend.model import names
from splitwheel_backend.model.errors import SplitwheelError

# In the library wheel's package, for modules.cmake.
TARGET_LIST = "_targets.cmake"
# Where a project that knows nothing of wheels installs its Python side.
SITE_PACKAGES = re.compile(r"^[Ll]ib(64)?/(python[\d.]*t?/)?(site|dist)-packages/")

_MODULE_INIT = re.compile(rb"\0_?(PyInit|PyModExport)_\w+\0")
_PYTHON_API = re.compile(r"_?Py(_|Err_|Exc_|Object_|Type_|Unicode_|Long_|Eval_|GILState_)\w+")


def is_module(name: str, content: bytes) -> bool:
    """A Python extension module is a shared library that exports a function to start it."""
    return bool(names.SHARED_LIBRARY.search(name) and _MODULE_INIT.search(content))


def _is_for_one_python(file: Path, system: str) -> bool:
    """A module, or a library of theirs that calls Python, such as nanobind's shared runtime."""
    if not (file.is_file() and names.SHARED_LIBRARY.search(file.name)):
        return False
    binary = binaries.read(file, system)
    calls_python = binary is not None and any(map(_PYTHON_API.fullmatch, binary.imports))
    return calls_python or is_module(file.name, file.read_bytes())


def take_out(prefix: Path, build: BuildTree, system: str) -> None:
    """Remove the modules from the library's install tree, and list who gets which target."""
    for file in links.files(prefix):
        if site := SITE_PACKAGES.match(file.relative_to(prefix).as_posix()):
            shutil.rmtree(prefix / site[0], ignore_errors=True)
        elif _is_for_one_python(file, system):
            file.unlink()
    held = {file.name: file.relative_to(prefix).as_posix() for file in links.files(prefix)}
    modules, lines = [], []
    for target, artifacts in sorted(build.artifacts.items()):
        built = [file for file in artifacts if file.is_file()]
        if any(_is_for_one_python(file, system) for file in built):
            modules.append(target)
        elif files := [held[name] for file in built if (name := _kept_as(file, system)) in held]:
            lines.append(f"_splitwheel_take({target} {' '.join(f'[==[{f}]==]' for f in files)})")
    if not modules:
        raise SplitwheelError(
            "tool.splitwheel.extension-modules is set, but CMake built no Python extension module.",
            "Turn the bindings on in cmake-defines, or remove that setting.",
        )
    text = "\n".join([f"set(modules {' '.join(modules)})", *lines, ""])
    (prefix / TARGET_LIST).write_text(text, encoding="utf-8")


def _kept_as(artifact: Path, system: str) -> str:
    binary = binaries.read(artifact, system)
    return (binary and binary.name) or artifact.name
