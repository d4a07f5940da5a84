"""The last install step: turns CMake's install tree into one that works from a wheel."""

import json
import os
import re
import shutil
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from splitwheel_backend.install import binaries, consumers, resources
from splitwheel_backend.install.binaries import Linked
from splitwheel_backend.install.plan import VARIABLE, Plan, Supplied, preloads
from splitwheel_backend.model import manifest
from splitwheel_backend.model.errors import SplitwheelError, exit_with_message


def finish(prefix: Path, plan: Plan, cmake: str) -> None:
    system = plan["system"]
    _merge_lib64(prefix)
    renamed = _one_file_each(prefix, system)
    found = [binary for file in _files(prefix) if (binary := binaries.read(file, system))]
    libraries = _in_dependency_order([item for item in found if _is_library(item, prefix)])
    if not libraries:
        raise SplitwheelError(
            "The project installed no shared library into lib/ or bin/.",
            "Set its option for shared libraries in tool.splitwheel.cmake-defines, "
            "and check that it has install() rules.",
        )
    for binary in found:
        folders = _search_path(binary, found, plan["providers"], prefix.parent)
        binaries.set_search_path(binary, folders, system)

    links = {library.path: _link_file(library, prefix, system) for library in libraries}
    document = plan["manifest"]
    tree = consumers.Tree(prefix, system, document["thin"]["name"], document["version"], links)
    document["libraries"] = [
        {"name": path.name, "path": tree.relative(path), "link": tree.relative(link)}
        for path, link in links.items()
    ]
    document["cmake_dir"] = tree.relative(consumers.fix_cmake(tree, renamed, cmake))
    document["pkgconfig_dir"] = tree.relative(consumers.fix_pkgconfig(tree))
    linked = {name for binary in found for name in binary.needed}
    document["nvidia"] = preloads(plan["providers"], linked)
    _write_package(prefix, document)


def _write_package(prefix: Path, document: manifest.Manifest) -> None:
    """The loader, the doctor and the manifest that drives them."""
    is_first_install = not (prefix / manifest.FILE).exists()
    package = resources.library_files(document["name"])
    for name, content in (package | {manifest.FILE: manifest.render(document).encode()}).items():
        if is_first_install and (prefix / name).exists():
            raise SplitwheelError(
                f"The project installs {name} into its prefix, where the wheel has its own.",
                "Install it into another folder, or turn that part of the project off.",
            )
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).write_bytes(content)


def _files(prefix: Path) -> list[Path]:
    return sorted(path for path in prefix.rglob("*") if path.is_file() and not path.is_symlink())


def _merge_lib64(prefix: Path) -> None:
    # CMake on Debian does not look in lib64.
    lib, lib64 = prefix / "lib", prefix / "lib64"
    for folder in (lib, lib64):
        if folder.is_symlink():  # one may be a link to the other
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


def _is_library(binary: Linked, prefix: Path) -> bool:
    return binary.name is not None and binary.path.parent in (prefix / "lib", prefix / "bin")


def _in_dependency_order(libraries: list[Linked]) -> list[Linked]:
    by_name = {library.path.name: library for library in libraries}
    graph = {name: [n for n in item.needed if n in by_name] for name, item in by_name.items()}
    try:
        return [by_name[name] for name in TopologicalSorter(graph).static_order()]
    except CycleError as error:
        raise SplitwheelError(
            f"These libraries need one another in a circle: {' -> '.join(error.args[1])}.",
            "Merge them, or break the circle.",
        ) from error


def _search_path(
    binary: Linked, found: list[Linked], providers: list[Supplied], site_packages: Path
) -> list[Path]:
    folders = [other.path.parent for other in found if other.name in binary.needed]
    linked = {name for other in found for name in other.needed}
    for provider in providers:
        opened_by_name = linked.isdisjoint(provider["libraries"])
        if opened_by_name or not set(binary.needed).isdisjoint(provider["libraries"]):
            folders.append(site_packages / provider["folder"])
    return folders


def _link_file(library: Linked, prefix: Path, system: str) -> Path:
    """What a consumer hands to the linker."""
    if system == "win32":
        stem = re.escape(library.path.stem.removeprefix("lib"))
        for file in sorted(prefix.glob("lib/*")):
            if re.fullmatch(rf"(lib)?{stem}\.(lib|dll\.a)", file.name):
                return file
    return library.path


if __name__ == "__main__":
    with exit_with_message():
        finish(Path(sys.argv[1]), json.loads(os.environ[VARIABLE]), sys.argv[2])
