"""The library package of pure Python that imports `libfoo` beside a CMake project.

Its own backend runs no CMake, so ours builds the library wheel, as for a written pair.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import tomlkit

from splitwheel.build import backend
from splitwheel.build.editing import WheelEdit
from splitwheel.common import build_system, tools
from splitwheel.common.errors import InputError
from splitwheel_backend.model import names, projects
from splitwheel_backend.model.builds import LibraryBuild
from splitwheel_backend.model.projects import Project
from splitwheel_backend.split import metadata
from splitwheel_backend.split.first_statement import with_first_statement
from splitwheel_backend.wheel import sbom, writer
from splitwheel_backend.wheel.reader import Wheel
from splitwheel_backend.wheel.writer import Entry


def cmake_folder(project: Project) -> Path:
    given = project.thin.tool("scikit-build").get("cmake", {}).get("source-dir", ".")
    return project.root / (project.settings.cmake_source_dir or given)


def is_needed(wheel: Wheel, project: Project) -> bool:
    """Tell from the project's ordinary wheel whether it expects a library that it does not hold."""
    has_library = any(map(names.SHARED_LIBRARY.search, wheel.members))
    if has_library or not (cmake_folder(project) / "CMakeLists.txt").is_file():
        return False
    with wheel.open() as archive:
        texts = (archive.text(member) for member in wheel.members if member.endswith(".py"))
        return project.settings.headers_only or any(
            _imports(text, project) or _files_named(text, project) for text in texts
        )


def _imports(text: str, project: Project) -> bool:
    start = r"""(?:\b(?:import|from)\s|\bimport\s.*,|_\(["']|module\(["'])"""
    return bool(re.search(rf"{start}\s*{project.library.module}\b(?!\.(so|dylib))", text))


def _files_named(text: str, project: Project) -> set[str]:
    return set(re.findall(rf"""["']({project.library.module}\.(?:so|dylib)\b[.\d]*)""", text))


def _statement(project: Project) -> str:
    return f'__import__("{project.library.module}").load_library()'


def load_first(edit: WheelEdit, project: Project) -> None:
    """Let a module that opens "libfoo.so" from the system find it loaded from its wheel."""
    for name in [name for name in edit.entries if name.endswith(".py")]:
        source = edit.entries[name].read()
        text = source.decode(errors="replace")
        if _files_named(text, project) and not _imports(text, project):
            changed = with_first_statement(source, _statement(project), name)
            edit.entries[name] = Entry(changed, edit.entries[name].is_executable)


def require_named_files(wheels: Sequence[Wheel], project: Project) -> None:
    """Refuse a name that `load_first` cannot serve. A loaded library answers only to its SONAME."""
    held = {name.rpartition("/")[2] for wheel in wheels for name in wheel.members}
    for wheel in wheels:
        with wheel.open() as archive:
            for member in (member for member in wheel.members if member.endswith(".py")):
                named = _files_named(text := archive.text(member), project)
                if named and named.isdisjoint(held) and _statement(project) in text:
                    raise InputError(
                        f"{member} opens {min(named)}, and no wheel has a file of that name.",
                        f"Have it take the library from {project.library.module}.load_library().",
                    )


def write_package(project: Project, version: str) -> Project:
    """Add the package to a staged project, and return that as it then is."""
    folder, pyproject = project.library.folder, project.thin.pyproject
    cmake = {
        "source-dir": Path(os.path.relpath(cmake_folder(project), folder)).as_posix(),
        # Install rules name the Python package by this.
        "define": {"SKBUILD_PROJECT_NAME": project.thin.module},
    }
    listed = pyproject.get("build-system", {}).get("requires", ())
    theirs = [text for text in listed if not re.match(r"(?i)scikit[-_.]build[-_.]core\b", text)]
    document = {
        "build-system": {
            "build-backend": build_system.BACKEND,
            "backend-path": [backend.FOLDER],
            "requires": sorted({*tools.backend_requirements(), *theirs}),
        },
        "project": {"name": project.library.name, "version": version},
        "tool": {
            "scikit-build": {"cmake": cmake},
            "cibuildwheel": project.thin.tool("cibuildwheel") | {"config-settings": {}},
        },
    }
    files = {"pyproject.toml": tomlkit.dumps(document).encode(), **backend.files()}
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return projects.load(project.root)


def inherit(library: Path, thin: Wheel, target: LibraryBuild, scratch: Path) -> None:
    """Give the finished library wheel the licence and the URLs of the project."""
    edit, entries = WheelEdit(library, scratch), writer.entries_of(thin)
    allowed = (target.module, f"{target.module}.libs", edit.info)
    if outside := [name for name in edit.entries if name.split("/")[0] not in allowed]:
        raise InputError(
            f"CMake installs {', '.join(outside[:5])} outside its prefix, where every variant "
            "would own the same path.",
            "Give that install() rule a relative DESTINATION. A script belongs in "
            "[project.scripts].",
        )
    listed = thin.metadata.get("license_files", [])
    for name in (name.removeprefix(f"{thin.dist_info}/") for name in thin.members):
        if name.startswith("licenses/") or name in listed:
            edit.entries[f"{edit.info}/{name}"] = entries[f"{thin.dist_info}/{name}"]
    requirements = list(map(str, edit.wheel.requirements))
    original = entries[f"{thin.dist_info}/METADATA"].read()
    text = metadata.library(original, thin.metadata, target.distribution, requirements)
    edit.entries[f"{edit.info}/METADATA"] = Entry(text)
    edit.add_fields(
        f"License-File: {name}" for name in edit.wheel.metadata.get("license_files", ())
    )
    writer.write(library, sbom.refreshed(edit.entries))
