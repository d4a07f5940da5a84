"""A uv project, whose lock file would undo any repair that went around it."""

import os
import sys
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from .shell import Command, with_variable
from .sources import NoRepair

_Edge = dict[str, Any]  # a dependency in uv.lock
_VARIABLE, _DEFAULT_FOLDER = "UV_PROJECT_ENVIRONMENT", ".venv"


class UvProject:
    def __init__(self, folder: Path, lock: dict[str, Any]) -> None:
        self.folder = folder
        self._packages: list[dict[str, Any]] = lock["package"]
        here = ({"editable": "."}, {"virtual": "."})
        members = lock.get("manifest", {}).get("members", ())
        roots = [package for package in self._packages if package["source"] in here]
        roots = roots or [package for package in self._packages if package["name"] in members]
        self._default: list[_Edge] = []
        self._optional: dict[tuple[str, ...], list[_Edge]] = {}
        for root in roots:
            self._default += root.get("dependencies", ())
            for extra, edges in root.get("optional-dependencies", {}).items():
                self._optional["--extra", extra] = edges
            for group, edges in root.get("dev-dependencies", {}).items():
                self._optional["--group", group] = edges
        self._direct = {edge["name"] for edge in self._default if "marker" not in edge}

    @classmethod
    def of_this_interpreter(cls) -> "UvProject | None":
        prefix = Path(sys.prefix)
        name = os.environ.get(_VARIABLE, _DEFAULT_FOLDER)
        try:
            import tomllib

            for folder in (prefix.parent, Path.cwd(), *Path.cwd().parents):
                lock = folder / "uv.lock"
                if lock.is_file() and (folder / name).resolve() == prefix.resolve():
                    return cls(folder, tomllib.loads(lock.read_text(encoding="utf-8")))
        except (ImportError, OSError, ValueError, KeyError):  # uv could not use that lock either
            pass
        return None

    def selection(self, name: str) -> tuple[str, ...] | None:
        """The options with which `uv sync` installs `name`. None if it never does."""
        choices: dict[tuple[str, ...], list[_Edge]] = {(): self._default, **self._optional}
        reached = {options: self._reached(edges) for options, edges in choices.items()}
        fitting = [options for options in choices if name in reached[options]]
        return min(
            fitting, key=lambda options: (bool(options), len(reached[options])), default=None
        )

    def always_needs(self, name: str, *, without: Collection[str] = ()) -> bool:
        """Whether it needs `name` on every platform, even `without` some direct dependencies."""
        by_default = [*self._default, *self._optional.get(("--group", "dev"), ())]
        edges = [edge for edge in by_default if edge["name"] not in self.direct(without)]
        return name in self._reached(edges, conditional=False)

    def direct(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self._direct]

    def edit(self, verb: str, *arguments: str) -> Command:
        return self.command(verb, "--no-sync", *arguments)

    def sync(self, names: Collection[str], *options: str) -> Command:
        """Install `names` again as they are locked. Remove nothing else, and add no group."""
        self._check_sources(names)
        selections = dict.fromkeys(self.selection(name) or () for name in names)
        return self.command(
            *("sync", "--frozen", "--inexact", "--no-default-groups", *options),
            *(word for selection in selections for word in selection),
            *(word for name in names for word in ("--reinstall-package", name)),
        )

    def command(self, verb: str, *arguments: str) -> Command:
        # Left to choose a Python, uv deletes an environment that has another.
        words = ["uv", verb, "--project", str(self.folder), "--python", sys.executable, *arguments]
        if (self.folder / _DEFAULT_FOLDER).resolve() == Path(sys.prefix).resolve():
            return words
        return with_variable(_VARIABLE, sys.prefix, [words])[0]

    def _check_sources(self, names: Collection[str]) -> None:
        for package in (each for each in self._packages if each["name"] in names):
            for kind in package["source"].keys() & {"path", "directory", "editable", "registry"}:
                place = package["source"][kind]
                files = [wheel["path"] for wheel in package.get("wheels", ()) if "path" in wheel]
                paths = [self.folder / place / file for file in files or [""]]
                if "://" not in place and not any(path.exists() for path in paths):
                    raise NoRepair(
                        f"uv.lock takes {package['name']} from {paths[0]}, which is gone. "
                        "Put it back, then run this again."
                    )

    def _reached(self, edges: list[_Edge], *, conditional: bool = True) -> set[str]:
        seen: set[tuple[str, ...]] = set()
        waiting = list(edges)
        while waiting:
            edge = waiting.pop()
            key = (edge["name"], *edge.get("extra", ()))
            if key in seen or ("marker" in edge and not conditional):
                continue
            seen.add(key)
            for package in self._packages:
                if package["name"] == edge["name"]:
                    waiting += package.get("dependencies", ())
                    for extra in key[1:]:
                        waiting += package.get("optional-dependencies", {}).get(extra, ())
        return {key[0] for key in seen}
