"""The compiled library: this package chooses among the variants that are installed.

Run it with `python -m` to check the installation, and to see which was chosen and why.
"""

import os
import sys

# Filled in when the wheel is built.
__version__ = ""
_THIN = ""
_DEFAULT = ""
_VARIANTS = ""  # separated by spaces

_SWITCH = f"{__name__.upper()}_VARIANT"

TYPE_CHECKING = False  # importing typing would cost more than the whole load
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from splitwheel_backend.runtime import *  # noqa: F403


def _is_installed(module: str) -> bool:
    specs = (finder.find_spec(module, None) for finder in sys.meta_path)
    # An uninstaller may leave a folder of bytecode, which would import as a namespace package.
    return any(spec and spec.origin for spec in specs)


def _version_of(package: "Any") -> str:
    try:
        return str(package._loader.installed().manifest["version"])
    except package.LoadError:  # damaged, which its loader will explain
        return __version__


def _cure(lead: str, *variants: str) -> str:
    """How to install these variants."""
    from splitwheel_backend.runtime._repair.environment import Environment

    own = [_THIN, *(f"{__name__}-{name}" for name in _VARIANTS.split())]
    here = Environment(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), own)
    wanted = {f"{__name__}-{name}": __version__ for name in variants}
    advice, commands = here.replace(lead, wanted, request=f"{_THIN}[{','.join(variants)}]")
    return "\n    ".join([advice, *commands])


def _fail(message: str) -> "NoReturn":
    if sys.argv[:1] == ["-m"] and __name__ in getattr(sys, "orig_argv", ()):
        raise SystemExit(message)  # the doctor was asked for
    # Not ModuleNotFoundError, which tells a package that it was built without splitwheel.
    raise ImportError(message, name=__name__)


def _choose() -> "tuple[Any, str, dict[str, str]]":
    """The variant's package, why it was chosen, and the installed ones that were passed over."""
    known = _VARIANTS.split()
    asked = os.environ.get(_SWITCH, "").strip().lower()
    if asked and asked not in known:
        _fail(f"{_SWITCH} is {asked!r}, which is no variant. Use one of: {', '.join(known)}.")
    modules = {name: f"{__name__}_{name}" for name in ([asked] if asked else known)}
    found = {name: __import__(module) for name, module in modules.items() if _is_installed(module)}
    # pip forgets extras, so upgrading the package leaves their library wheels behind.
    stale = {
        name: f"it is version {version}, not {__version__}"
        for name, package in found.items()
        if (version := _version_of(package)) != __version__
    }
    usable = {name: package for name, package in found.items() if name not in stale}
    faults = "".join(f" The {name} variant is unusable: {why}." for name, why in stale.items())
    if not usable:
        problem = f"{_SWITCH} asks for {asked}, but " if asked else ""
        _fail(
            f"{problem}{_THIN} {__version__} has no library wheel to load.{faults}\n"
            + _cure("To install it, run:", *(stale or [asked or _DEFAULT]))
        )
    if stale:
        import warnings

        message = f"{faults.strip()} {_cure('To update it, run:', *stale)}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    first = next(iter(usable.values()))
    if asked:
        return first, f"{_SWITCH} asks for it", {}
    if len(usable) == 1:
        return first, "it is the only usable one that is installed", stale
    choice = __import__(f"{first.__name__}._choice", fromlist=["choose"])
    name, reason, passed_over = choice.choose(usable, _DEFAULT)
    return usable[name], reason, {**stale, **passed_over}


_package, _reason, _passed_over = _choose()
__all__ = list(_package.__all__)
globals().update({name: getattr(_package, name) for name in __all__})
