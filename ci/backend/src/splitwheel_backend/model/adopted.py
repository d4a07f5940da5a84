"""What an adopted project's own pyproject.toml says, and the library package that follows from it.

The checkout has no library package. Its pyproject.toml is derived here: the
CMake settings from the project's own file, and the metadata from what its own backend reported.
"""

import copy
import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.metadata import RawMetadata, parse_email
from packaging.specifiers import SpecifierSet

from splitwheel_backend.model import files, pythons

Table = dict[str, Any]

# Folders beside the project's pyproject.toml, in a staged copy and in a source archive.
LIBRARY_FOLDER = "splitwheel-library"
THIN_FOLDER = "splitwheel-thin"
# In LIBRARY_FOLDER: the thin wheel's core metadata, and its licence files.
METADATA = "METADATA"
LICENCES = "licenses"
# In THIN_FOLDER: the thin wheel, less its extension modules.
PYTHON_SIDE = "python-side.zip"
# Where CMake installs modules whose places only the project's own backend knows.
LOOSE_MODULES = "splitwheel-modules"

SCIKIT_BUILD = "scikit_build_core.build"

_SETUPTOOLS = "setuptools.build_meta:__legacy__"
# The tables of [tool.scikit-build] that decide how CMake runs. The rest shape the thin wheel.
_FOR_CMAKE = (
    *("cmake", "ninja", "build", "install", "env", "search", "backport", "logging"),
    *("experimental", "strict-config", "messages", "fail"),
)
_DEFINE = re.compile(r"-D ?([\w.+-]+)(?::\w+)?=(.*)", re.DOTALL)


@dataclass(frozen=True)
class OwnBackend:
    """The backend that `pip install .` uses."""

    module: str
    path: tuple[str, ...]
    requires: tuple[str, ...]

    @property
    def config_settings(self) -> dict[str, str]:
        """What makes it build the Python side alone."""
        if self.module != SCIKIT_BUILD:
            return {}
        return {"wheel.cmake": "false", "wheel.platlib": "false", "wheel.py-api": "py3"}


def own_backend(root: Path, pyproject: Table, module: str) -> OwnBackend:
    """`module` is the package that the project's name suggests."""
    system, tools = pyproject.get("build-system", {}), pyproject.get("tool", {})
    has_setup = "setuptools" in tools or any(root.glob("setup.[pc][yf]*"))
    # With no backend named, setuptools would refuse the folders of C sources beside a package.
    is_flat = (root / module / "__init__.py").is_file()
    if not system and not has_setup and (is_flat or "scikit-build" in tools):
        return OwnBackend(SCIKIT_BUILD, (), ("scikit-build-core>=1",))
    return OwnBackend(
        system.get("build-backend", _SETUPTOOLS),
        tuple(system.get("backend-path", ())),
        tuple(system.get("requires", ["setuptools>=61"])),
    )


def scikit_build(pyproject: Table) -> Table:
    """The project's settings for scikit-build-core, as a backend or as hatchling's plug-in."""
    tools = pyproject.get("tool", {})
    hooks = tools.get("hatch", {}).get("build", {}).get("targets", {}).get("wheel", {})
    return dict(tools.get("scikit-build") or hooks.get("hooks", {}).get("scikit-build", {}))


def build_requirements(pyproject: Table) -> list[str]:
    """The project's own, but for scikit-build-core: the library is built with the backend's."""
    listed = pyproject.get("build-system", {}).get("requires", ())
    return [text for text in listed if not re.match(r"(?i)scikit[-_.]build[-_.]core\b", text)]


def cmake_settings(pyproject: Table, root: str) -> Table:
    """[tool.scikit-build] for a package elsewhere, from which the path `root` leads here."""
    own = scikit_build(pyproject)
    table = _for_cmake(own, root)
    table.setdefault("cmake", {}).setdefault("source-dir", root)
    overrides = [
        kept | {"if": override["if"], "inherit": _for_cmake(override.get("inherit", {}), None)}
        for override in own.get("overrides", ())
        if (kept := _for_cmake(override, root))
    ]
    return table | ({"overrides": overrides} if overrides else {})


def _for_cmake(settings: Table, root: str | None) -> Table:
    table = {key: copy.deepcopy(settings[key]) for key in _FOR_CMAKE if key in settings}
    if root is None:
        return table
    # Files for the wheel or for the sources are written when the thin wheel is built.
    if generated := [
        dict(item) for item in settings.get("generate", ()) if item.get("location") == "build"
    ]:
        table["generate"] = generated
    for holder in (table.get("cmake", {}), *generated):
        for key in holder.keys() & {"source-dir", "toolchain-file", "template-path"}:
            holder[key] = posixpath.normpath(posixpath.join(root, holder[key]))
    return table


def own_defines(settings: Table) -> dict[str, object]:
    """The -D options in a [tool.scikit-build] table, without its overrides."""
    cmake = settings.get("cmake", {})
    in_arguments = filter(None, map(_DEFINE.fullmatch, cmake.get("args", ())))
    return dict(cmake.get("define", {})) | {match[1]: match[2] for match in in_arguments}


def set_defines(settings: Table, defines: Table, decisive: Collection[str]) -> None:
    """Add `defines` to a [tool.scikit-build] table. Its own win, except over the `decisive`."""
    settings.setdefault("cmake", {}).setdefault("define", {})
    for table in (settings, *settings.get("overrides", ())):
        cmake = table.get("cmake", {})
        if "define" in cmake:  # an override replaces the whole table
            own = {name: value for name, value in cmake["define"].items() if name not in decisive}
            cmake["define"] = defines | own
        if "args" in cmake:
            cmake["args"] = [
                argument
                for argument in cmake["args"]
                if not ((match := _DEFINE.fullmatch(argument)) and match[1] in decisive)
            ]


def identity_defines(name: str) -> dict[str, str]:
    """Install rules name the Python package by this, so it stays the project's own name."""
    return {"SKBUILD_PROJECT_NAME": re.sub(r"[-.]", "_", name)}


def reported(root: Path) -> RawMetadata:
    """What the project's own backend said. Nothing in a checkout, where it has not been asked."""
    file = root / LIBRARY_FOLDER / METADATA
    return parse_email(files.read(file))[0] if file.is_file() else {}


def library_pyproject(root: Path, pyproject: Table, name: str, source_dir: str | None) -> Table:
    """Without [build-system], which whoever writes the package's folder adds."""
    thin = reported(root)
    # The loader and the doctor have a floor of their own.
    supported = SpecifierSet(thin.get("requires_python", "")) & f">={pythons.OLDEST.version}"
    metadata: Table = {
        "name": name,
        "description": f"The compiled library of {thin.get('name')}",
        "readme": {
            "text": f"The compiled library of `{thin.get('name')}`, which installs it.\n",
            "content-type": "text/markdown",
        },
        "requires-python": str(supported),
        "classifiers": [
            text for text in thin.get("classifiers", ()) if text.startswith(("License", "Private"))
        ],
        "urls": dict(thin.get("project_urls", {})),
    }
    if "license_expression" in thin:
        metadata["license"] = thin["license_expression"]
    elif "license" in thin:
        metadata["license"] = {"text": thin["license"]}
    settings = cmake_settings(pyproject, "..")
    if source_dir:
        settings["cmake"]["source-dir"] = posixpath.join("..", source_dir)
    folder = root / LIBRARY_FOLDER
    licences = [file for file in sorted((folder / LICENCES).rglob("*")) if file.is_file()]
    paths = [file.relative_to(folder).as_posix() for file in licences]
    settings["wheel"] = {
        "license-files": [],
        "force-include": {path: f"${{SKBUILD_METADATA_DIR}}/{path}" for path in paths},
    }
    return {"project": metadata, "tool": {"scikit-build": settings}}


def modules_pyproject(pyproject: Table, library: Table) -> Table:
    """The CMake settings of the `library` package, and the project's own for a wheel's layout."""
    own, settings = scikit_build(pyproject), copy.deepcopy(library["tool"]["scikit-build"])

    def layout(table: Table, *keys: str) -> Table:
        return {key: value for key, value in table.get("wheel", {}).items() if key in keys}

    placing = ("install-dir", "exclude")
    settings["wheel"] = {"packages": [], "license-files": [], **layout(own, "py-api", *placing)}
    for override in (item for item in own.get("overrides", ()) if layout(item, *placing)):
        inherit = {"wheel": layout(override.get("inherit", {}), *placing)}
        kept = {"if": override["if"], "inherit": inherit, "wheel": layout(override, *placing)}
        settings.setdefault("overrides", []).append(kept)
    return {"project": {}, "tool": {"scikit-build": settings}}
