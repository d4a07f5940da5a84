"""What a wheel from the project's own backend needs in order to work by itself."""

import posixpath
import re
from pathlib import Path

from packaging.requirements import Requirement

from splitwheel.build import derived, search_paths
from splitwheel.build.editing import WheelEdit
from splitwheel.build.workfolder import WorkFolder
from splitwheel.common.errors import InputError
from splitwheel.common.progress import Progress
from splitwheel.toolkit import floors
from splitwheel_backend.install import binaries, instructions, second_copies, stack
from splitwheel_backend.install.buildtree import BuildTree
from splitwheel_backend.install.plan import Need
from splitwheel_backend.model.builds import Build, LibraryBuild
from splitwheel_backend.model.providers import Required
from splitwheel_backend.split import metadata, preloads
from splitwheel_backend.wheel.writer import Entry

_HERE = {".pc": "${pcfiledir}", ".cmake": "${CMAKE_CURRENT_LIST_DIR}"}


def check(edit: WheelEdit, build: Build, *, reached_cmake: bool) -> None:
    """Refuse a wheel that is not what the settings ask for."""
    target, project = build.library, build.library.project
    if edit.wheel.name != project.thin.normalised:
        raise InputError(
            f"The project's own backend names it {edit.wheel.name}, not {project.thin.name}.",
            "Correct tool.splitwheel.name, or keep the build from changing the name.",
        )
    if reached_cmake or derived.is_needed(edit.wheel, project):
        return
    if asked := [*target.cmake_defines, *project.settings.private_sonames]:
        raise InputError(
            f"The settings for CMake ({', '.join(asked)}) had no effect: the project's own backend "
            "ran no CMake on its sources, or one that is neither on PATH nor given CMAKE_ARGS.",
            "Have it pass on the variable CMAKE_ARGS. For another build system, remove them, and "
            "use the variant's `environment` or `config-settings`. Pure Python gets its library "
            f"with `import {project.library.module}`.",
        )
    if edit.files and not target.platform.is_native:
        raise InputError(
            f"The project's own backend runs no CMake, and only CMake can be told to compile for "
            f"{target.platform.name}.",
            "Build it on that platform.",
        )


def complete(
    edit: WheelEdit, build: Build, work: WorkFolder, progress: Progress
) -> dict[str, list[str]]:
    """Add the variant's requirements. Return the folders of theirs that each binary must search."""
    target, system = build.library, build.library.platform.system
    if derived.is_needed(edit.wheel, target.project):
        derived.load_first(edit, target.project)
        return {}
    _retag(edit, build)
    _relocate(edit, work.folder)
    needed = work.needs.providers(target.needs, target.platform)
    texts = [*target.dependencies, *(provider.requirement for provider in needed)]
    texts += _undeclared(edit, target, _required(edit, target, texts))
    present = set(map(str, edit.wheel.requirements))
    edit.add_fields(f"Requires-Dist: {t}" for t in texts if str(Requirement(t)) not in present)

    tree = BuildTree(work.build)
    found = {
        name: item for name, file in edit.files.items() if (item := binaries.read(file, system))
    }
    beneath = [Need(site=provider.site, entry=provider.entry()) for provider in needed]
    second_copies.refuse(list(found.values()), beneath, tree)
    for name, binary in found.items():
        if stack.is_needless(binary, tree):
            search_paths.patchelf("--clear-execstack", edit.patch(name))
        if system != "darwin" and (
            extensions := instructions.needed(binary, tree, [*found.values()])
        ):
            progress.warn(
                f"{name} needs a processor with {', '.join(extensions)}, which its wheel's tag "
                "does not promise. Compile it without -march, or tell the project's users."
            )

    linked = {library for binary in found.values() for library in binary.needed}
    entries = preloads.needed([item["entry"] for item in beneath], linked)
    shared = [item["path"].rpartition("/")[0] for need in entries for item in need["libraries"]]
    return {
        name: [
            *(
                item.provider.folder
                for item in _required(edit, target, texts)
                if set(binary.needed) & set(item.provider.libraries)
                or (binary.opens_libraries and linked.isdisjoint(item.provider.libraries))
            ),
            *shared,
        ]
        for name, binary in found.items()
    }


def _retag(edit: WheelEdit, build: Build) -> None:
    """Name the Pythons that the wheel serves. Backends go by their settings, not by its files."""
    if not edit.files and edit.name.endswith("-any.whl"):
        return
    # We do not read Mach-O, in which a module is the .so and a library the .dylib.
    unread = edit.entries.keys() - edit.binaries.keys()
    is_bound = any(name.endswith((".so", ".pyc")) for name in unread)
    if not (is_bound or any(binary.calls_python for binary in edit.binaries.values())):
        edit.retag(python="py3-none")
    elif edit.name.endswith("-any.whl"):
        edit.retag(python=f"cp3{build.python.minor}-{build.python.abi}")
    if edit.name.endswith("-any.whl"):
        edit.retag(platform=build.library.platform.wheel_tag)


def _relocate(edit: WheelEdit, work: Path) -> None:
    """Make relative the install prefix in .pc and .cmake files. It was the backend's own folder."""
    top = re.escape(work.as_posix())
    staging = rf'{top}(?:(?!{top})[^\n"])*?/(?:wheel/platlib|build/lib(?:\.[\w.-]+)?)'
    pattern = re.compile(rf'{staging}(/[^\s";)>]*|(?=[\s";)>]|$))')
    for name, entry in edit.entries.items():
        if (here := _HERE.get(posixpath.splitext(name)[1])) and ".data/" not in name:
            parts = pattern.split(entry.read().decode(errors="surrogateescape"))
            folder = posixpath.dirname(f"/{name}")
            parts[1::2] = [f"{here}/{posixpath.relpath(to or '/', folder)}" for to in parts[1::2]]
            if len(parts) > 1:
                text = "".join(parts).encode(errors="surrogateescape")
                edit.entries[name] = Entry(text, entry.is_executable)


def _required(edit: WheelEdit, target: LibraryBuild, added: list[str]) -> list[Required]:
    texts = [*map(str, edit.wheel.requirements), *added]
    return metadata.nvidia_wheels(texts, target.variant.name, target.platform.os_arch)


def _undeclared(edit: WheelEdit, target: LibraryBuild, required: list[Required]) -> list[str]:
    """Require NVIDIA's wheels that are linked, from the oldest release that has every function."""
    linked = {name.lower() for binary in edit.binaries.values() for name in binary.needed}
    used = {item.name for binary in edit.binaries.values() for item in binary.imports}
    held = {name.rpartition("/")[2].lower() for name in edit.binaries}
    found = []
    for provider in target.variant.providers(target.platform.system).values():
        is_linked = not (linked - held).isdisjoint(map(str.lower, provider.libraries))
        if is_linked and all(item.provider != provider for item in required):
            floor = floors.lowest(provider, used).version
            found.append(f"{provider.distribution}>={floor},<{floor.major + 1}")
    return found
