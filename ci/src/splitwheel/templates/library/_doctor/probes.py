"""What runs in the doctor's child processes. Each fact is told at once, in case of a crash."""

import ctypes
import json
import os
import re
import sys
import warnings
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from .. import _loader
from .model import Problem

Tell = Callable[..., None]

_CAPABILITY = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
_MAX_GPUS = 64


def main(probe: str) -> None:
    channel = os.dup(1)
    os.dup2(2, 1)  # whatever a library prints goes nowhere
    if sys.platform == "win32":
        ctypes.WinDLL("kernel32").SetErrorMode(0x8003)  # no dialog boxes
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def tell(**facts: Any) -> None:
        os.write(channel, f"\n{json.dumps(facts)}\n".encode())

    {"load": _load, "driver": _driver}[probe](tell)
    tell(finished=True)
    os._exit(0)  # a driver's exit handlers may hang


def _load(tell: Tell) -> None:
    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "ctypes.dlopen" and arguments[0]:
            tell(opening=arguments[0], opened=_opened())

    sys.addaudithook(watch)
    install = _loader.installed()
    problems = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            _loader.load_library()
            for library in install.manifest["nvidia"]:
                if library["extra"]:
                    _loader.load_optional(library["extra"])
        except _loader.LoadError as error:
            problems.append(error._problem)
    for each in caught:
        if isinstance(each.message, Warning):
            problems += [one for one in each.message.args if isinstance(one, Problem)]
    tell(opened=_opened(), problems=[asdict(problem) for problem in problems])


def _opened() -> dict[str, tuple[str, str]]:
    return {name: (each.path, each.source) for name, each in _loader.opened.items()}


def _driver(tell: Tell) -> None:
    windows = sys.platform == "win32"
    name = "nvcuda.dll" if windows else "libcuda.so.1"
    # Named before it is opened, since opening it is enough to crash.
    for folder in [] if windows else os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep):
        if folder and os.path.isfile(candidate := os.path.join(folder, name)):
            tell(path=os.path.abspath(candidate))
            break
    try:
        cuda = ctypes.CDLL(name)
    except OSError as error:
        absent = isinstance(error, FileNotFoundError) or f"{name}: cannot open" in str(error)
        tell(absent=absent, error=str(error))
        return
    path = _loader.path_of(cuda, name)
    release = re.search(r"\.so\.(\d{3,}[\d.]*)$", os.path.realpath(path))
    tell(path=path, version=release and release[1])
    try:
        _ask_driver(cuda, tell)
    except AttributeError as error:  # not a driver at all
        tell(error=str(error))
    tell(finished=True)
    if not release:
        tell(version=_nvml_version("nvml.dll" if windows else "libnvidia-ml.so.1"))


def _ask_driver(cuda: ctypes.CDLL, tell: Tell) -> None:
    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        failed = cuda[function](ctypes.byref(answer), *arguments)
        return 0 if failed else max(answer.value, 0)

    if version := ask("cuDriverGetVersion"):
        tell(cuda=f"{version // 1000}.{version % 1000 // 10}")
    status = cuda.cuInit(0)
    tell(status=status)
    gpus = []
    for index in range(0 if status else min(ask("cuDeviceGetCount"), _MAX_GPUS)):
        device = ask("cuDeviceGet", index)
        name = ctypes.create_string_buffer(256)
        cuda.cuDeviceGetName(name, len(name) - 1, device)
        major, minor = (ask("cuDeviceGetAttribute", each, device) for each in _CAPABILITY)
        gpus.append({"name": name.value.decode(errors="replace"), "capability": f"{major}.{minor}"})
        tell(gpus=gpus)


def _nvml_version(name: str) -> str | None:
    text = ctypes.create_string_buffer(96)
    try:
        nvml = ctypes.CDLL(name)
        if nvml.nvmlInit_v2() == 0:
            nvml.nvmlSystemGetDriverVersion(text, len(text) - 1)
    except (OSError, AttributeError):
        return None
    return text.value.decode(errors="replace") or None
