"""Finds the pairs among some wheels, from their own metadata."""

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from splitwheel import platforms
from splitwheel.errors import InputError
from splitwheel.formats import wheel as wheel_format
from splitwheel.formats.wheel import Wheel
from splitwheel.platforms import Platform
from splitwheel.templates.backend.naming import split_name

_REBUILD = "Build the pair again, into a folder of its own."
_TAGS = {
    "linux-x86_64": r"(many)?linux\w*_x86_64",
    "linux-aarch64": r"(many)?linux\w*_aarch64",
    "win-amd64": r"win_amd64",
    "macos-arm64": r"macosx_\w+_(arm64|universal2)",
}


@dataclass(frozen=True)
class Manifest:
    """What verify needs of a library wheel's _manifest.py."""

    package: str
    variant: str
    thin: str
    libraries: tuple[str, ...]  # paths from site-packages
    nvidia: tuple[str, ...]  # file names


@dataclass(frozen=True, eq=False)
class Pair:
    platform: Platform
    library: Wheel
    manifest: Manifest
    thin: Wheel | None  # None when a library wheel is checked alone

    @property
    def wheels(self) -> tuple[Wheel, ...]:
        return (self.library, self.thin) if self.thin else (self.library,)

    @property
    def top(self) -> Wheel:
        """The wheel that a user asks for by name."""
        return self.wheels[-1]

    @property
    def title(self) -> str:
        return f"{self.top.name} for {self.platform.name}"

    @property
    def modules(self) -> list[str]:
        """The thin wheel's top-level packages and modules."""
        files = [each.installed for each in self.thin.members.values()] if self.thin else []
        pattern = r"(\w+(?:/\w+)*?)(?:/__init__)?(?:\.py|(?:\.[\w-]+)?\.(?:so|pyd))"
        found = {match[1] for file in files if (match := re.fullmatch(pattern, file))}
        # In a namespace package, the top is the first folder that has an __init__.
        tops = [name for name in found if not any(name.startswith(f"{up}/") for up in found)]
        return sorted(name.replace("/", ".") for name in tops)

    @property
    def smoke_tests(self) -> list[str]:
        return list(self.top.entry_points.get("splitwheel.smoke", {}).values())

    @property
    def pythons(self) -> SpecifierSet:
        limits = [each.metadata.get("requires_python", "") for each in self.wheels]
        for tag in self.top.tags:
            if match := re.fullmatch(r"cp3(\d+)", tag.interpreter):
                limits.append(f">=3.{match[1]}" if tag.abi == "abi3" else f"==3.{match[1]}.*")
        try:
            return SpecifierSet(",".join(limits))
        except InvalidSpecifier as error:
            raise InputError(f"{self.title} has an invalid Requires-Python.", _REBUILD) from error

    @property
    def nvidia_requirements(self) -> list[Requirement]:
        """Those that a plain install brings: no extra's."""
        markers = {
            "extra": "",
            "os_name": "nt" if self.platform.system == "win32" else "posix",
            "sys_platform": self.platform.system,
            "platform_system": self.platform.system.replace("win32", "windows").title(),
            "platform_machine": self.platform.machine,
        }
        return [
            requirement
            for wheel in self.wheels
            for requirement in wheel.requirements
            if is_nvidia(requirement.name)
            and (requirement.marker is None or requirement.marker.evaluate(markers))
        ]


def is_nvidia(distribution: str) -> bool:
    name = canonicalize_name(distribution)
    return name.startswith("nvidia-") or name == "cuda-toolkit"


def wheels_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        problem = "is not a folder" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {problem}.", "Name the folder that the wheels were built into.")
    files = sorted(folder.glob("*.whl"))
    if not files:
        raise InputError(
            f"{folder} holds no wheels.", "Build some with: splitwheel build --out DIR"
        )
    return files


def find(files: Sequence[Path], *, library_alone: bool = False) -> tuple[list[Pair], list[Wheel]]:
    """The pairs, and the wheels that have nothing to do with any.

    Half a pair is an error, unless it is a library wheel and `library_alone` is set.
    """
    wheels = [wheel_format.load(file) for file in dict.fromkeys(map(Path.absolute, files))]
    pairs = [
        _pair(wheel, manifest, wheels, library_alone)
        for wheel in wheels
        if (manifest := _manifest(wheel))
    ]
    others = [wheel for wheel in wheels if not any(wheel in pair.wheels for pair in pairs)]
    for wheel in others:
        if library := _library_required_by(wheel):
            raise InputError(
                f"{wheel.path.name} has no library wheel: there is no {library} for its platform.",
                _REBUILD,
            )
    if not pairs:
        raise InputError(
            f"No pair is among these wheels: {_names(wheels)}.",
            "A library wheel holds PACKAGE/_manifest.py. To check other wheels: splitwheel audit",
        )
    order = list(platforms.PLATFORMS.values())
    return sorted(pairs, key=lambda pair: (order.index(pair.platform), pair.top.name)), others


def _pair(library: Wheel, manifest: Manifest, wheels: list[Wheel], library_alone: bool) -> Pair:
    platform = _platform(library)
    if platform is None:
        raise InputError(
            f"{library.path.name} is not tagged for a platform that splitwheel knows.",
            f"It knows: {', '.join(platforms.PLATFORMS)}.",
        )
    _at_most_one(library.name, platform, wheels)
    thin = _at_most_one(manifest.thin, platform, wheels)
    if thin is None and not library_alone:
        raise InputError(
            f"{library.path.name} has no thin wheel: "
            f"there is no {manifest.thin} for {platform.name}.",
            _REBUILD,
        )
    if thin is not None:
        pins = [each for each in thin.requirements if canonicalize_name(each.name) == library.name]
        if not any(pin.specifier.contains(library.version, prereleases=True) for pin in pins):
            wanted = f"requires {pins[0]}" if pins else f"does not require {library.name}"
            raise InputError(
                f"{thin.path.name} and {library.path.name} are no pair: the first {wanted}.",
                _REBUILD,
            )
    return Pair(platform, library, manifest, thin)


def _at_most_one(name: str, platform: Platform, wheels: list[Wheel]) -> Wheel | None:
    found = [
        wheel
        for wheel in wheels
        if wheel.name == name
        and (_platform(wheel) == platform or any(tag.platform == "any" for tag in wheel.tags))
    ]
    if len(found) > 1:
        raise InputError(
            f"More than one wheel is {name} for {platform.name}: {_names(found)}.",
            "Keep only the one to verify.",
        )
    return found[0] if found else None


def _platform(wheel: Wheel) -> Platform | None:
    for name, pattern in _TAGS.items():
        if any(re.fullmatch(pattern, tag.platform) for tag in wheel.tags):
            return platforms.named(name)
    return None


def _library_required_by(wheel: Wheel) -> str | None:
    """A thin wheel is known by its name: it pins a wheel of the same variant."""
    variant = split_name(wheel.name)[1]
    for requirement in wheel.requirements if variant and not is_nvidia(wheel.name) else ():
        name = canonicalize_name(requirement.name)
        pinned = any(each.operator == "==" for each in requirement.specifier)
        if pinned and split_name(name)[1] == variant and not is_nvidia(name):
            return name
    return None


def _manifest(wheel: Wheel) -> Manifest | None:
    for name in wheel.members:
        match = re.fullmatch(r"(\w+)/_manifest\.py", name)
        if match and f"{match[1]}/_loader.py" in wheel.members:
            with wheel.open() as archive:
                source = archive.text(name)
            try:
                return _parse(match[1], source)
            except (SyntaxError, ValueError, LookupError, TypeError, RecursionError) as error:
                raise InputError(
                    f"{name} in {wheel.path.name} is not a manifest that this splitwheel reads "
                    f"({type(error).__name__}: {error}).",
                    "Verify with the splitwheel that built the wheel.",
                ) from error
    return None


def _parse(package: str, source: str) -> Manifest:
    """Without running it."""
    (literal,) = [
        node.value
        for node in ast.parse(source).body
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Dict)
    ]
    data = ast.literal_eval(literal)
    if data["schema"] != 1:
        raise ValueError(f"its schema is {data['schema']}")
    if not re.fullmatch(r"cpu|cu\d+", data["variant"]):
        raise ValueError(f"its variant is {data['variant']}")
    return Manifest(
        package=package,
        variant=data["variant"],
        thin=canonicalize_name(str(data["thin"]["distribution"])),
        libraries=tuple(f"{package}/{each['path']}" for each in data["libraries"]),
        nvidia=tuple(str(each["name"]) for each in data["nvidia"]),
    )


def _names(wheels: Iterable[Wheel]) -> str:
    return ", ".join(wheel.path.name for wheel in wheels)
