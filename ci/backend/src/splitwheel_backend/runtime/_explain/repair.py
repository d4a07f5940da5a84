"""Commands that repair an installation, for the tool that made it."""

import os
import re
import shlex
import site
import sys
from collections.abc import Iterable

from splitwheel_backend.model.names import distribution_name

from .._install import Install, distributions_in, normalise, same_file, variants_in


def quote(word: str) -> str:
    """`word` for a shell, left bare where it can be, since `$(...)` does not remove quotes."""
    if sys.platform == "win32":
        return f'"{word}"' if re.search(r"[\s&|<>^()]", word) else word
    return shlex.quote(word) if re.search(r"""[\s'"\\$`&|;<>()*?\[\]{}#!]""", word) else word


def version_of(info: str) -> str:
    """The version in a .dist-info folder's name."""
    return os.path.basename(info).removesuffix(".dist-info").partition("-")[2]


def import_folders(install: Install) -> list[str]:
    folders = [os.path.abspath(entry) for entry in sys.path if entry and isinstance(entry, str)]
    unique: dict[str, str] = {}
    for folder in (install.site, *folders):  # lib64 is often a link to lib
        unique.setdefault(os.path.normcase(os.path.realpath(folder)), folder)
    return list(unique.values())


def is_target(folder: str) -> bool:
    """Whether installers reach `folder` only with --target."""
    usual = [*site.getsitepackages(), site.getusersitepackages()]
    return not any(same_file(folder, other) for other in usual)


def _uses_uv(install: Install) -> bool:
    info = distributions_in(install.site).get(normalise(install.manifest["distribution"]))
    try:
        with open(os.path.join(info or install.root, "INSTALLER"), "rb") as file:
            return file.read().strip() == b"uv"
    except OSError:
        return False


def _pip(install: Install) -> str:
    return "uv pip" if _uses_uv(install) else "python -m pip"


def add(install: Install, *arguments: str, folder: str | None = None) -> str:
    """Install into `folder`, or beside this package."""
    folder = folder or install.site
    if is_target(folder):
        arguments = (*dict.fromkeys([*arguments, "--upgrade"]), "--target", folder)
    return f"{_pip(install)} install {' '.join(map(quote, arguments))}"


def reinstall(install: Install, info: str | None = None) -> str:
    """Install again what the .dist-info folder `info` describes, or this package."""
    name, version = install.manifest["distribution"], install.manifest["version"]
    if info:
        name, version = os.path.basename(info).partition("-")[0].replace("_", "-"), version_of(info)
    folder = os.path.dirname(info) if info else None
    return add(install, "--force-reinstall", "--no-deps", f"{name}=={version}", folder=folder)


def remove(install: Install, names: Iterable[str]) -> str:
    if not _uses_uv(install):
        return f"python -m pip uninstall -y {' '.join(names)}"
    target = f" --target {quote(install.site)}" if is_target(install.site) else ""
    return f"uv pip uninstall {' '.join(names)}{target}"


def switch_to(install: Install, variant: str) -> list[str]:
    """Remove every variant before installing one, as they own the same files."""
    library, thin = install.manifest["name"], install.manifest["thin"]["name"]
    folders = import_folders(install)
    thins = {name for folder in folders for name in variants_in(install, folder, thin)}
    libraries = variants_in(install, install.site, library)
    present = [distribution_name(thin, name) for name in sorted(thins)]
    present += [distribution_name(library, name) for name in sorted(libraries)]
    wanted = add(install, distribution_name(thin if thins else library, variant))
    return [remove(install, present), wanted] if present else [wanted]
