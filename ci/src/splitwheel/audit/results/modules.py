"""Modules, and names in them, that neither Python nor any installed wheel has."""

import sys
from collections import abc
from dataclasses import replace

from packaging.version import Version

from splitwheel.audit.linker.linkage import Linkage
from splitwheel.audit.results.verdict import Obstacle

# The minor version of Python 3 from which each is gone, or there.
_GONE = {
    **dict.fromkeys(["asynchat", "asyncore", "distutils", "imp", "smtpd"], 12),
    **dict.fromkeys(["aifc", "audioop", "cgi", "cgitb", "chunk", "crypt", "imghdr", "lib2to3"], 13),
    **dict.fromkeys(["nntplib", "pipes", "sndhdr", "sunau", "telnetlib", "uu", "xdrlib"], 13),
    **dict.fromkeys(["inspect.getargspec", "inspect.formatargspec", "asyncio.coroutine"], 11),
    **dict.fromkeys(["configparser.SafeConfigParser", "pkgutil.ImpImporter"], 12),
    **{f"collections.{name}": 10 for name in abc.__all__},
}
_NEW = {"tomllib": 11, "annotationlib": 14, "compression": 14}
_STANDARD = {*sys.stdlib_module_names, *_GONE, *_NEW, "__main__"}
_ONLY_WINDOWS = {"winreg", "msvcrt", "_winapi", "nt", "winsound"}
_NOT_WINDOWS = {"fcntl", "grp", "posix", "pwd", "resource", "syslog", "termios"}
_ABSENT = "nothing installs"
_IN_SETUPTOOLS = {
    "distutils": "setuptools",
    "setuptools": "setuptools",
    "pkg_resources": "setuptools<81",
}
# NumPy still spells the names that it has removed, to explain that.
_NUMPY_BEFORE = {
    **dict.fromkeys(["float", "int", "object", "str", "complex", "typeDict"], "1.24"),
    **dict.fromkeys(["float_", "complex_", "string_", "unicode_", "bool8", "int0"], "2"),
    **dict.fromkeys(["NaN", "NAN", "Inf", "Infinity", "infty", "NINF", "PINF", "mat"], "2"),
    **dict.fromkeys(["sctypes", "obj2sctype", "product", "alltrue", "round_", "asfarray"], "2"),
    **dict.fromkeys(["ComplexWarning", "VisibleDeprecationWarning", "RankWarning"], "2"),
    **dict.fromkeys(["AxisError", "cfloat", "longfloat", "cumproduct", "deprecate"], "2"),
    **dict.fromkeys(["trapz", "in1d"], "2.4"),
}


def obstacle(dotted: str, linkage: Linkage) -> Obstacle | None:
    """Judge the last part of a name whose other parts are there."""
    module, _, name = dotted.rpartition(".")
    top, target = dotted.partition(".")[0], linkage.installation.target

    def needs(why: str, need: str, pin: str = "") -> Obstacle:
        reason, is_removed = f"It imports {dotted}, which {why}.", pin or why != _ABSENT
        found = Obstacle("needs", reason, need, "pip" if pin else None, pin)
        return replace(found, lack="removed") if is_removed else found

    if dotted in ("tkinter", "turtle") and target.platform.system == "linux":
        return Obstacle("needs", f"It imports {dotted}, which needs Tk.", "Tk", "apt-get", "tk")
    if module and target.python.minor >= _GONE.get(dotted, 999):
        return needs(f"Python {target.python} no longer has", f"Python before 3.{_GONE[dotted]}")
    elsewhere = _NOT_WINDOWS if target.platform.system == "win32" else _ONLY_WINDOWS
    is_standard = top in _STANDARD and _NEW.get(top, 0) <= target.python.minor < _GONE.get(top, 999)
    if (is_standard and top not in elsewhere) or name.startswith("__"):
        return None
    wheels = linkage.with_module("setuptools" if top == "distutils" else top)
    if not wheels:
        if module:  # a .pth file led to its package
            return None
        # A distribution that is named as the module may be a stranger's, so none is suggested.
        is_on_a_path = any(top in wheel.behind_pth_files for wheel in linkage.wheels)
        pin = _IN_SETUPTOOLS.get(dotted, "")
        return None if is_on_a_path else needs(_ABSENT, f"the module {dotted}", pin)
    owner = next((each for each in wheels if module in each.importable), wheels[0])
    release = f"{owner.name} {owner.wheel.version}"
    if module == "numpy" and (limit := _NUMPY_BEFORE.get(name)):
        pin = f"numpy<{limit}"
        is_gone = owner.wheel.version >= Version(limit)
        return needs(f"{release} lacks", "an older NumPy", pin) if is_gone else None
    if not (module and _lacks(module, name, linkage, set())):
        return None
    if module in owner.sources:
        return needs(f"{release} lacks", f"another release of {owner.name}")
    return needs(_ABSENT, f"the module {dotted}")


def _lacks(module: str, name: str, linkage: Linkage, seen: set[str]) -> bool:
    """Tell whether that is sure. `seen` are the modules whose `import *` led here."""
    wheels = linkage.with_module(module.partition(".")[0])
    if any(f"{module}.{name}" in it.importable or module in it.modules for it in wheels):
        return False
    if not (owners := [wheel.vocabulary for wheel in wheels if module in wheel.sources]):
        return not seen and any(wheel.is_namespace(module) for wheel in wheels)
    seen.add(module)
    return all(owner.lacks(module, name) for owner in owners) and all(
        other in seen or _lacks(other, name, linkage, seen)
        for owner in owners
        for other in owner.stars[module]
    )
