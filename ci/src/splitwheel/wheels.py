"""What wheels say of one another: their requirements, their manifests, and which make a pair."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from splitwheel.errors import InputError
from splitwheel.formats.wheel import Wheel
from splitwheel_backend.model import manifest, names, platforms, providers, pythons
from splitwheel_backend.model.platforms import OsArch


@dataclass(frozen=True)
class Declared:
    requirement: Requirement
    extra: str | None  # the wheel's extra that it takes, if any

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name)

    @property
    def is_exact(self) -> bool:
        return any(
            clause.operator in ("==", "===") and "*" not in clause.version
            for clause in self.requirement.specifier
        )


def requirements(wheel: Wheel, platform: OsArch | None = None) -> Iterator[Declared]:
    """The requirements whose markers can hold on `platform`, or else where the wheel installs."""
    anywhere = [entry.os_arch for entry in platforms.PLATFORMS.values()]
    where = [platform] if platform else platforms.of_tags(wheel.tags) or anywhere
    interpreters = [*filter(None, map(pythons.only_one_for, wheel.tags))] or pythons.PLAUSIBLE
    environments = [os_arch.markers(python) for os_arch in where for python in interpreters]
    for requirement in wheel.requirements:
        marker = str(requirement.marker)
        relevant = environments if "python" in marker else environments[:: len(interpreters)]
        for extra in ("", *re.findall(r'extra == "([^"]+)"', marker)[:16]):
            if any(_holds(requirement, markers | {"extra": extra}) for markers in relevant):
                yield Declared(requirement, canonicalize_name(extra) or None)
                if not extra:
                    break


def _holds(requirement: Requirement, environment: dict[str, str]) -> bool:
    try:
        return not requirement.marker or requirement.marker.evaluate(environment)
    except (ValueError, KeyError):  # a comparison that has no meaning
        return True


def is_library_of(distribution: str, thin: Wheel) -> bool:
    """Whether a distribution is the library wheel of `thin`.

    It is if it is named as such, or if `thin` pins it at its own version and variant.
    """
    (base, variant), (thin_base, thin_variant) = map(names.split_name, (distribution, thin.name))
    if base == names.library_name(thin_base):
        return True
    if variant is None or variant != thin_variant or providers.is_nvidia(distribution):
        return False
    return any(
        canonicalize_name(pin.name) == distribution and str(pin.specifier) == f"=={thin.version}"
        for pin in thin.requirements
    )


def manifest_of(wheel: Wheel) -> manifest.Manifest | None:
    """None unless it is a library wheel that splitwheel's backend built."""
    for name in wheel.members:
        package, _, file = name.partition("/")
        if file == manifest.FILE and f"{package}/_loader.py" in wheel.members:
            with wheel.open() as archive:
                source = archive.read(name)
            try:
                return manifest.parse(source)
            except ValueError as error:
                raise InputError(
                    f"{name} in {wheel.path.name} is not a manifest that this splitwheel reads "
                    f"({error}).",
                    "Use the splitwheel that built the wheel.",
                ) from error
    return None
