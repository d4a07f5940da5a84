"""CPython interpreters, as data."""

import re
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.tags import Tag

from splitwheel_backend.model.errors import InputError

STABLE_ABI = "abi3"
NO_ABI = "none"


@dataclass(frozen=True, order=True)
class Python:
    minor: int
    free_threaded: bool = False

    def __str__(self) -> str:
        return self.version + "t" * self.free_threaded

    @property
    def version(self) -> str:
        return f"3.{self.minor}"

    @property
    def abi(self) -> str:
        """As in a wheel's tag, and in cibuildwheel's identifiers: "cp312", "cp314t"."""
        return f"cp3{self.minor}" + "t" * self.free_threaded

    def meets(self, requires_python: SpecifierSet) -> bool:
        return f"{self.version}.99" in requires_python  # its latest patch release

    def can_install(self, tag: Tag) -> bool:
        if only := only_one_for(tag):
            return self == only
        is_new_enough = self.minor >= (oldest_for(tag) or self).minor
        return is_new_enough and not (self.free_threaded and tag.abi == STABLE_ABI)

    def abi_under(self, py_api: str) -> str:
        """The ABI tag of its wheel, given scikit-build-core's wheel.py-api."""
        if py_api.startswith("py"):
            return NO_ABI
        floors = [int(minor) for minor in re.findall(r"\bcp3(\d+)\b", py_api)]
        is_stable = floors and self.minor >= floors[0] and not self.free_threaded
        return STABLE_ABI if is_stable else self.abi


# What splitwheel builds for and tests on. The backend, the loader and the doctor run on each.
SUPPORTED = (*map(Python, range(10, 16)), Python(14, free_threaded=True))
OLDEST = SUPPORTED[0]
# What other people's wheels may be installed into.
PLAUSIBLE = tuple(map(Python, range(8, 17)))


def running() -> Python:
    return Python(sys.version_info.minor, bool(sysconfig.get_config_var("Py_GIL_DISABLED")))


def usual(requires_python: SpecifierSet) -> tuple[Python, ...]:
    """Those to build for, unless a project lists others."""
    return tuple(p for p in SUPPORTED if p.meets(requires_python) and not p.free_threaded)


def parse(text: str) -> Python | None:
    match = re.fullmatch(r"3\.(\d{1,3})(t?)", text)
    return Python(int(match[1]), bool(match[2])) if match else None


def named(texts: Iterable[str]) -> tuple[Python, ...]:
    """From options such as "3.12,3.14t"."""
    asked = {text: parse(text) for option in texts for text in re.split(r"\s*,\s*", option.strip())}
    for text, python in asked.items():
        if python not in SUPPORTED:
            raise InputError(
                f"Unknown Python {text!r}.", f"Use any of: {', '.join(map(str, SUPPORTED))}."
            )
    return tuple(python for python in SUPPORTED if python in asked.values())


def only_one_for(tag: Tag) -> Python | None:
    """The interpreter that a tag is for. None where one wheel serves many: abi3, pure Python."""
    match = re.fullmatch(r"cp3(\d{1,3})(t?)[a-z]*", tag.abi)
    return Python(int(match[1]), bool(match[2])) if match else None


def oldest_for(tag: Tag) -> Python | None:
    """The oldest interpreter that a tag admits, if it names one."""
    match = re.fullmatch(r"cp3(\d{1,3})", tag.interpreter)
    return only_one_for(tag) or (Python(int(match[1])) if match else None)
