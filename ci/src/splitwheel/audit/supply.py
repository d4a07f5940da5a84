"""What installing a wheel brings along, as far as its requirements and the wheels at hand show."""

import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from splitwheel.audit.policy import Platform, library_key
from splitwheel.audit.scan import Scanned
from splitwheel.templates.backend import facts
from splitwheel.templates.backend.naming import split_name

# These install no library that another package could link, and nor do their requirements. Any
# other name may do so, which turns a missing library from an error into a warning.
_SUPPLY_NOTHING = frozenset(
    """annotated-types attrs cachetools certifi cffi charset-normalizer click cloudpickle colorama
    cython dataclasses einops fastrlock filelock fsspec idna importlib-metadata importlib-resources
    jinja2 joblib llvmlite markupsafe matplotlib ml-dtypes mpmath networkx ninja numpy packaging
    pandas pillow pip platformdirs protobuf psutil pybind11 pycparser pydantic python-dateutil pytz
    pyyaml regex requests rich safetensors scikit-learn scipy setuptools six sympy threadpoolctl
    tomli tqdm typing-extensions tzdata urllib3 wheel zipp nvidia-ml-py""".split()  # noqa: SIM905
)
_RELEASED_APART = ("nccl", "cudnn", "cusparselt", "nvshmem")  # so not in cuda-toolkit[all]
# What later releases of a component also install, beyond what must be loaded before it.
_BRINGS = {("cufft", 12): "nvjitlink", ("cufft", 13): "nvjitlink", ("cublas", 13): "nvrtc"}
_PYTHONS = tuple(f"3.{minor}" for minor in range(8, 17))
_ANY_PLATFORM = (
    *(Platform("linux", "x86_64"), Platform("linux", "aarch64")),
    *(Platform("win32", "x86_64"), Platform("darwin", "aarch64")),
)


@dataclass(frozen=True)
class Declared:
    requirement: Requirement
    extra: str | None  # the wheel's extra that it takes, if any

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name)


@dataclass
class Supply:
    wheels: dict[Scanned, Declared] = field(default_factory=dict)
    nvidia: dict[facts.Component, Declared] = field(default_factory=dict)
    unseen: dict[str, Declared] = field(default_factory=dict)  # might supply any library


@cache
def components(system: str) -> tuple[facts.Component, ...]:
    majors = facts.majors()
    return tuple(each for major in majors for each in facts.components(major, system).values())


@cache
def components_with(library: str, platform: Platform) -> tuple[facts.Component, ...]:
    """NVIDIA's wheels that hold a library. Several majors may: all have libcurand.so.10."""
    return tuple(
        each
        for each in components(platform.system)
        if library_key(library, platform) in [library_key(n, platform) for n in each.libraries]
    )


def may_supply(name: str) -> bool:
    return name not in _SUPPLY_NOTHING and not is_placeholder(name)


def is_placeholder(name: str) -> bool:
    """NVIDIA holds names such as nvidia-cublas-cu13, but the wheels have no suffix."""
    return any(name == f"{each.distribution}-cu{each.major}" for each in components("linux"))


def is_library_of(name: str, thin: str) -> bool:
    """Whether two distributions are named as a library wheel and its thin wheel."""
    return split_name(name)[0] == f"lib{split_name(thin)[0]}"


def requirements(scanned: Scanned, platform: Platform | None = None) -> Iterator[Declared]:
    """The requirements whose markers can hold where the wheel installs."""
    where = [platform] if platform else scanned.platforms or _ANY_PLATFORM
    exact = [
        f"3.{tag.interpreter[3:]}"
        for tag in scanned.wheel.tags
        if re.fullmatch(r"cp3\d+", tag.interpreter) and tag.abi.startswith("cp")
    ]
    pythons = exact or _PYTHONS
    environments = [_environment(each, python) for each in where for python in pythons]
    for requirement in scanned.wheel.requirements:
        extras = re.findall(r'extra == "([^"]+)"', str(requirement.marker))[:16]
        relevant = (
            environments if "python" in str(requirement.marker) else environments[:: len(pythons)]
        )
        for extra in ("", *extras):
            if any(_holds(requirement, each | {"extra": extra}) for each in relevant):
                yield Declared(requirement, canonicalize_name(extra) or None)
                if not extra:
                    break


def _environment(platform: Platform, python: str) -> dict[str, str]:
    machines = {("win32", "x86_64"): "AMD64", ("win32", "aarch64"): "ARM64"}
    machines |= {("win32", "i686"): "x86", ("darwin", "aarch64"): "arm64"}
    return {
        "sys_platform": platform.system,
        "platform_system": {"win32": "Windows"}.get(platform.system, platform.system.title()),
        "platform_machine": machines.get((platform.system, platform.machine), platform.machine),
        "os_name": "nt" if platform.system == "win32" else "posix",
        "python_version": python,
        "python_full_version": f"{python}.0",
    }


def _holds(requirement: Requirement, environment: dict[str, str]) -> bool:
    try:
        return not requirement.marker or requirement.marker.evaluate(environment)
    except (ValueError, KeyError):  # a comparison that has no meaning
        return True


def sibling(declared: Declared, pool: Sequence[Scanned], of: Scanned) -> Scanned | None:
    """The wheel at hand for a requirement; one that satisfies it, if any does."""
    named = [each for each in pool if each.name == declared.name and of.installs_with(each)]
    return max(named, key=lambda each: satisfies(each, declared), default=None)


def satisfies(scanned: Scanned, declared: Declared) -> bool:
    return declared.requirement.specifier.contains(scanned.wheel.version, prereleases=True)


def admits(requirement: Requirement, major: int) -> bool:
    """Whether some release of that major satisfies a requirement."""
    named = [each.version.removesuffix(".*") for each in requirement.specifier]
    candidates = [f"{major}.{minor}" for minor in range(100)]
    for version in named:
        if re.fullmatch(rf"{major}(\.\d{{1,9}})*", version):
            candidates += [version, f"{version}.0.1"]
    return any(requirement.specifier.contains(each, prereleases=True) for each in candidates)


def declared_components(declared: Declared, system: str) -> list[facts.Component]:
    requirement = declared.requirement
    if declared.name == "cuda-toolkit":
        extras = set(map(canonicalize_name, requirement.extras))
        return [
            each
            for each in components(system)
            if {each.name, "all"} & extras
            and each.name not in _RELEASED_APART
            and admits(requirement, each.major)
        ]
    return [each for each in components(system) if each.distribution == declared.name]


def gather(
    scanned: Scanned,
    platform: Platform,
    pool: Sequence[Scanned],
    pins: Collection[Requirement] = (),
) -> Supply:
    """Follow requirements through `pool`. `pins` are further ones, which the index resolved."""
    supply = Supply()
    pool = [each for each in pool if each.installs_on(platform)]
    own = [*requirements(scanned, platform), *(Declared(pin, None) for pin in pins)]
    # Required ones are followed to the end first, so that what they reach is not called optional.
    queue = deque(sorted(own, key=lambda each: each.extra is not None))
    followed: set[tuple[Scanned, str | None]] = {(scanned, None)}
    while queue:
        declared = queue.popleft()
        known = declared_components(declared, platform.system)
        for component in known:
            _add_component(supply, component, declared, platform.system)
        if found := sibling(declared, pool, scanned):
            if found is not scanned:
                supply.wheels.setdefault(found, declared)
            extras = {None, *map(canonicalize_name, declared.requirement.extras)}
            new = {extra for extra in extras if (found, extra) not in followed}
            followed |= {(found, extra) for extra in new}
            for each in requirements(found, platform) if new else ():
                if each.extra in new:
                    queue.appendleft(Declared(each.requirement, declared.extra))
        elif not known and declared.name != "cuda-toolkit" and may_supply(declared.name):
            supply.unseen.setdefault(declared.name, declared)
    return supply


def _add_component(
    supply: Supply, component: facts.Component, declared: Declared, system: str
) -> None:
    supply.nvidia.setdefault(component, declared)
    for name in (*component.needs, _BRINGS.get((component.name, component.major), "")):
        if needed := facts.components(component.major, system).get(name):
            _add_component(supply, needed, declared, system)
