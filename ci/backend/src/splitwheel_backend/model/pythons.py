"""CPython interpreters, as data."""

import re
import sys
import sysconfig
from dataclasses import dataclass

from packaging.tags import Tag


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


# What the wheels that splitwheel builds are tested on.
SUPPORTED = tuple(map(Python, range(11, 15)))
# The oldest that the loader and the doctor run on.
OLDEST = Python(10)
# What other people's wheels may be installed into.
PLAUSIBLE = tuple(map(Python, range(8, 17)))


def running() -> Python:
    return Python(sys.version_info.minor, bool(sysconfig.get_config_var("Py_GIL_DISABLED")))


def only_one_for(tag: Tag) -> Python | None:
    """The interpreter that a tag is for. None where one wheel serves many: abi3, pure Python."""
    match = re.fullmatch(r"cp3(\d{1,3})(t?)[a-z]*", tag.abi)
    return Python(int(match[1]), bool(match[2])) if match else None


def oldest_for(tag: Tag) -> Python | None:
    """The oldest interpreter that a tag admits, if it names one."""
    match = re.fullmatch(r"cp3(\d{1,3})", tag.interpreter)
    return only_one_for(tag) or (Python(int(match[1])) if match else None)
