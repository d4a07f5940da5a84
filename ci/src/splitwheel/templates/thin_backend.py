"""The thin package builds with the library package's backend. Managed by splitwheel."""

import sys
from importlib import import_module
from pathlib import Path


def _library_folder() -> Path:
    for root in Path(__file__).resolve().parents[1:]:
        for hooks in root.glob("*/_backend/hooks.py"):
            return hooks.parents[1]
        if (root / "dependencies.yaml").is_file():
            break
    raise SystemExit("error: the library package is missing. Build from a whole checkout.")


sys.path.insert(0, str(_library_folder()))
_hooks = import_module("_backend.hooks")


def __getattr__(name: str) -> object:
    return getattr(_hooks, name)
