"""The units of work. Each makes one wheel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement

from splitwheel_backend.model import cibuildwheel, names, needs, pythons
from splitwheel_backend.model.errors import InputError
from splitwheel_backend.model.platforms import PLATFORMS, Platform
from splitwheel_backend.model.projects import Package, Project
from splitwheel_backend.model.pythons import Python
from splitwheel_backend.model.settings import Defines
from splitwheel_backend.model.variants import Variant

# What a library must be built with to work from a wheel. `cmake-defines` overrides these.
LIBRARY_DEFINES: Defines = {
    "BUILD_SHARED_LIBS": "ON",
    "BUILD_TESTING": "OFF",
    "CMAKE_CUDA_RUNTIME_LIBRARY": "Shared",
    "CMAKE_INSTALL_LIBDIR": "lib",
    "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
}


@dataclass(frozen=True)
class LibraryBuild:
    project: Project
    variant: Variant
    platform: Platform
    asked_pythons: tuple[Python, ...] = ()  # in place of the project's
    torch: str | None = None  # the release of PyTorch that it is built against

    def __str__(self) -> str:
        return f"{self.variant} for {self.platform.name}"

    @property
    def by_torch(self) -> list["LibraryBuild"]:
        """One build for each of the variant's releases of PyTorch, or else itself."""
        releases = self.project.settings.torch_of(self.variant.name)
        return [replace(self, torch=release) for release in releases] or [self]

    @property
    def library(self) -> "LibraryBuild":
        return self

    @property
    def package(self) -> Package:
        return self.project.library

    @property
    def distribution(self) -> str:
        return names.distribution_name(self.package.name, self.variant.name)

    @property
    def module(self) -> str:
        """The package that the library wheel owns."""
        return names.module_name(
            self.distribution if self.project.has_chooser else self.package.name
        )

    @property
    def thin_distribution(self) -> str:
        if self.project.has_one_name:
            return self.project.thin.name
        return names.distribution_name(self.project.thin.name, self.variant.name)

    @property
    def budget(self) -> int:
        return self.project.settings.budgets.library

    @property
    def cmake_defines(self) -> Defines:
        """The project's own: those for every variant, then those for this one."""
        settings = self.project.settings
        return settings.cmake_defines | settings.variants[self.variant.name].cmake_defines

    @property
    def load_at_import(self) -> list[str]:
        """The libraries that the project names. Empty if it leaves the choice to the build."""
        settings = self.project.settings
        return settings.load_at_import + settings.variants[self.variant.name].load_at_import

    @property
    def needs(self) -> list[Requirement]:
        """The library wheels that it stands on, on its platform."""
        return needs.that_apply(self.project.needs_of(self.variant.name), self.platform.os_arch)

    @property
    def dependencies(self) -> list[str]:
        """Those in [tool.splitwheel]. `requirements.of` has them all."""
        return self.project.settings.variants[self.variant.name].dependencies

    @property
    def pythons(self) -> tuple[Python, ...]:
        """Those that are asked for, or else the project's that [tool.cibuildwheel] selects."""
        listed = self.project.pythons(self.asked_pythons)
        table = {} if self.asked_pythons else self.project.sources[-1].tool("cibuildwheel")
        selected = [p for p in listed if cibuildwheel.Options(table, self.platform, p).is_selected]
        return tuple(selected) or listed  # it may select one old Python, whose wheel serves all

    @property
    def serves(self) -> list[Python]:
        return list(self.pythons)

    @property
    def python(self) -> Python:
        """The interpreter that builds it. The wheel serves them all."""
        here = pythons.running()
        is_bound = self.project.settings.extension_modules  # CMake then builds those too
        return self.pythons[0] if is_bound and here not in self.pythons else here

    @property
    def thin_builds(self) -> list["ThinBuild"]:
        """One for each ABI. Where the running interpreter gives that ABI, no other is fetched."""
        if not self.project.has_thin:
            return []
        by_abi: dict[str, ThinBuild] = {}
        for python in self.pythons:
            by_abi.setdefault((thin := ThinBuild(self, python)).abi, thin)
        if (here := ThinBuild(self, pythons.running())).abi in by_abi:
            by_abi[here.abi] = here
        return list(by_abi.values())

    @property
    def all_builds(self) -> list["Build"]:
        """Those of the packages that the checkout has."""
        every: list[Build] = [self, *self.thin_builds]
        return [each for each in every if each.package in self.project.sources]


@dataclass(frozen=True)
class ThinBuild:
    library: LibraryBuild
    python: Python  # the interpreter that builds it

    @property
    def package(self) -> Package:
        return self.library.project.thin

    @property
    def distribution(self) -> str:
        return self.library.thin_distribution

    @property
    def budget(self) -> int:
        return self.library.project.settings.budgets.thin

    @property
    def abi(self) -> str:
        """The ABI tag of its wheel. A backend of its own may turn out to serve more Pythons."""
        if self.package.is_ordinary:
            return self.python.abi
        if not self.package.runs_cmake:
            return pythons.NO_ABI
        wheel = self.package.tool("scikit-build").get("wheel", {})
        return self.python.abi_under(wheel.get("py-api", ""))

    @property
    def serves(self) -> list[Python]:
        return [p for p in self.library.pythons if ThinBuild(self.library, p).abi == self.abi]


Build = LibraryBuild | ThinBuild


def matrix(project: Project) -> list[LibraryBuild]:
    return [
        LibraryBuild(project, variant, platform)
        for platform in PLATFORMS.values()
        for name, variant in project.variants_on(platform.name).items()
        if platform.name in project.settings.variants[name].platforms
    ]


def select(
    project: Project,
    variants: Sequence[str],
    platform: Platform,
    asked_pythons: tuple[Python, ...] = (),
) -> list[LibraryBuild]:
    """The named variants on `platform`; with no names, all that it has."""
    known = project.settings.variants
    offered = {build.variant.name: build for build in matrix(project) if build.platform == platform}
    for name in variants:
        if name not in known:
            raise InputError(f"Unknown variant {name!r}.", f"Use one of: {', '.join(known)}.")
        if name not in offered:
            raise InputError(
                f"{name} is not built for {platform.name}.",
                f"Its platforms are {', '.join(known[name].platforms)}. Build it for one of "
                f"those, or add this one to tool.splitwheel.variants.{name}.platforms.",
            )
    if not offered:
        raise InputError(
            f"No variant is built for {platform.name}.",
            "`splitwheel matrix` lists the project's platforms. Build it for one of those.",
        )
    chosen = dict.fromkeys(variants or offered)
    return [replace(offered[name], asked_pythons=asked_pythons) for name in chosen]
