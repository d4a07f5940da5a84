"""Configures a copy of a CMake project as a build would. Only CMake's checks compile."""

import json
import os
import re
import tempfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import tomlkit
from scikit_build_core.file_api.query import stateless_query

from splitwheel import toolkit
from splitwheel.common import cache, git, installer, process, sources, tools
from splitwheel.common.errors import CommandError
from splitwheel.common.frontend import Frontend
from splitwheel.common.progress import Progress
from splitwheel.init import cuda
from splitwheel.init.codemodel import Codemodel
from splitwheel.init.python_project import SCIKIT_BUILD
from splitwheel.init.request import Request
from splitwheel.toolkit import interpreters
from splitwheel_backend.install import dependencies
from splitwheel_backend.model import platforms, pythons, variants
from splitwheel_backend.model.builds import LIBRARY_DEFINES
from splitwheel_backend.model.providers import WheelProvider
from splitwheel_backend.model.settings import Defines

NO_TOOLKIT = "CMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit"

# scikit-build-core has no hook that only configures. The project's own options go between ours.
_SCRIPT = """
import json, sys
from scikit_build_core.build import build_wheel
from scikit_build_core.cmake import CMaker

defaults, options, folder = json.loads(sys.argv[1])
configure = CMaker.configure

def configure_and_stop(self, *, defines=None, cmake_args=(), **more):
    defines = {**defaults, **(defines or {})}
    configure(self, defines=defines, cmake_args=[*cmake_args, *options], **more)
    sys.exit()

CMaker.configure = configure_and_stop
build_wheel(".", {"build-dir": folder.replace("{", "{{").replace("}", "}}")})
sys.exit("The project's settings turn CMake off.")
"""


@dataclass(frozen=True)
class Result:
    model: Codemodel  # after an error, it has only the cache
    error: CommandError | None
    looked_for_cuda: bool


class Configurer:
    def __init__(self, request: Request, source: Path, scratch: Path, progress: Progress) -> None:
        self.request, self.source = request, source
        self.scratch, self.progress = scratch, progress
        self.log = cache.root() / "logs" / f"init-{request.name}.log"
        self.log.unlink(missing_ok=True)
        self.repository: Path | None = None  # if the project reads outside its folder
        project = request.project
        self.requirements = set(
            project.build_requirements if project and project.runs_cmake else ()
        )
        self._asked: set[str] | None = None
        self.has_fortran = False
        trees = [source, *([project.root] if project else ())]
        is_inside = source.is_relative_to(request.out)
        self._copy(Path(os.path.commonpath([*trees, *[request.out] * is_inside])))

    def _copy(self, tree: Path) -> None:
        """Some projects write into their sources while they configure."""
        self._tree = tree
        self._copied = sources.copy_tree(tree, Path(tempfile.mkdtemp(dir=self.scratch)))

    def _copy_of(self, path: Path) -> Path:
        return self._copied / path.relative_to(self._tree)

    def widen(self) -> bool:
        """Copy the whole repository, for a project that reads files such as ../VERSION."""
        top = git.top_of(self.source)
        if not top or top == self._tree or not self._tree.is_relative_to(top):
            return False
        self.repository = top
        self._copy(top)
        return True

    def run(
        self, variant: str, defines: Defines, nvidia: Collection[str], needed: list[WheelProvider]
    ) -> Result:
        """Give the toolkit NVIDIA's libraries `nvidia`, and CMake the `needed` wheels."""
        project, here = self.request.project, platforms.native()
        release = variants.named(variant).toolkit
        toolchain = toolkit.toolchain(
            here, release, sorted(nvidia), self.progress, fortran=self.has_fortran
        )
        python = project.python if project else pythons.running()
        interpreter = interpreters.executable(python, self.progress)
        if self._asked is None:
            with suppress(CommandError):  # the configure fails alike, and may widen the copy
                self._asked = self._ask_backend(interpreter)
        listed = sorted({*self.requirements, *(self._asked or ()), "scikit-build-core"})
        venv = installer.cached_venv("build requirements", listed, self.progress, interpreter)
        env = tools.environment(*toolchain.path, installer.scripts_of(venv)) | toolchain.variables
        env |= git.boundary(self.scratch)
        env |= dependencies.environment(needed, env)
        defaults: Defines = {
            **LIBRARY_DEFINES,
            **dependencies.cmake_defines(needed),
            **interpreters.cmake_defines(python, here, self.progress),
            "FETCHCONTENT_BASE_DIR": (self.scratch / "downloads").as_posix(),
            "SPLITWHEEL_VARIANT": variant,
        }
        if release:
            defaults[cuda.ARCHITECTURES] = ";".join(cuda.architectures(variant))
        else:
            env["CUDACXX"], defaults[NO_TOOLKIT] = "no-nvcc-for-the-cpu-variant", True

        build = Path(tempfile.mkdtemp(dir=self.scratch))
        stateless_query(build)
        options = [f"-D{assignment(name, value)}" for name, value in defines.items()]
        arguments = json.dumps([defaults, options, str(build)])
        command = [str(installer.python_of(venv)), "-Xutf8", "-I", "-c", _SCRIPT, arguments]
        components = project.scikit_build.get("install", {}).get("components") if project else None
        model = Codemodel(self._copy_of(self.source), build, components or ())
        try:
            what = f"Configuring for {variant}"
            said = process.run(command, what=what, cwd=self._package(), env=env, log=self.log)
        except CommandError as error:
            return Result(model, error, looked_for_cuda=False)
        # check_language leaves a variable. CMake lists ours as unused unless find_package ran.
        is_unused = re.search(rf"^ +{NO_TOOLKIT}\r?$", said.stdout, re.MULTILINE)
        return Result(model, None, "CMAKE_CUDA_COMPILER" in model.cache or not is_unused)

    def _own_package(self) -> Path | None:
        """Return the copy of the Python project, if scikit-build-core builds these sources."""
        project = self.request.project
        if project and project.backend == SCIKIT_BUILD and project.cmake_folder == self.source:
            return self._copy_of(project.root)
        return None

    def _ask_backend(self, interpreter: Path) -> set[str]:
        """Find what the project's settings need, such as setuptools-scm for its version."""
        if not (folder := self._own_package()):
            return set()
        boundary = git.boundary(self.scratch)
        return Frontend(folder, self.progress, interpreter, {}, boundary, log=self.log).asked_for()

    def _package(self) -> Path:
        """Return a folder from which scikit-build-core builds the CMake project."""
        if folder := self._own_package():
            return folder
        project = self.request.project
        found = project.scikit_build.get("cmake", {}) if project else {}
        cmake = {key: found[key] for key in ("define", "args") if key in found}
        cmake["source-dir"] = self._copy_of(self.source).as_posix()
        metadata = {"name": self.request.name, "version": self.request.version or "0.0.0"}
        pyproject = {"project": metadata, "tool": {"scikit-build": {"cmake": cmake}}}
        (folder := self.scratch / "package").mkdir(exist_ok=True)
        (folder / "pyproject.toml").write_text(tomlkit.dumps(pyproject), encoding="utf-8")
        return folder


def assignment(name: str, value: object) -> str:
    """Write an option as CMake takes it after -D."""
    return f"{name}={('OFF', 'ON')[value] if isinstance(value, bool) else value}"
