"""A thin wheel whose extension modules come from the library's own CMake project."""

import ast
import io
import posixpath
import re
from pathlib import Path, PurePosixPath

from splitwheel_backend import thin_wheel
from splitwheel_backend.binary import reader
from splitwheel_backend.install import modules
from splitwheel_backend.model import adopted, manifest
from splitwheel_backend.model.builds import ThinBuild
from splitwheel_backend.model.errors import InputError
from splitwheel_backend.runtime._install import short_name
from splitwheel_backend.thin_wheel import Contents, Member

Members = dict[str, Member]

# For a module that no __init__.py comes before. Python prefers a package to a file of its name.
_SHIM = '''\
"""Loads the library, and then gives way to the extension module beside this folder."""

import os
import sys
from importlib import machinery, util

{load}
_loader = (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES)
_spec = machinery.FileFinder(os.path.dirname(__path__[0]), _loader).find_spec(__name__)
_module = sys.modules[__name__] = util.module_from_spec(_spec)
_spec.loader.exec_module(_module)
'''


def complete(wheel: Path, build: ThinBuild, library: Path) -> None:
    """Rewrite the wheel that scikit-build-core made. `library` is the library wheel's package."""
    built = Contents.of(wheel)
    members, info = _for_python(built, build, library), built.info
    if build.library.project.is_adopted:
        own = Contents.of(build.package.folder / adopted.PYTHON_SIDE)
        members = {n: m for n, m in members.items() if not n.startswith(f"{built.info}/")}
        members, info = _merged(own.members, members), own.info
        members[f"{info}/WHEEL"] = built.members[f"{built.info}/WHEEL"]
    if not (found := thin_wheel.extension_modules(members)):
        raise InputError(
            f"CMake installs no extension module into {build.distribution}.",
            "Give each an install() rule into its package, in a component that is installed.",
        )
    thin_wheel.write(_loading_first(members, found, build, library), info, wheel)


def _for_python(built: Contents, build: ThinBuild, library: Path) -> Members:
    """Without what the library wheel holds for every Python."""
    inside = build.package.tool("scikit-build").get("wheel", {}).get("install-dir", "")
    moved = {thin_wheel.stem(file.name) for file in library.rglob("*") if _is_native(file)}
    kept = {}
    for name, member in built.members.items():
        path = modules.SITE_PACKAGES.sub("", name.removeprefix(f"{inside}/"))
        if not member.is_native:
            is_wanted = not thin_wheel.is_for_c(path)
        else:
            is_wanted = (
                modules.is_module(name, member.content) or thin_wheel.stem(name) not in moved
            )
        if is_wanted:
            kept[modules.SITE_PACKAGES.sub("", name)] = member
    return kept


def _is_native(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return Member(stream.read(4)).is_native


def _merged(own: Members, built: Members) -> Members:
    """A backend that runs CMake by itself has shown where each module goes."""
    loose = {
        thin_wheel.stem(name): name for name in built if name.startswith(adopted.LOOSE_MODULES)
    }
    places = [name for name, member in own.items() if member.is_native]
    if not places:
        return own | {name: member for name, member in built.items() if name not in loose.values()}
    merged = {name: member for name, member in own.items() if name not in places}
    for place in places:
        if (name := loose.get(thin_wheel.stem(place))) is None:
            raise InputError(f"CMake does not build {place}.", thin_wheel.ONLY_FROM_CMAKE)
        merged[posixpath.join(posixpath.dirname(place), posixpath.basename(name))] = built[name]
    return merged


def _loading_first(members: Members, found: list[str], build: ThinBuild, library: Path) -> Members:
    """A module has no search path to the library, whose folder depends on the variant."""
    members, by_package = dict(members), dict[str, list[str]]()
    for name in found:
        packages = (f"{folder}/__init__.py" for folder in reversed(PurePosixPath(name).parents))
        if package := next((file for file in packages if file in members), None):
            by_package.setdefault(package, []).append(name)
            continue
        folder = posixpath.join(posixpath.dirname(name), thin_wheel.stem(name))
        if f"{folder}/__init__.py" in members or f"{folder}.py" in members:
            raise InputError(f"{name} has a Python module's name.", "Rename one of the two.")
        load = _statement([members[name]], build, library)
        members[f"{folder}/__init__.py"] = Member(_SHIM.format(load=load).encode())
    for package, inside in by_package.items():
        load = _statement([members[name] for name in inside], build, library)
        members[package] = Member(with_first_statement(members[package].content, load, package))
    return members


def _statement(linking: list[Member], build: ThinBuild, library: Path) -> str:
    project, document = build.library.project, manifest.find(library)
    assert document
    needed: set[str] = set()
    if build.library.platform.system != "darwin":
        needed = {name for item in linking for name in reader.read(io.BytesIO(item.content)).needed}
    waiting = [item["name"] for item in document["libraries"] if item.get("on_demand")]
    arguments = [f"version={project.version!r}"]
    arguments += [repr(short_name(name)) for name in waiting if name in needed]
    calls = (f"__import__({project.library.module!r}).load_library({text})" for text in arguments)
    return "; ".join(calls) + "  # added to the wheel by splitwheel"


def with_first_statement(source: bytes, statement: str, name: str) -> bytes:
    """After the docstring and `from __future__`, which must come first."""
    try:
        tree = ast.parse(source, name)
    except SyntaxError as error:
        raise InputError(f"{name} is not valid Python: {error}.", "Correct it.") from error
    start = int(ast.get_docstring(tree) is not None)
    futures = [n for n in tree.body if isinstance(n, ast.ImportFrom) and n.module == "__future__"]
    header, rest = tree.body[: start + len(futures)], tree.body[start + len(futures) :]
    mark = re.match(rb"(\xef\xbb\xbf)?", source)
    assert mark
    lines = source[mark.end() :].splitlines(keepends=True)
    if not rest:
        return source + f"\n{statement}\n".encode()
    first = min(node.lineno for node in (rest[0], *getattr(rest[0], "decorator_list", ())))
    if header and header[-1].end_lineno == first:
        raise InputError(
            f"In {name}, a statement shares a line with the docstring or with `from __future__`.",
            "Give it a line of its own, so that the library can be loaded before it.",
        )
    return b"".join([mark[0], *lines[: first - 1], f"{statement}\n".encode(), *lines[first - 1 :]])
