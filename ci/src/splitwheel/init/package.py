"""Reads the maintainer's existing Python package, without importing it."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from splitwheel.errors import InputError
from splitwheel_backend.model import files

_OPENERS = {"CDLL", "PyDLL", "WinDLL", "LoadLibrary", "load_library", "dlopen"}


@dataclass(frozen=True)
class Line:
    file: Path
    number: int
    text: str


@dataclass(frozen=True)
class Extension:
    path: str  # of the .pyx file, from the package's parent
    is_cxx: bool


@dataclass(frozen=True)
class PythonPackage:
    folder: Path
    description: str
    requirements: list[str]
    left_behind: list[str]  # keys of its [project] that the thin package does not get
    extensions: list[Extension]
    cimports_numpy: bool
    opens: list[Line]  # where it opens a shared library itself
    first_statement: Line
    already_loads: bool


def read(folder: Path, library_module: str) -> PythonPackage:
    modules = {file: _parse(file) for file in sorted(folder.rglob("*.py"))}
    cython = {file: _text(file) for file in sorted(folder.rglob("*.p[xy][dxi]"))}
    extensions = [
        Extension(file.relative_to(folder.parent).as_posix(), _is_cxx(text))
        for file, text in cython.items()
        if file.suffix == ".pyx"
    ]
    for extension in extensions:
        if not all(part.isidentifier() for part in extension.path[: -len(".pyx")].split("/")):
            raise InputError(f"{extension.path} cannot be imported.", "Rename or remove it.")
    metadata = _metadata(folder)
    call = rf"\b{library_module}\.load_library\(|from {library_module} import .*load_library"
    return PythonPackage(
        folder,
        str(metadata.get("description", "")),
        sorted({_requirement(text) for text in metadata.get("dependencies", ())}),
        _left_behind(metadata),
        extensions,
        any(re.search(r"cimport numpy|from numpy\S* cimport", text) for text in cython.values()),
        [line for file, tree in modules.items() for line in _opens(file, tree)],
        _first_statement(folder / "__init__.py", modules[folder / "__init__.py"]),
        any(re.search(call, _text(file)) for file in modules),
    )


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace")


def _parse(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # a template, or a newer Python's syntax
        return ast.Module([], [])


def _is_cxx(text: str) -> bool:
    return bool(re.search(r"distutils:\s*language\s*=\s*c\+\+|\blibcpp\b|\bcppclass\b", text))


def _line(file: Path, number: int) -> Line:
    return Line(file, number, "".join(_text(file).split("\n")[number - 1 : number]).strip())


def _opens(file: Path, tree: ast.Module) -> Iterator[Line]:
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    for call in sorted(calls, key=lambda node: node.lineno):
        if ast.unparse(call.func).rpartition(".")[2] in _OPENERS:
            yield _line(file, call.lineno)


def _first_statement(file: Path, tree: ast.Module) -> Line:
    """The first line before which an import may stand."""
    last = 0
    for node in tree.body:
        is_docstring = node is tree.body[0] and ast.get_docstring(tree) is not None
        if not (is_docstring or (isinstance(node, ast.ImportFrom) and node.module == "__future__")):
            starts = [node.lineno, *(each.lineno for each in getattr(node, "decorator_list", ()))]
            return _line(file, min(starts))
        last = node.end_lineno or last
    return _line(file, last + 1)


def _metadata(folder: Path) -> dict[str, Any]:
    """[project] of the pyproject.toml that the package has been built with."""
    for parent in folder.parents[:3]:
        if (file := parent / "pyproject.toml").is_file():
            return dict(files.toml(file).get("project", {}))
        if (parent / ".git").exists():
            break
    return {}


def _left_behind(metadata: dict[str, Any]) -> list[str]:
    taken = {"name", "version", "description", "dependencies", "dynamic"}
    computed = set(metadata.get("dynamic", ())) - {"version"}
    return sorted((set(metadata) - taken) | computed)


def _requirement(text: str) -> str:
    try:
        return str(Requirement(text))
    except InvalidRequirement as error:
        raise InputError(
            f"The package requires {text!r}, which is no requirement.",
            "Correct it in its pyproject.toml.",
        ) from error
