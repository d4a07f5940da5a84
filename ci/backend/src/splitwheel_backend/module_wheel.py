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

_SHARED_NAMESPACE = re.compile(rb"\b(extend_path|declare_namespace)\(")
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
    for name in found:
        if not modules.is_python_side(name) and f"{name.split('/')[0]}/__init__.py" not in members:
            raise InputError(
                f"CMake installs an extension module as {name}, where Python does not look.",
                "Install it, with its Python files, into its package's folder: DESTINATION NAME, "
                "or DESTINATION . for a module in no package.",
            )
    thin_wheel.write(_loading_first(members, found, build, library), info, wheel)


def _for_python(built: Contents, build: ThinBuild, library: Path) -> Members:
    """Without what the library wheel holds for every Python."""
    inside = build.package.tool("scikit-build").get("wheel", {}).get("install-dir", "")
    inside = posixpath.normpath(inside)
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
    return kept if build.library.project.is_adopted else _without_strays(kept, library)


def _without_strays(members: Members, library: Path) -> Members:
    """A project that knows nothing of wheels installs doc/ or share/ beside its Python side."""
    packages = {
        name.split("/")[0]
        for name, member in members.items()
        if modules.is_python_side(name) and (member.is_native or name.endswith((".py", ".pyi")))
    }
    return {
        name: member
        for name, member in members.items()
        if name.split("/")[0] in packages or not (library / name).exists()
    }


def _is_native(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return Member(stream.read(4)).is_native


def _merged(own: Members, built: Members) -> Members:
    """A backend that runs CMake by itself has shown where each module goes."""
    loose = [name for name in built if adopted.LOOSE_MODULES in name.split("/")]
    places = [name for name, member in own.items() if member.is_native]
    if not places:
        return own | {name: member for name, member in built.items() if name not in loose}
    merged = {name: member for name, member in own.items() if name not in places}
    for place in places:
        alike = [name for name in loose if thin_wheel.stem(name) == thin_wheel.stem(place)]
        if not alike:
            raise InputError(f"CMake does not build {place}.", thin_wheel.ONLY_FROM_CMAKE)
        path = posixpath.join(posixpath.dirname(place), posixpath.basename(alike[0]))
        if len(alike) > 1 and path not in built:
            raise InputError(
                f"CMake builds several modules named {thin_wheel.stem(place)}, and does not say "
                f"which of them is {place}.",
                "Give each an install() rule into its package's folder.",
            )
        merged[path] = built[path if len(alike) > 1 else alike[0]]
    return merged


def _loading_first(members: Members, found: list[str], build: ThinBuild, library: Path) -> Members:
    """A module has no search path to the library, whose folder depends on the variant."""
    members, by_package = dict(members), dict[str, list[str]]()
    for name in found:
        if package := _outermost_package(name, members, found):
            by_package.setdefault(package, []).append(name)
            continue
        folder = posixpath.join(posixpath.dirname(name), thin_wheel.stem(name))
        if f"{folder}/__init__.py" in members or f"{folder}.py" in members:
            raise InputError(f"{name} has a Python module's name.", "Rename one of the two.")
        load = _statement([members[name]], build, library)
        members[f"{folder}/__init__.py"] = Member(_SHIM.format(load=load).encode())
        if f"{folder}.pyi" in members:  # type checkers prefer the package too
            members.setdefault(f"{folder}/__init__.pyi", members.pop(f"{folder}.pyi"))
    for package, inside in by_package.items():
        load = _statement([members[name] for name in inside], build, library)
        members[package] = Member(with_first_statement(members[package].content, load, package))
    return members


def _outermost_package(module: str, members: Members, found: list[str]) -> str | None:
    """Its __init__.py. That of a namespace package will not do, as other wheels overwrite it."""
    for folder in reversed(PurePosixPath(module).parents):
        if compiled := [name for name in found if name.startswith(f"{folder}/__init__.")]:
            raise InputError(
                f"{compiled[0]} is imported before any Python code that could load the library.",
                "Give the module another name, and import it from an __init__.py.",
            )
        file = members.get(f"{folder}/__init__.py")
        if file and not _SHARED_NAMESPACE.search(file.content):
            return f"{folder}/__init__.py"
    return None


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
