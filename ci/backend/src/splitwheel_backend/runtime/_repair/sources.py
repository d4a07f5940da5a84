"""What is installed in a folder, and where it can be had again."""

import json
import os
import re
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname


class NoRepair(Exception):
    """No command is sure to help. The text says what to do instead."""


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


@dataclass(frozen=True)
class Installed:
    info: Path  # its .dist-info folder

    @property
    def name(self) -> str:
        return canonical(self.info.name.partition("-")[0])

    @property
    def version(self) -> str:
        return self.info.stem.partition("-")[2]

    def read(self, name: str) -> str:
        try:
            return (self.info / name).read_text(encoding="utf-8", errors="replace")
        except OSError:
            return ""

    def has_file(self, *starts: str) -> bool:
        """Whether a row of its RECORD has one of these starts."""
        return any(row.startswith(starts) for row in self.read("RECORD").splitlines())

    @property
    def origin(self) -> dict[str, Any] | None:
        """The path or URL that it was installed from. Installers record none for an index."""
        try:
            origin = json.loads(self.read("direct_url.json"))
        except ValueError:
            return None
        return origin if isinstance(origin, dict) and isinstance(origin.get("url"), str) else None

    @property
    def is_editable(self) -> bool:
        return bool(self.origin and self.origin.get("dir_info", {}).get("editable"))


def installed_in(folder: str) -> list[Installed]:
    """Oldest first: `pip install --upgrade --target` leaves the previous version's behind."""
    infos = sorted(Path(folder).glob("*.dist-info"), key=lambda info: info.lstat().st_mtime)
    return [Installed(info) for info in infos]


@dataclass(frozen=True)
class Source:
    arguments: tuple[str, ...]  # for an installer
    kind: str  # "index", "wheel", or "tree" for source code


def find(name: str, version: str, current: Installed | None, kin: Sequence[Installed]) -> Source:
    """Where to get a distribution of the project, whose installed ones are `kin`.

    Once any of them came by path or URL, no index is asked: the name there may be a stranger's.
    """
    if current and current.version == version and (source := _recorded(current)):
        return source
    if wheels := beside(name, version, kin):
        return Source((str(wheels[0]),), "wheel")
    for relative in (current, *kin):
        if relative and (origin := relative.origin):
            raise NoRepair(
                f"{relative.name} came from {_local(origin) or origin['url']}, and no wheel of "
                f"{name} {version} was found there. Get or build it, and install it by its path: "
                "on an index, that name may be someone else's."
            )
    return Source((f"{name}=={version}",), "index")


def find_public(current: Installed) -> Source:
    """Where to get someone else's wheel again."""
    return _recorded(current) or Source((f"{current.name}=={current.version}",), "index")


def _recorded(installed: Installed) -> Source | None:
    if not (origin := installed.origin):
        return None
    path, url, below = _local(origin), origin["url"], origin.get("subdirectory")
    if path and not path.exists():
        return None
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif path and path.suffix == ".whl":
        return Source((str(path),), "wheel")
    elif path and path.is_dir():
        editable = ("--editable",) if installed.is_editable else ()
        return Source((*editable, str(path / (below or ""))), "tree")
    kind = "wheel" if urlsplit(url).path.endswith(".whl") else "tree"
    return Source(
        (f"{installed.name} @ {url}" + (f"#subdirectory={below}" if below else ""),), kind
    )


def _local(origin: dict[str, Any]) -> Path | None:
    parts = urlsplit(origin["url"])
    if parts.scheme != "file" or parts.netloc not in ("", "localhost"):
        return None
    return Path(os.path.normpath(url2pathname(parts.path)))


def beside(name: str, version: str, kin: Sequence[Installed]) -> list[Path]:
    """The wheels for this machine, in the folders that `kin` came from."""
    paths = [_local(relative.origin) for relative in kin if relative.origin]
    folders = dict.fromkeys(path.parent for path in paths if path and path.suffix == ".whl")
    pattern = f"{name.replace('-', '_')}-{version}-*-*-*.whl"
    wheels = (wheel for folder in folders for wheel in sorted(folder.glob(pattern)))
    return [wheel for wheel in wheels if _fits(*wheel.stem.split("-")[-2:])]


def _fits(abi: str, platform: str) -> bool:
    """Enough to choose among one project's wheels. The installer checks the rest."""
    python = f"cp{sys.version_info[0]}{sys.version_info[1]}"
    python += "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    words = sysconfig.get_platform().split("-")
    system, machine = words[0], words[-1]
    if sys.platform == "darwin":  # where the interpreter may be "universal2"
        machine = os.uname().machine
    is_native = system in platform and platform.endswith(machine)
    return abi in ("none", "abi3", python) and (platform == "any" or is_native)
