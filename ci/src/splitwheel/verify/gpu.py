"""Whether this machine has a GPU that a variant can run on."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from splitwheel.templates.backend.naming import cuda_major
from splitwheel.verify.hosts import Host, Unavailable

# The files that come with NVIDIA's driver and never in a wheel.
DRIVER = re.compile(r"(libcuda|libcudadebugger|libnvidia-[\w-]+|libnvcuvid|libdxcore)\.so[.\d]*")

# In a child process, since a broken driver can hang or crash whoever calls it.
_ASK_DRIVER = """
import ctypes, sys
try:
    driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
except OSError:
    sys.exit("this machine has no NVIDIA driver")
if status := driver.cuInit(0):
    sys.exit(f"the NVIDIA driver finds no GPU (cuInit returned {status})")
version, name = ctypes.c_int(), ctypes.create_string_buffer(256)
driver.cuDriverGetVersion(ctypes.byref(version))
driver.cuDeviceGetName(name, len(name), 0)
print(version.value // 1000, name.value.decode("ascii", "ignore"))
"""


@dataclass(frozen=True)
class Gpu:
    host: Host
    name: str
    newest_major: int

    def check_runs(self, variant: str) -> None:
        major = cuda_major(variant) or 0
        if major > self.newest_major:
            raise Unavailable(f"the driver runs CUDA {self.newest_major}, not CUDA {major}")


def find(host: Host, scratch: Path) -> Gpu:
    host = _with_driver(host, scratch / "driver")
    answer = host.run(host.python, "-I", "-c", _ASK_DRIVER, what="Asking NVIDIA's driver")
    if answer.status != 0:
        raise Unavailable(answer.stderr.strip() or "the NVIDIA driver crashed when asked for a GPU")
    major, _, name = answer.stdout.strip().partition(" ")
    return Gpu(host, name, int(major))


def _with_driver(host: Host, links: Path) -> Host:
    """In many containers only LD_LIBRARY_PATH leads to the driver. Keep that much of it."""
    folders = [Path(entry) for entry in os.environ.get("LD_LIBRARY_PATH", "").split(":") if entry]
    files = {
        file.name: file.absolute()
        for folder in reversed(folders)
        for file in folder.glob("lib*")
        if DRIVER.fullmatch(file.name)
    }
    if not files:
        return host
    links.mkdir()
    for name, file in files.items():
        (links / name).symlink_to(file)
    return replace(host, variables={**host.variables, "LD_LIBRARY_PATH": str(links)})
