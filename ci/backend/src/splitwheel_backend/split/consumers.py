"""Makes a project's CMake config and .pc files work from a wheel, or writes the missing ones."""

import os
import re
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from splitwheel_backend.model import names
from splitwheel_backend.model.manifest import NeedEntry
from splitwheel_backend.split import cmake_search

_EXPORTED = re.compile(r'(?m)^# Import target "([^"]*).*\n(?:(?!#).*\n)*')
_MARK = "# Added for the wheel, which has no unversioned links for find_library to find.\n"

_CONFIG = """\
get_filename_component(_prefix "${{CMAKE_CURRENT_LIST_DIR}}/../../.." ABSOLUTE)
if(NOT TARGET {name}::{name})
  add_library({name}::{name} INTERFACE IMPORTED)
  foreach(_folder IN ITEMS {includes})
    if(EXISTS "${{_folder}}")
      target_include_directories({name}::{name} INTERFACE "${{_folder}}")
    endif()
  endforeach()
  target_link_libraries({name}::{name} INTERFACE {files})
endif()
unset(_prefix)
"""

_SEARCH_PATH = """
# Added for the wheel, whose folder an installed program or shared library would not search. What
# goes into another wheel must not name it: modules, and the libraries that scikit-build builds.
if(NOT {name}_NO_RPATH AND NOT CMAKE_SKIP_RPATH AND NOT CMAKE_SKIP_INSTALL_RPATH)
  get_filename_component(_wheel_folder "{folder}" ABSOLUTE)
  set(_wheel_types "EXECUTABLE")
  if(NOT SKBUILD)
    string(APPEND _wheel_types "$<SEMICOLON>SHARED_LIBRARY")
  endif()
  set(_wheel_wanted "$<IN_LIST:$<TARGET_PROPERTY:TYPE>,${{_wheel_types}}>")
  # A plain comma would make two options, of which CMake drops a repeated one.
  set(_wheel_option "$<${{_wheel_wanted}}:$<HOST_LINK:LINKER:-rpath$<COMMA>${{_wheel_folder}}>>")
  if(CMAKE_PROJECT_NAME STREQUAL "MesonTemp") # Meson understands only plain options.
    set(_wheel_option "-Wl,-rpath,${{_wheel_folder}}")
  endif()
  set_property(TARGET {targets} APPEND PROPERTY INTERFACE_LINK_OPTIONS "${{_wheel_option}}")
  unset(_wheel_folder)
  unset(_wheel_types)
  unset(_wheel_wanted)
  unset(_wheel_option)
endif()
"""

# Any release of the same major that is no older than the one asked for.
_CONFIG_VERSION = """\
set(PACKAGE_VERSION {version})
if(PACKAGE_VERSION VERSION_GREATER_EQUAL PACKAGE_FIND_VERSION
   AND PACKAGE_FIND_VERSION_MAJOR STREQUAL {major})
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_FIND_VERSION_RANGE AND (PACKAGE_VERSION VERSION_GREATER PACKAGE_FIND_VERSION_MAX
   OR (PACKAGE_VERSION VERSION_EQUAL PACKAGE_FIND_VERSION_MAX
       AND PACKAGE_FIND_VERSION_RANGE_MAX STREQUAL "EXCLUDE")))
  set(PACKAGE_VERSION_COMPATIBLE FALSE)
endif()
if(PACKAGE_FIND_VERSION STREQUAL PACKAGE_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
"""

_PC = """\
prefix=${{pcfiledir}}/../..

Name: {name}
Description: {name}, from its wheel
Version: {version}
Cflags: {includes}
Libs: -L${{prefix}}/lib {flags}
"""


@dataclass(frozen=True)
class Tree:
    prefix: Path
    system: str
    name: str
    version: str
    links: dict[Path, Path]  # each library, in dependency order, and the file to link it by
    on_demand: set[str]  # by file name; the files that we write do not link these
    needs: Sequence[NeedEntry] = ()
    sites: Sequence[str] = ()  # where the build has those installed
    includes: Sequence[str] = ("include",)

    @property
    def folders(self) -> list[Path]:
        return list(dict.fromkeys(library.parent for library in reversed(self.links)))

    @property
    def link_order(self) -> list[Path]:
        return [
            self.links[path] for path in reversed(self.links) if path.name not in self.on_demand
        ]

    def relative(self, path: Path) -> str:
        return path.relative_to(self.prefix).as_posix()


def fix_cmake(tree: Tree, renamed: dict[str, str]) -> Path:
    """Returns the folder to put on CMAKE_PREFIX_PATH."""
    suffixes = sorted(set(map(_after_the_name, tree.links.values())) - {".so", ".dylib"})
    for file in tree.prefix.rglob("*.cmake"):
        text = _relocate(_read(file), tree, file, "${CMAKE_CURRENT_LIST_DIR}")
        for old, new in renamed.items():
            text = re.sub(rf'(?<=/){re.escape(old)}(?=["\s;)])', new, text)
        if "find_library" in text and suffixes and tree.system != "win32" and _MARK not in text:
            listed = f"CMAKE_FIND_LIBRARY_SUFFIXES {' '.join(suffixes)}"
            text = f"{_MARK}list(PREPEND {listed})\n{text}\nlist(REMOVE_ITEM {listed})\n"
        _write(file, text)

    configs = [f for f in tree.prefix.rglob("*.cmake") if re.search(r"(-c|C)onfig$", f.stem)]
    if folders := {file.parent for file in configs}:
        _add_search_paths(tree)
        for file in configs:
            if cmake_search.MARK not in (text := _read(file)):
                _write(file, _prologue(tree, file.parent) + text)
        # Several packages are found from the prefix that they were installed into.
        shared = tree.relative(Path(os.path.commonpath(folders)))
        above = re.sub(r"(^|/)(lib|lib64|share|cmake)(/.*)?$", "", shared)
        return folders.pop() if len(folders) == 1 else tree.prefix / above
    folder = tree.prefix / "lib" / "cmake" / tree.name
    files = [f'"${{_prefix}}/{tree.relative(link)}"' for link in tree.link_order]
    includes = [f'"${{_prefix}}/{folder}"' for folder in tree.includes]
    # The project does not say what its headers expose, so its consumers get all that it needs.
    for need in reversed(tree.needs):
        files += [
            f'"{cmake_search.site_of(need)}/{link}"' for link in cmake_search.link_files(need)
        ]
        includes.append(f'"{cmake_search.site_of(need)}/{need["prefix"]}/include"')
    config = _prologue(tree, folder)
    config += _CONFIG.format(name=tree.name, includes=" ".join(includes), files=" ".join(files))
    config += _search_path(tree, folder, [f"{tree.name}::{tree.name}"])
    _write(folder / f"{tree.name}Config.cmake", config)
    release = Version(tree.version).release
    text = _CONFIG_VERSION.format(version=".".join(map(str, release)), major=release[0])
    _write(folder / f"{tree.name}ConfigVersion.cmake", text)
    return folder


def _after_the_name(library: Path) -> str:
    """Its suffix, after the postfix of any private SONAME."""
    return library.name.removeprefix("lib").removeprefix(names.split_library(library.name)[0])


def _prologue(tree: Tree, here: Path) -> str:
    site = _way(tree.prefix.parent, here)
    return cmake_search.prologue(tree.needs, site) if tree.needs else ""


def _add_search_paths(tree: Tree) -> None:
    """To the targets that install(EXPORT) wrote, unless the project sees to that itself."""
    texts = {file: _read(file) for file in tree.prefix.rglob("*.cmake")}
    if any("-rpath" in text for text in texts.values()):
        return
    kind = "SHARED" if tree.links else "INTERFACE"  # headers alone still link what they need
    for file, text in texts.items():
        if targets := re.findall(rf"^add_library\((\S+) {kind} IMPORTED\)", text, re.MULTILINE):
            _write(file, text + _search_path(tree, file.parent, targets))


def _search_path(tree: Tree, here: Path, targets: list[str]) -> str:
    if tree.system == "win32":
        return ""
    folders = [f"${{CMAKE_CURRENT_LIST_DIR}}/{_way(folder, here)}" for folder in tree.folders]
    for need in tree.needs:
        folders += [
            f"{cmake_search.site_of(need)}/{folder}"
            for folder in cmake_search.library_folders(need)
        ]
    return "".join(
        _SEARCH_PATH.format(name=tree.name, folder=folder, targets=" ".join(targets))
        for folder in folders
    )


def fix_pkgconfig(tree: Tree) -> Path:
    """Returns the folder that then holds every .pc file."""
    # A split wheel's prefix may lie further down, inside the package.
    given = sorted(tree.prefix.glob("**/*/pkgconfig/*.pc"), key=lambda f: (len(f.parts), f))
    root = given[0].parents[2] if given else tree.prefix
    folder = root / "lib" / "pkgconfig"
    folder.mkdir(parents=True, exist_ok=True)
    for file in (file for file in given if file.parents[2] == root and file.parent != folder):
        shutil.move(file, folder / file.name)
    flags = {
        f"-l{names.split_library(link.name)[0]}": link for link in reversed(tree.links.values())
    }
    beneath: list[str] = []
    if not any(folder.glob("*.pc")):
        linked = " ".join(flag for flag, link in flags.items() if link in tree.link_order)
        includes = " ".join(f"-I${{prefix}}/{name}" for name in tree.includes)
        for need in reversed(tree.needs):
            includes += f" -I${{prefix}}/../{need['prefix']}/include"
            beneath += [f"${{prefix}}/../{link}" for link in cmake_search.link_files(need)]
            for place in cmake_search.library_folders(need) if tree.system != "win32" else ():
                beneath.append(f"-Wl,-rpath,${{prefix}}/../{place}")
        text = _PC.format(name=tree.name, version=tree.version, includes=includes, flags=linked)
        _write(folder / f"{tree.name}.pc", text)

    for link in tree.links.values():  # as $<TARGET_FILE_BASE_NAME> has it
        name = link.name.removeprefix("lib").removesuffix(names.split_library(link.name)[1])
        flags[f"-l{name}"] = link

    def by_file(match: re.Match[str]) -> str:
        # `-lfoo` needs the unversioned link, and a program must find the library when it runs.
        # pkgconf joins neighbouring paths and -Wl flags, and then forgets to escape their spaces.
        apart = "-L${pcfiledir}/.."
        words = [
            f"{apart} ${{pcfiledir}}/../../{_way(flags[word], root)} {apart}"
            if word in flags
            else word
            for word in match[0].split(" ")
        ]
        if " ".join(words) != match[0] and "-rpath" not in match[0]:
            for place in tree.folders:
                way = f"../{_way(place, folder.parent)}".removesuffix("/.")
                words += [apart, f"-Wl,-rpath,${{pcfiledir}}/{way}"]
        return " ".join([*words, *(f"{apart} {flag}" for flag in beneath)])

    for file in folder.glob("*.pc"):
        text = _read(file)
        # Some projects write a prefix of their own here, whatever they are installed into.
        stated = re.search(r"^prefix\s*=\s*(/\S+?)/?\s*$", text, re.MULTILINE)
        if stated and not Path(stated[1]).is_relative_to(tree.prefix):
            itself = rf"(?<=[=\sIL]){re.escape(stated[1])}(?=[/\s]|$)"
            text = re.sub(itself, lambda _: root.as_posix(), text)
        text = _relocate(text, tree, file, "${pcfiledir}")
        if tree.system != "win32":
            text = re.sub(r"^Libs:[^\r\n]*", by_file, text, flags=re.MULTILINE)
        _write(file, text)
    return folder


def _relocate(text: str, tree: Tree, file: Path, here: str) -> str:
    up = _way(tree.prefix, file.parent)
    text = text.replace(tree.prefix.as_posix(), f"{here}/{up}")
    if not any(folder.name == "lib64" for folder in tree.folders):
        text = re.sub(r"(\}(?:/\.\.)*)/lib64\b", r"\1/lib", text)
    for site in tree.sites:
        text = text.replace(f"{site}/", f"{here}/{up}/../")
    return text


def unexport(prefix: Path, absent: Collection[str]) -> list[str]:
    """Drop the targets with these file names: find_package fails if a target's file is missing."""
    dropped = set()

    def kept(target: re.Match[str]) -> str:
        if not any(f'/{name}"' in target[0] for name in absent):
            return target[0]
        dropped.add(target[1])
        return ""

    for file in prefix.rglob("*.cmake"):
        if _EXPORTED.search(text := _read(file)):
            _write(file, _EXPORTED.sub(kept, text))
    return sorted(dropped)


def _way(to: Path, start: Path) -> str:
    return Path(os.path.relpath(to, start)).as_posix()


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="surrogateescape")


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8", errors="surrogateescape", newline="\n")
