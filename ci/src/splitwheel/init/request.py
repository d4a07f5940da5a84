"""What the maintainer asked for, checked before any work starts."""

import keyword
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from splitwheel import nvidia
from splitwheel.config import Defines
from splitwheel.errors import InputError
from splitwheel.init import origin
from splitwheel.templates.backend.naming import split_name

EVERY_CUDA_VARIANT = "cuda"

_DEFINE = re.compile(
    r"(?:(?P<scope>cpu|cuda|cu\d+):)?(?P<name>[\w.+-]+)"
    r"(?::(?:BOOL|STRING|PATH|FILEPATH|INTERNAL))?=(?P<value>.*)"
)
_TAKEN = {"splitwheel", "nvidia", "build", "dist"}


@dataclass(frozen=True)
class Request:
    name: str  # normalised, as an index would
    source: Path
    out: Path
    variants: list[str]  # empty if init is to choose
    defines: dict[str, Defines]  # by scope: "" for all variants, "cuda", or one variant
    python: Path | None
    origin: str

    @property
    def module(self) -> str:
        return self.name.replace("-", "_")

    def defines_for(self, variant: str) -> Defines:
        scopes = ("", variant) if variant == "cpu" else ("", EVERY_CUDA_VARIANT, variant)
        return {k: v for scope in scopes for k, v in self.defines.get(scope, {}).items()}


def parse(
    name: str,
    source: Path,
    out: Path,
    variants: str,
    defines: Sequence[str],
    python: Path | None,
    splitwheel_from: str | None,
) -> Request:
    name = _name(name)
    for text in (*defines, *(str(path.absolute()) for path in (source, out, python or out))):
        if not text.isprintable():
            raise InputError(f"{text!r} holds a control character.", "Write it without one.")
    if not (source / "CMakeLists.txt").is_file():
        raise InputError(
            f"{source} has no CMakeLists.txt.", "Give --source the top folder of a CMake project."
        )
    if python and not ((python / "__init__.py").is_file() and python.resolve().name.isidentifier()):
        raise InputError(
            f"{python} is not a Python package.",
            "Give --python the folder that `import` names, with its __init__.py.",
        )
    if python and python.resolve().name == "lib" + name.replace("-", "_"):
        raise InputError(
            f"{python} has the name that the library wheel's package needs.", "Choose another NAME."
        )
    chosen, scoped = _variants(variants), _defines(defines)
    for scope in scoped.keys() - {""}:
        meant = set(chosen) - {"cpu"} if scope == EVERY_CUDA_VARIANT else {scope} & set(chosen)
        if chosen and not meant:
            raise InputError(
                f"An option is given for {scope}, which is not among --variants.",
                "Add that variant, or drop the option.",
            )
    found = origin.of_this_install() if splitwheel_from is None else splitwheel_from.strip()
    package = python.resolve() if python else None
    return Request(
        name, source.resolve(), out.resolve(), chosen, scoped, package, origin.checked(found)
    )


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9_-]{0,62}[A-Za-z0-9])?", text):
        raise InputError(
            f"{text!r} cannot name a package.",
            "Use up to 64 ASCII letters, digits, - and _. Start with a letter, and end with a "
            "letter or a digit.",
        )
    name = canonicalize_name(text)
    module = name.replace("-", "_")
    if keyword.iskeyword(module) or module in sys.stdlib_module_names or module in _TAKEN:
        raise InputError(
            f"{module!r} already means something to Python or to the build.", "Choose another name."
        )
    base, variant = split_name(name)
    if variant:
        raise InputError(
            f"{text!r} ends in a variant, which the build adds.",
            f"Use {base}, with --variants {variant}.",
        )
    return name


def _variants(text: str) -> list[str]:
    names = re.findall(r"[^,\s]+", text)
    for name in names:
        _check_variant(name)
    return [name for name in nvidia.variant_names() if name in names]


def _check_variant(name: str) -> None:
    if name not in nvidia.variant_names():
        valid = ", ".join(nvidia.variant_names())
        raise InputError(f"Unknown variant {name!r}.", f"Use any of: {valid}.")


def _defines(options: Sequence[str]) -> dict[str, Defines]:
    scoped: dict[str, Defines] = {}
    for option in options:
        if not (match := _DEFINE.fullmatch(option)):
            raise InputError(
                f"-D{option} is not a CMake option.",
                "Write -DNAME=VALUE for all variants, -Dcu12:NAME=VALUE for one, "
                "or -Dcuda:NAME=VALUE for all but cpu.",
            )
        if match["scope"] not in (None, EVERY_CUDA_VARIANT):
            _check_variant(match["scope"])
        if match["name"] in ("CMAKE_INSTALL_PREFIX", "CMAKE_PROJECT_TOP_LEVEL_INCLUDES"):
            raise InputError(f"The wheel's build sets {match['name']}.", "Drop that option.")
        scoped.setdefault(match["scope"] or "", {})[match["name"]] = match["value"]
    return scoped
