"""Runs inside the environment under test, as probe.py does, but for a wheel that is no pair.

python -I ordinary_probe.py REQUEST.json ANSWER.json
"""

import ctypes
import faulthandler
import importlib
import json
import os
import runpy
import sys
from pathlib import Path


def load_one_of(binaries: list[tuple[str | None, str]]) -> None:
    """Some may be optional plug-ins, but a wheel none of whose binaries loads is of no use."""
    errors = []
    modules = [module for module, _ in binaries if module]
    for name in modules or [path for _, path in binaries]:
        try:
            importlib.import_module(name) if modules else ctypes.CDLL(name)
            return
        except (ImportError, OSError) as error:
            errors.append(error)
    if errors:
        raise errors[0]


def main(request_file: str, answer_file: str) -> None:
    # -I keeps this folder off sys.path, so that its modules cannot hide the wheel's.
    probe = runpy.run_path(str(Path(__file__).with_name("probe.py")))
    sys.excepthook = probe["show"]
    if sys.platform != "win32":  # where it would also report exceptions that are handled
        faulthandler.enable()
    request, answer = json.loads(Path(request_file).read_bytes()), Path(answer_file).absolute()
    pythons_own = probe["watch_standard_library"]()
    for name in request["modules"]:
        module = importlib.import_module(name)
        if name.startswith("lib") and hasattr(module, "load_library"):
            module.load_library()
    loaded = set(map(os.path.realpath, probe["loaded_libraries"]()))
    if not any(os.path.realpath(path) in loaded for _, path in request["binaries"]):
        load_one_of(request["binaries"])
    found = [probe["describe"](name, pythons_own, set()) for name in probe["loaded_libraries"]()]
    answer.write_text(json.dumps(found), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
