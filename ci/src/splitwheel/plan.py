"""What to build: a project's variants on its platforms, and the names of their wheels."""

from collections.abc import Sequence
from dataclasses import dataclass

from splitwheel import nvidia
from splitwheel.config import Project, Variant
from splitwheel.errors import InputError
from splitwheel.platforms import PLATFORMS, Platform
from splitwheel.templates.backend.naming import distribution_name


@dataclass(frozen=True)
class Target:
    """One pair of wheels."""

    project: Project
    variant: str
    platform: Platform

    @property
    def settings(self) -> Variant:
        return self.project.settings.variants[self.variant]

    @property
    def library_name(self) -> str:
        return distribution_name(self.project.library.name, self.variant)

    @property
    def thin_name(self) -> str:
        return distribution_name(self.project.thin.name, self.variant)

    @property
    def toolkit(self) -> str | None:
        """The CUDA release to build with, such as "12.9". None for the cpu variant."""
        if self.variant == "cpu":
            return None
        return self.settings.toolkit or nvidia.default_toolkit(self.variant)

    def __str__(self) -> str:
        return f"{self.variant} for {self.platform.name}"


def matrix(project: Project) -> list[Target]:
    return [
        Target(project, name, platform)
        for platform in PLATFORMS.values()
        for name, variant in project.settings.variants.items()
        if platform.name in variant.platforms
    ]


def select(project: Project, variants: Sequence[str], platform: Platform) -> list[Target]:
    """The named variants on `platform`; with no names, all that it has."""
    known = project.settings.variants
    offered = {each.variant: each for each in matrix(project) if each.platform == platform}
    for name in variants:
        if name not in known:
            raise InputError(f"Unknown variant {name!r}.", f"Use one of: {', '.join(known)}.")
        if name not in offered:
            raise InputError(
                f"{name} is not built for {platform.name}.",
                f"Its platforms are {', '.join(known[name].platforms)}. Pass one as --platform, "
                f"or add this one to tool.splitwheel.variants.{name}.platforms.",
            )
    if not offered:
        raise InputError(
            f"No variant is built for {platform.name}.",
            "`splitwheel matrix` lists the project's platforms; pass one as --platform.",
        )
    return [offered[name] for name in dict.fromkeys(variants or offered)]
