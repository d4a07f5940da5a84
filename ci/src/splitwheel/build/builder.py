"""Builds one wheel: calls the package's backend with the variant's toolchain, and repairs."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from splitwheel.build import compiler_cache, derived, environment, ordinary
from splitwheel.build.cmake import CMakeOptions
from splitwheel.build.debug import Debugging
from splitwheel.build.editing import WheelEdit
from splitwheel.build.finishing import Finisher
from splitwheel.build.workfolder import WorkFolder
from splitwheel.common import git, tools
from splitwheel.common.frontend import Frontend
from splitwheel.common.progress import Progress
from splitwheel.toolkit import interpreters, pytorch
from splitwheel.toolkit.model import Toolchain
from splitwheel_backend.install import cmake_options, dependencies
from splitwheel_backend.model import job, names
from splitwheel_backend.model.builds import Build, ThinBuild
from splitwheel_backend.model.providers import WheelProvider
from splitwheel_backend.model.pythons import STABLE_ABI
from splitwheel_backend.wheel import reader, writer

_NINJA_STATUS = re.compile(r"\[(\d+)/(\d+)\] ")
_WARNING = "warning: "  # as the backend's install step starts a line that the user should see


@dataclass(frozen=True)
class Builder:
    build: Build  # of a staged project
    stage: Path
    work: WorkFolder
    toolchain: Toolchain
    progress: Progress
    library: Path | None = None  # the finished library wheel, for a thin package that pins it
    private_cache: str | None = None  # a compiler cache for this run alone
    debugging: Debugging = Debugging()  # noqa: RUF009
    log: Path | None = None
    interpreter: Path | None = None  # by default, splitwheel finds or fetches one
    run: str = ""  # the same for each Python of one variant, in one command

    @cached_property
    def _needed(self) -> list[WheelProvider]:
        return self.work.needs.providers(self.build.library.needs, self.build.library.platform)

    def wheel(self, out: Path) -> Path:
        cmake = self._cmake_options()
        frontend = self._frontend(cmake)
        given = _libraries_in(self.stage)
        raw = self.work.downloads.around(lambda: frontend.wheel(self.work.fresh("raw")))
        scratch = self.work.fresh("repair")
        edit, reach = WheelEdit(raw, scratch / "raw"), {}
        if self.build.package.is_ordinary:
            ordinary.check(edit, self.build, reached_cmake=cmake.were_read)
            reach = ordinary.complete(edit, self.build, self.work, self.progress)
        elif isinstance(self.build, ThinBuild):
            derived.load_first(edit, self.build.library.project)
        finisher = Finisher(
            self.build,
            self.toolchain,
            self.debugging,
            scratch,
            self.library,
            self._needed,
            sorted(_libraries_in(self.work.build, self.work.downloads.folder, self.stage) - given),
            self.log,
            self.progress,
        )
        return finisher.finish(edit, out, reach)

    def _cmake_options(self) -> CMakeOptions:
        build, target = self.build, self.build.library
        options = CMakeOptions(self.work.fresh("bin"), self.stage)
        options.overrides["FETCHCONTENT_BASE_DIR"] = self.work.downloads.folder.as_posix()
        options.overrides |= self.debugging.cmake_defines(self.toolchain)
        is_thin = isinstance(build, ThinBuild) and build.package.runs_cmake
        if is_thin or target.project.settings.extension_modules:
            api = target.project.thin.tool("scikit-build").get("wheel", {}).get("py-api", "")
            is_abi3 = build.python.abi_under(api) == STABLE_ABI
            options.overrides |= interpreters.cmake_defines(
                build.python, target.platform, self.progress, is_abi3=is_abi3
            )
        if build.package.is_ordinary:  # our own backend adds these itself, under plain pip too
            options.defaults |= cmake_options.defaults(build, self._needed)
            options.defaults |= dependencies.cmake_defines(self._needed)
            options.overrides |= cmake_options.of_variant(target)
            options.include = cmake_options.SCRIPT
        return options

    def _frontend(self, cmake: CMakeOptions) -> Frontend:
        build, target = self.build, self.build.library
        variables = environment.of_project(build, self._variables(), self.toolchain)
        flags = [*filter(None, [environment.without_cache_path(target)]), *self.debugging.flags]
        cmake.flags = " ".join(flags)
        for_nvcc = [f"-Xcompiler={flag}" for flag in flags]
        if build.package.is_ordinary:
            for_nvcc += target.variant.compression_flags
        variables["CUDAFLAGS"] = " ".join([variables.get("CUDAFLAGS", ""), *for_nvcc]).strip()
        variables |= environment.with_seed(variables, self.toolchain)
        if os.name != "nt":
            # Other backends strip nothing, so they get -g only where it is to stay in the wheel.
            kept = [flag for flag in flags if self.debugging.in_wheel or flag != "-g"]
            for name in ("CC", "CXX"):
                launcher = compiler_cache.launcher(self.toolchain.ccache, variables[name], kept)
                cmake.compilers[name], variables[name] = (launcher, variables[name]), launcher
            # conda's Python would link with its own folder of libraries, and search it at run time.
            if target.platform.system == "linux":
                variables.setdefault("LDSHARED", f"{variables['CC']} -shared")
                variables.setdefault("LDCXXSHARED", f"{variables['CXX']} -shared")
                rust = f"CARGO_TARGET_{target.platform.machine.upper()}_UNKNOWN_LINUX_GNU_LINKER"
                variables.setdefault(rust, variables["CC"])
        settings = environment.config_settings(build, self.stage)
        if build.package.pyproject.get("build-system", {}).get("build-backend") == "mesonpy":
            settings["build-dir"] = str(self.work.build)
        frontend = Frontend(
            build.package.folder,
            self.progress,
            self.interpreter or self._interpreter(),
            settings,
            variables | cmake.write(variables),
            [cmake.folder, *self.toolchain.path],
            log=self.log,
            on_line=self._follow,
            what=f"Building {build.distribution}",
        )
        if target.torch:
            return pytorch.offer(frontend, target.torch, target.variant, build.python)
        return frontend

    def _variables(self) -> dict[str, str]:
        target, work, toolchain = self.build.library, self.work, self.toolchain
        release = toolchain.cuda.release if toolchain.cuda else None
        architectures = list(target.variant.architectures)
        name, platform = target.variant.name, target.platform.name
        todo = job.Job(name, platform, release, architectures, sites=work.needs.sites)
        job.write(todo, target.project.root)
        # One build folder for every Python, so that the compiler cache hits and the bytes agree.
        (work.folder / "setup.cfg").write_text("[build]\nbuild_temp = build/temp\n")
        found = tools.environment() | toolchain.variables
        found |= {
            **git.boundary(self.stage.parent),
            "CCACHE_STATSLOG": str(work.stats),
            "DIST_EXTRA_CONFIG": str(work.folder / "setup.cfg"),
            "NINJA_STATUS": "[%f/%t] ",
            "SKBUILD_BUILD_DIR": str(work.build).replace("{", "{{").replace("}", "}}"),
            "SOURCE_DATE_EPOCH": str(writer.epoch()),
            "SPLITWHEEL_VARIANT": name,
            "TMPDIR": str(work.fresh("tmp")),
        }
        if not target.platform.is_native:
            found["_PYTHON_HOST_PLATFORM"] = platform
        if toolchain.ccache:
            found |= compiler_cache.environment(toolchain.ccache, self.private_cache, self.run)
        if target.platform.system == "linux":
            found |= compiler_cache.for_links(work.links)
        if self.build.package.is_ordinary:
            found |= dependencies.environment(self._needed, found)
        if self.library:  # built against this very file, unpacked so that no index has a say
            reader.load(self.library).unpack(site := work.fresh("library"))
            prefixes = [str(site / target.module), found.get("CMAKE_PREFIX_PATH")]
            found["CMAKE_PREFIX_PATH"] = os.pathsep.join(filter(None, prefixes))
        return found

    def _interpreter(self) -> Path:
        """Only CMake can be told to take the headers of another Python than the one that runs."""
        python, platform = self.build.python, self.build.library.platform
        is_native = self.build.package.is_ordinary and platform.is_native and os.name != "nt"
        if is_native and interpreters.cmake_defines(python, platform, self.progress):
            return interpreters.prefix(python, platform, self.progress) / "bin/python"
        return interpreters.executable(python, self.progress)

    def _follow(self, line: str) -> None:
        if match := _NINJA_STATUS.match(line):
            self.progress.advance(int(match[1]), int(match[2]))
        elif line.startswith(_WARNING) and not self.build.package.is_ordinary:
            self.progress.warn(line.removeprefix(_WARNING).rstrip())


def _libraries_in(*tops: Path) -> set[Path]:
    return {
        Path(folder, name)
        for top in tops
        for folder, _, files in os.walk(top)
        for name in filter(names.SHARED_LIBRARY.search, files)
    }
