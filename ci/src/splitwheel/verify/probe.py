"""Runs inside the environment under test, on its interpreter: standard library only.

    python -I probe.py REQUEST.json ANSWER.jsonl

It takes steps, such as an import. After each it writes a line with the error, if any, and the
libraries that came, so that a crash or a hang loses only that step.
"""

from __future__ import annotations  # a published wheel may be for an old Python

import _thread
import ctypes
import faulthandler
import importlib
import json
import os
import sys
import time
import traceback
from collections.abc import AsyncGenerator, Awaitable, Generator
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec, PathFinder
from operator import attrgetter
from types import ModuleType
from typing import Any

_LEAST_WORK = 0.005  # processor seconds in half a second; a loop that polls takes less
_SEARCH_PATH = list(sys.path)
_loaded_by: dict[str, str] = {}  # what Python and NVIDIA's driver load for themselves

if sys.platform == "win32":

    def loaded_libraries() -> list[str]:
        kernel = ctypes.WinDLL("kernel32")
        modules, size = (ctypes.c_void_p * 8192)(), ctypes.c_uint32()
        this_process = ctypes.c_void_p(-1)
        if not kernel.K32EnumProcessModules(
            this_process, modules, ctypes.sizeof(modules), ctypes.byref(size)
        ):
            raise ctypes.WinError()
        name = ctypes.create_unicode_buffer(32768)
        return [
            name.value
            for module in modules[: size.value // ctypes.sizeof(ctypes.c_void_p)]
            if kernel.GetModuleFileNameW(ctypes.c_void_p(module), name, len(name))
        ]

elif sys.platform == "darwin":

    def loaded_libraries() -> list[str]:
        dyld = ctypes.CDLL(None)
        dyld._dyld_get_image_name.restype = ctypes.c_char_p
        return [os.fsdecode(dyld._dyld_get_image_name(n)) for n in range(dyld._dyld_image_count())]

else:

    class Image(ctypes.Structure):
        _fields_ = (("address", ctypes.c_void_p), ("name", ctypes.c_char_p))

    def loaded_libraries() -> list[str]:
        # Unlike /proc/self/maps, this gives the name that each library was asked for by.
        names = []

        def visit(image: ctypes._Pointer[Image], _size: int, _data: int) -> int:
            names.append(os.fsdecode(image.contents.name or b""))
            return 0

        arguments = (ctypes.POINTER(Image), ctypes.c_size_t, ctypes.c_void_p)
        ctypes.CDLL(None).dl_iterate_phdr(ctypes.CFUNCTYPE(ctypes.c_int, *arguments)(visit), None)
        return [name for name in names if os.sep in name]  # not the program, nor the vDSO


def attributed(loader: str, function: Any, *arguments: object) -> Any:
    """Call `function`, and note that `loader` asked for whatever that loads."""
    before = set(loaded_libraries())
    try:
        return function(*arguments)
    finally:
        _loaded_by.update(dict.fromkeys(set(loaded_libraries()) - before, loader))


def watch_standard_library() -> None:
    """Note what Python loads for itself, such as OpenSSL for hashlib."""
    _loaded_by.update(dict.fromkeys(loaded_libraries(), "python"))
    create_module = ExtensionFileLoader.create_module

    def watched(loader: ExtensionFileLoader, spec: ModuleSpec) -> ModuleType:
        if "lib-dynload" in str(spec.origin):
            return attributed("python", create_module, loader, spec)  # type: ignore[no-any-return]
        return create_module(loader, spec)

    ExtensionFileLoader.create_module = watched  # type: ignore[assignment, method-assign]


def describe(name: str) -> dict[str, str]:
    def is_inside(folder: str) -> bool:
        start = os.path.join(os.path.realpath(folder), "")
        return os.path.normcase(path).startswith(os.path.normcase(start))

    path, place = os.path.realpath(name), _loaded_by.get(name, "elsewhere")
    windows = os.environ.get("SYSTEMROOT", "C:\\Windows")
    system = {"win32": [windows], "darwin": ["/usr/lib", "/System"]}.get(sys.platform, [])
    if is_inside(sys.prefix):
        place = "environment"
        path = os.path.relpath(path, os.path.realpath(sys.prefix)).replace(os.sep, "/")
    elif place != "driver" and any(map(is_inside, system)):
        place = "system"
    elif place != "driver" and sys.platform == "win32" and is_inside(sys.base_prefix):
        place = "python"
    return {"name": os.path.basename(name), "path": path, "place": place}


def take(kind: str, target: str, request: dict[str, Any]) -> None:
    """Take one step. Most targets are written as an entry point's."""
    if kind not in ("import", "extension"):
        for package in request["packages"]:  # which may prepare the way to its libraries
            with suppress(Exception):
                importlib.import_module(package)
    if kind == "open":
        ctypes.CDLL(os.path.join(request["site"], os.path.normpath(target)))
        return
    if kind == "driver":
        attributed("driver", lambda: ctypes.CDLL(target).cuInit(0))
        return
    module, _, attribute = target.partition("[")[0].replace(" ", "").partition(":")
    found: Any = importlib.import_module(module)
    found = attrgetter(attribute)(found) if attribute else found
    if kind == "load" and hasattr(found, "load_library"):
        found.load_library()
    elif kind == "script" and not callable(found):
        raise TypeError(f"{target} is no function.")
    elif kind == "smoke":
        result = found(gpu=request["gpu"])
        # Calling any of these runs none of the body.
        if isinstance(found, type) or isinstance(result, (Awaitable, Generator, AsyncGenerator)):
            getattr(result, "close", bool)()
            raise TypeError(f"{target} never ran, as it is no plain function. Make it one.")
        if result is False:
            raise AssertionError(f"{target} returned False.")


def explain(error: BaseException) -> dict[str, str | None]:
    """Return its traceback without our frames, and the package that is not installed, if any."""
    shown = traceback.TracebackException.from_exception(error)
    shown.stack[:] = [
        frame
        for frame in shown.stack
        if frame.filename != __file__ and "importlib" not in frame.filename
    ]
    ended = "It ended the process instead of returning.\n" * isinstance(error, SystemExit)
    top = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    lacks = top if top and not PathFinder.find_spec(top, _SEARCH_PATH) else None
    return {"error": "".join([*shown.format(), ended]).strip(), "lacks": lacks}


class Watchdog:
    """Ends a step that computes, or stands still, for too long. Waiting for a core is neither."""

    def __init__(self) -> None:
        self.seconds = self.limit = 0.0
        _thread.start_new_thread(self._watch, ())  # unseen by `threading`, and never waited for

    def allow(self, seconds: float) -> None:
        self.seconds, self.limit = seconds, time.process_time() + seconds
        faulthandler.dump_traceback_later(seconds, exit=True)

    def _watch(self) -> None:
        while True:
            before = time.process_time()
            time.sleep(0.5)
            if before + _LEAST_WORK < time.process_time() < self.limit:
                faulthandler.dump_traceback_later(self.seconds, exit=True)


def main(request_file: str, answer_file: str) -> None:
    if sys.platform != "win32":  # where it would also report exceptions that are handled
        faulthandler.enable()
    with open(request_file, encoding="utf-8") as file:
        request = json.load(file)
    answer = os.open(answer_file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    del sys.argv[1:]  # a module that is a script must not take these for its arguments
    seen: set[str] = set()
    pid, has_library = os.getpid(), False
    watch_standard_library()
    watchdog = Watchdog() if request["apart"] else None
    for index, (kind, target) in enumerate(request["steps"]):
        # A library that another module loaded would stand in for one that this cannot find.
        if request["apart"] and kind == "extension" and has_library and target not in sys.modules:
            break
        is_package = target in request["packages"]
        if watchdog:  # a process's first step imports the package too
            watchdog.allow(request["seconds"] * (5 if is_package or not index else 1))
        line: dict[str, Any] = {}
        try:
            take(kind, target, request)
        except BaseException as error:
            line = explain(error)
        if os.getpid() != pid or (request["apart"] and index and line and not line["lacks"]):
            break  # an earlier step may be to blame, so this one starts the next process
        new = [name for name in loaded_libraries() if name not in seen]
        seen.update(new)
        line["libraries"] = found = list(map(describe, new))
        names = [each["name"] for each in found if each["place"] == "environment"]
        is_plain = (not name.endswith(tuple(EXTENSION_SUFFIXES[:-1])) for name in names)
        has_library |= not is_package and any(is_plain)
        os.write(answer, json.dumps(line).encode() + b"\n")
    if request["apart"]:
        os._exit(0)  # a module may have left a thread that never ends


if __name__ == "__main__":
    main(*sys.argv[1:])
