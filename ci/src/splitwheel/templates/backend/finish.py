"""The last install step: turns CMake's install tree into one that works from a wheel."""

import json
import os
import pprint
import re
import shutil
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from . import binaries, consumers, manifest
from .binaries import Binary
from .errors import BuildError


def finish(prefix: Path, plan: dict[str, Any]) -> None:
    system = plan["system"]
    _merge_lib64(prefix)
    renamed = _one_file_each(prefix, system)
    found = [binary for file in _files(prefix) if (binary := binaries.read(file, system))]
    libraries = _in_dependency_order([each for each in found if _is_library(each, prefix)])
    if not libraries:
        raise BuildError(
            "The project installed no shared library into lib/ or bin/.",
            "Set its option for shared libraries in tool.splitwheel.cmake-defines, "
            "and check that it has install() rules.",
        )
    for binary in found:
        folders = _search_path(binary, found, plan["declared"], prefix.parent)
        binaries.set_search_path(binary, folders, system)

    links = {library.path: _link_file(library, prefix, system) for library in libraries}
    document = plan["manifest"]
    tree = consumers.Tree(prefix, system, document["thin"]["name"], document["version"], links)
    document |= {
        "libraries": [
            {"name": path.name, "path": tree.relative(path), "link": tree.relative(link)}
            for path, link in links.items()
        ],
        "cmake_dir": tree.relative(consumers.fix_cmake(tree, renamed)),
        "pkgconfig_dir": tree.relative(consumers.fix_pkgconfig(tree)),
        "nvidia": manifest.nvidia_entries(
            plan["declared"], {name for binary in found for name in binary.needed}
        ),
    }
    literal = pprint.pformat(document, width=100, sort_dicts=False)
    text = f'"""Written when the wheel was built."""\n\nMANIFEST = {literal}\n'
    (prefix / "_manifest.py").write_text(text, encoding="utf-8", newline="\n")


def _files(prefix: Path) -> list[Path]:
    return sorted(path for path in prefix.rglob("*") if path.is_file() and not path.is_symlink())


def _merge_lib64(prefix: Path) -> None:
    # CMake on Debian does not look in lib64.
    lib, lib64 = prefix / "lib", prefix / "lib64"
    for folder in (lib, lib64):
        if folder.is_symlink():  # to the other
            folder.unlink()
    if lib64.is_dir():
        shutil.copytree(lib64, lib, symlinks=True, dirs_exist_ok=True)
        shutil.rmtree(lib64)


def _one_file_each(prefix: Path, system: str) -> dict[str, str]:
    """Wheels hold no links, so keep each library once, under its SONAME. Returns the old names."""
    links = {path: path.resolve() for path in prefix.rglob("*") if path.is_symlink()}
    renamed = {}
    for file in _files(prefix):
        binary = binaries.read(file, system)
        if binary and binary.name:
            for link in [link for link, target in links.items() if target == file.resolve()]:
                link.unlink()
                renamed[link.name] = binary.name
            renamed[file.name] = binary.name
            file.replace(file.with_name(binary.name))
    _copy_over_links({link: target for link, target in links.items() if link.is_symlink()})
    return {old: new for old, new in renamed.items() if old != new}


def _copy_over_links(links: dict[Path, Path]) -> None:
    """Other links, as to a header or a program, become copies. One that leads nowhere goes."""
    for link in links:
        link.unlink()
    for link, target in sorted(links.items(), key=lambda pair: pair[1].is_dir()):
        if target.is_file():
            shutil.copy(target, link)
        elif target.is_dir():
            # Listed first: a link like `include/foo -> .` would make copytree copy its own copy.
            for file in _files(target):
                copy = link / file.relative_to(target)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, copy)


def _is_library(binary: Binary, prefix: Path) -> bool:
    return binary.name is not None and binary.path.parent in (prefix / "lib", prefix / "bin")


def _in_dependency_order(libraries: list[Binary]) -> list[Binary]:
    by_name = {library.path.name: library for library in libraries}
    graph = {name: [n for n in each.needed if n in by_name] for name, each in by_name.items()}
    try:
        return [by_name[name] for name in TopologicalSorter(graph).static_order()]
    except CycleError as error:
        raise BuildError(
            f"These libraries need one another in a circle: {' -> '.join(error.args[1])}.",
            "Merge them, or break the circle.",
        ) from error


def _search_path(
    binary: Binary, found: list[Binary], declared: dict[str, Any], site_packages: Path
) -> list[Path]:
    folders = [each.path.parent for each in found if each.name in binary.needed]
    linked = {name for each in found for name in each.needed}
    for component in declared.values():
        opened_by_name = linked.isdisjoint(component["libraries"])
        if opened_by_name or not set(binary.needed).isdisjoint(component["libraries"]):
            folders.append(site_packages / component["folder"])
    return folders


def _link_file(library: Binary, prefix: Path, system: str) -> Path:
    """What a consumer hands to the linker."""
    if system == "win32":
        stem = re.escape(library.path.stem.removeprefix("lib"))
        for file in sorted(prefix.glob("lib/*")):
            if re.fullmatch(rf"(lib)?{stem}\.(lib|dll\.a)", file.name):
                return file
    return library.path


if __name__ == "__main__":
    finish(Path(sys.argv[1]), json.loads(os.environ[manifest.VARIABLE]))
