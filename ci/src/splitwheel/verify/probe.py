"""Runs inside the environment under test, on its interpreter: standard library only.

    python -I probe.py REQUEST.json ANSWER.json

It imports a pair as a user would, calls its smoke tests if asked, and lists the loaded libraries.
"""

import ctypes
import faulthandler
import importlib
import json
import os
import sys
from collections.abc import AsyncGenerator, Awaitable, Generator
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from operator import attrgetter
from types import ModuleType
from typing import Any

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

        def visit(image: "ctypes._Pointer[Image]", _size: int, _data: int) -> int:
            names.append(os.fsdecode(image.contents.name or b""))
            return 0

        arguments = (ctypes.POINTER(Image), ctypes.c_size_t, ctypes.c_void_p)
        ctypes.CDLL(None).dl_iterate_phdr(ctypes.CFUNCTYPE(ctypes.c_int, *arguments)(visit), None)
        return [name for name in names if os.sep in name]  # not the program, nor the vDSO


def watch_standard_library() -> set[str]:
    """A set that grows by whatever Python loads for itself, such as OpenSSL for hashlib."""
    pythons_own = set(loaded_libraries())
    create_module = ExtensionFileLoader.create_module

    def watched(loader: ExtensionFileLoader, spec: ModuleSpec) -> ModuleType:
        if spec.name not in sys.stdlib_module_names:
            return create_module(loader, spec)
        before = set(loaded_libraries())
        try:
            return create_module(loader, spec)
        finally:
            pythons_own.update(set(loaded_libraries()) - before)

    ExtensionFileLoader.create_module = watched  # type: ignore[assignment, method-assign]
    return pythons_own


def start_driver(library: str) -> set[str]:
    """Returns what NVIDIA's driver loads for itself, which differs from machine to machine."""
    before = set(loaded_libraries())
    ctypes.CDLL(library).cuInit(0)
    return set(loaded_libraries()) - before


def inside(path: str, folder: str) -> bool:
    return os.path.normcase(path).startswith(
        os.path.normcase(os.path.join(os.path.realpath(folder), ""))
    )


def describe(name: str, pythons_own: set[str], drivers_own: set[str]) -> dict[str, str]:
    path = os.path.realpath(name)
    system_folders = {
        "win32": [os.environ.get("SYSTEMROOT", "C:\\Windows")],
        "darwin": ["/usr/lib", "/System"],
    }
    if inside(path, sys.prefix):
        place = "environment"
        path = os.path.relpath(path, os.path.realpath(sys.prefix)).replace(os.sep, "/")
    elif name in drivers_own:
        place = "driver"
    elif any(inside(path, folder) for folder in system_folders.get(sys.platform, [])):
        place = "system"
    elif name in pythons_own or (sys.platform == "win32" and inside(path, sys.base_prefix)):
        place = "python"
    else:
        place = "elsewhere"
    return {"name": os.path.basename(name), "path": path, "place": place}


def run_smoke_test(entry_point: str, *, gpu: bool) -> None:
    module, _, attribute = entry_point.partition(":")
    test = attrgetter(attribute.strip())(importlib.import_module(module.strip()))
    result = test(gpu=gpu)
    # Calling any of these runs none of the body.
    if isinstance(test, type) or isinstance(result, Awaitable | Generator | AsyncGenerator):
        getattr(result, "close", bool)()
        sys.exit(
            f"{entry_point} never ran: calling it only made an object of the type "
            f"{type(result).__name__}. Make it a plain function."
        )
    if result is False:
        sys.exit(f"{entry_point} returned False.")


def load(target: str, what: str, own: set[str], *, may_need_extra: bool) -> object:
    """`target` is written as an entry point's. `own` are the pair's top-level names."""
    module, _, attribute = target.partition("[")[0].replace(" ", "").partition(":")
    try:
        loaded = importlib.import_module(module)
        return attrgetter(attribute)(loaded) if attribute else loaded
    except Exception as error:
        lacking = error.name if isinstance(error, ModuleNotFoundError) else None
        if may_need_extra and lacking and lacking.partition(".")[0] not in own:
            return None
        raise ImportError(f"{what} does not load.") from error


def load_the_rest(request: dict[str, Any]) -> None:
    own = {name.partition(".")[0] for name in (*request["modules"], request["library"])}
    for module in request["extensions"]:
        load(module, f"The module {module}", own, may_need_extra=True)
    for group, name, target in request["entry_points"]:
        if group in ("console_scripts", "gui_scripts"):
            loaded = load(target, f"The script {name}", own, may_need_extra="[" in target)
            if loaded is not None and not callable(loaded):
                raise TypeError(f"The script {name} is {target}, which is no function.")
        elif target.replace(":", ".").partition(".")[0].strip() in own:
            # A plug-in may import its host, which its user has and we do not.
            load(target, f"The entry point {name} of {group}", own, may_need_extra=True)


def main(request_file: str, answer_file: str) -> None:
    if sys.platform != "win32":  # where it would also report exceptions that are handled
        faulthandler.enable()
    with open(request_file, encoding="utf-8") as file:
        request = json.load(file)
    pythons_own = watch_standard_library()

    # The thin package comes first: it has to load the library by itself.
    for module in request["modules"]:
        importlib.import_module(module)
    importlib.import_module(request["library"]).load_library()
    load_the_rest(request)

    drivers_own = start_driver(request["driver"]) if request["gpu"] else set()
    for entry_point in request["smoke_tests"]:
        run_smoke_test(entry_point, gpu=request["gpu"])

    libraries = [describe(name, pythons_own, drivers_own) for name in loaded_libraries()]
    with open(answer_file, "w", encoding="utf-8") as file:
        json.dump(libraries, file)


def show(_kind: object, error: BaseException, _trace: object) -> None:
    """A traceback without the probes' frames, or those of the import machinery."""
    import traceback

    shown = traceback.TracebackException.from_exception(error)
    shown.stack[:] = [
        frame
        for frame in shown.stack
        if os.path.dirname(frame.filename) != os.path.dirname(__file__)
        and "importlib" not in frame.filename
    ]
    sys.stderr.writelines(shown.format())


if __name__ == "__main__":
    sys.excepthook = show
    main(*sys.argv[1:])
