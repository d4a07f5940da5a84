"""The Python project that a maintainer has already."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.metadata import RawMetadata, parse_email
from packaging.specifiers import SpecifierSet

from splitwheel.common import cache, git, sources
from splitwheel.common.frontend import Frontend
from splitwheel.common.progress import Progress
from splitwheel.toolkit import pytorch
from splitwheel_backend.model import files, pythons, shapes, variants
from splitwheel_backend.model.projects import Package
from splitwheel_backend.model.pythons import Python

SCIKIT_BUILD = "scikit_build_core.build"

_DESCRIBED_BY = ("pyproject.toml", "setup.py", "setup.cfg")
_COMPILERS = ("mesonpy", "maturin")
_MODULES = re.compile(rb"\b(ext_modules|cffi_modules|rust_extensions)\b")
_DEFINE = re.compile(r"-D ?([\w.+-]+)(?::\w+)?=(.*)", re.DOTALL)


@dataclass(frozen=True)
class PythonProject:
    root: Path
    pyproject: dict[str, Any]  # empty if it has only a setup.py

    @property
    def metadata(self) -> dict[str, Any]:
        return dict(self.pyproject.get("project", {}))

    def tool(self, name: str) -> dict[str, Any]:
        return dict(self.pyproject.get("tool", {}).get(name, {}))

    @property
    def backend(self) -> str:
        return str(self.pyproject.get("build-system", {}).get("build-backend", "setuptools"))

    @property
    def build_requirements(self) -> list[str]:
        return list(self.pyproject.get("build-system", {}).get("requires", ()))

    @property
    def requires_python(self) -> SpecifierSet:
        return Package("thin", "", self.root, self.pyproject).requires_python

    @property
    def python(self) -> Python:
        """One that it can be built with: the running one, if requires-python admits that."""
        known = (pythons.running(), *pythons.SUPPORTED)
        return next((python for python in known if python.meets(self.requires_python)), known[0])

    @property
    def scikit_build(self) -> dict[str, Any]:
        """Its settings for scikit-build-core, as a backend or as hatchling's plug-in."""
        wheel = self.tool("hatch").get("build", {}).get("targets", {}).get("wheel", {})
        return self.tool("scikit-build") or dict(wheel.get("hooks", {}).get("scikit-build", {}))

    @property
    def runs_cmake(self) -> bool:
        """Whether its backend seems to. If not, a CMake project beside it is built separately."""
        scripts = [self.root / name for name in ("setup.py", "hatch_build.py")]
        top = self.backend.partition(":")[0].partition(".")[0]
        for folder in self.pyproject.get("build-system", {}).get("backend-path", ()):
            scripts += [self.root / folder / f"{top}.py", *(self.root / folder / top).glob("*.py")]
        texts = [file.read_bytes().decode(errors="replace") for file in scripts if file.is_file()]
        return bool(re.search(r"(?i)cmake|scikit.build", str([*texts, *self.build_requirements])))

    @property
    def compiles_otherwise(self) -> bool:
        """Whether its backend compiles without CMake, so that a CMakeLists.txt is for others."""
        script = self.root / "setup.py"
        has_modules = script.is_file() and _MODULES.search(script.read_bytes())
        is_compiler = self.backend in _COMPILERS or "ext-modules" in self.tool("setuptools")
        return bool(has_modules or is_compiler) and not self.runs_cmake

    @property
    def extends_torch(self) -> bool:
        scripts = (self.root / "setup.py", self.cmake_folder / "CMakeLists.txt")[
            : 1 + self.runs_cmake
        ]
        sign = re.compile(rb"torch\.utils\b.*cpp_extension|find_package\(\s*Torch\b")
        return any(sign.search(file.read_bytes()) for file in scripts if file.is_file())

    @property
    def cmake_folder(self) -> Path:
        named: str = self.scikit_build.get("cmake", {}).get("source-dir", ".")
        return (self.root / named).resolve()

    @property
    def cmake_defines(self) -> dict[str, object]:
        cmake = self.scikit_build.get("cmake", {})
        in_arguments = filter(None, map(_DEFINE.fullmatch, cmake.get("args", ())))
        return dict(cmake.get("define", {})) | {match[1]: match[2] for match in in_arguments}

    def ask_backend(self, progress: Progress, torch: Sequence[str] = ()) -> RawMetadata:
        """Get the metadata that it computes. It is empty if only a whole build would tell."""
        log = cache.root() / "logs" / "init-metadata.log"
        log.unlink(missing_ok=True)
        with (
            tempfile.TemporaryDirectory(prefix="splitwheel-init-") as name,
            progress.step(f"Asking {self.backend} about {self.root.name}"),
        ):
            copy = sources.copy_tree(self.root, (scratch := Path(name).resolve()) / "source")
            frontend = Frontend(copy, progress, environment=git.boundary(scratch), log=log)
            if torch:
                frontend = pytorch.offer(
                    frontend, torch[0], variants.named("cpu"), pythons.running()
                )
            folder = frontend.metadata(scratch / "metadata")
            return parse_email((folder / "METADATA").read_bytes())[0] if folder else {}


def at(folder: Path) -> PythonProject | None:
    if not any((folder / name).is_file() for name in _DESCRIBED_BY):
        return None
    file = folder / "pyproject.toml"
    shapes.check_pyproject(file, pyproject := files.toml(file) if file.is_file() else {})
    return PythonProject(folder, pyproject)


def around(folder: Path) -> PythonProject | None:
    """Find the nearest one that has a [project] table, within the folder's repository."""
    for parent in (folder, *folder.parents[:3]):
        if (found := at(parent)) and found.metadata:
            return found
        if (parent / ".git").exists():
            break
    return None
