"""Loads the libraries that _manifest.py lists. Managed by splitwheel: edits are overwritten.

This runs whenever the package is used, so it imports little beyond ctypes. Whatever explains a
failure lives in _doctor and is imported only then.
"""

from __future__ import annotations

import _thread
import ctypes
import os
import struct
import sys

TYPE_CHECKING = False  # importing typing would cost more than the whole load
if TYPE_CHECKING:
    from typing import BinaryIO

    from ._doctor import explain
    from ._doctor.model import Library, Manifest, NvidiaLibrary, Problem
else:

    class _ImportedAtFirstUse:
        def __getattr__(self, name):
            from ._doctor import explain

            return getattr(explain, name)

    explain = _ImportedAtFirstUse()

PACKAGE = __name__.rpartition(".")[0]
SEARCH_VARIABLE = {"win32": "PATH", "darwin": "DYLD_LIBRARY_PATH"}.get(
    sys.platform, "LD_LIBRARY_PATH"
)


class LoadError(ImportError):
    """The library cannot be used. The message names the cause and the cure."""

    __module__ = PACKAGE
    _problem: Problem


class Opened:
    """A library in this process. `source` is "wheel", "system" or "process" (it was there)."""

    def __init__(self, handle: ctypes.CDLL, path: str, source: str) -> None:
        self.handle, self.path, self.source = handle, path, source


class Install:
    """This package on disk."""

    def __init__(self, manifest: Manifest, root: str) -> None:
        self.manifest, self.root = manifest, root
        self.site = os.path.dirname(root)
        self.switch = normalise(manifest["name"]).upper() + "_PREFER_SYSTEM"
        # Where delocate, or auditwheel and delvewheel, put the libraries that they vendor.
        beside = os.path.join(self.site, manifest["distribution"].replace("-", "_") + ".libs")
        self.vendored = self.path(".dylibs") if sys.platform == "darwin" else beside

    def path(self, relative: str) -> str:
        return os.path.normpath(os.path.join(self.root, relative))


opened: dict[str, Opened] = {}
_install: Install | None = None
_handle: ctypes.CDLL | None = None
_lock = _thread.RLock()


def load_library(*, version: str | None = None) -> ctypes.CDLL:
    """Load the library and all that it needs, once, and return its handle.

    A package that works with only one version of the library passes that as `version`.
    Raises LoadError. Makes no call to the GPU driver.
    """
    global _handle
    with _lock:
        install = installed()
        if _handle is None and is_overlaid(install):
            raise explain.overlaid(install).error()
        if version is not None and version != install.manifest["version"]:
            raise explain.other_version(install, version).error()
        if _handle is None:
            _handle = _load(install)
        return _handle


def load_optional(extra: str) -> bool:
    """Load the NVIDIA libraries of one of the wheel's extras. False if it is not installed.

    Raises LoadError if it is installed and cannot be loaded.
    """
    with _lock:
        install = installed()
        wanted = [each for each in install.manifest["nvidia"] if each["extra"] == extra]
        absent = [each for each in wanted if each["name"] not in opened]
        if not all(find_nvidia(install, each) or in_process(each["name"]) for each in absent):
            return False
        if absent:
            load_library()
        for library in absent:
            _load_nvidia(install, library)
        return bool(wanted)


def get_include() -> str:
    """The folder to put on the compiler's include path."""
    return installed().path("include")


def get_lib_dir() -> str:
    """The folder that holds what a linker needs."""
    return installed().path("lib")


def get_cmake_dir() -> str:
    """The folder to put on CMAKE_PREFIX_PATH."""
    install = installed()
    return install.path(install.manifest["cmake_dir"] or ".")


def installed() -> Install:
    global _install
    if _install is None:
        try:
            module = __import__(f"{PACKAGE}._manifest", fromlist=["MANIFEST"])
            # Not this file's folder: in an editable install, that is the source tree.
            root = os.path.dirname(os.path.abspath(str(module.__file__)))
            _install = Install(module.MANIFEST, root)
        except Exception as error:  # a damaged file may raise anything
            raise explain.no_manifest(error).error() from None
    return _install


def normalise(name: str) -> str:
    return name.lower().replace("-", "_").replace(".", "_")


def distributions_in(folder: str) -> dict[str, str]:
    """The normalised names of what is installed in `folder`, and their .dist-info folders."""
    found: dict[str, str] = {}
    for entry in _entries(folder):
        if entry.endswith(".dist-info"):
            name, info = normalise(entry.partition("-")[0]), os.path.join(folder, entry)
            # `pip install --upgrade --target` leaves the previous version's behind.
            if name not in found or os.lstat(info).st_mtime > os.lstat(found[name]).st_mtime:
                found[name] = info
    return found


def variants_in(folder: str, name: str) -> dict[str, str]:
    """The variants of `name` in `folder`, even those that this release does not know."""
    found, wanted = {}, normalise(name)
    for distribution, info in distributions_in(folder).items():
        base, _, variant = distribution.rpartition("_")
        if base == wanted and (variant == "cpu" or (variant[:2] == "cu" and variant[2:].isdigit())):
            found[variant] = info
    return found


def is_overlaid(install: Install) -> bool:
    """Whether another variant, which owns the same files, is installed in the same folder."""
    variants = variants_in(install.site, install.manifest["name"])
    return any(variant != install.manifest["variant"] for variant in variants)


def prefers_system(install: Install) -> bool:
    value = os.environ.get(install.switch, "").strip().lower()
    if value in ("", "0", "false", "no", "off"):
        return False
    if value in ("1", "true", "yes", "on"):
        return True
    raise explain.bad_switch(install).error()


def nvidia_places(install: Install, library: NvidiaLibrary) -> list[str]:
    """Where NVIDIA's wheel may have put `library`: beside this package, or on the import path."""
    folders = [install.site]
    for entry in sys.path:
        # `python -m` puts the current folder on the path. It counts only if the wheel is there.
        if (
            isinstance(entry, str)
            and os.path.isabs(entry)
            and entry not in folders
            and (
                not same_file(entry, os.curdir)
                or normalise(library["distribution"]) in distributions_in(entry)
            )
        ):
            folders.append(entry)
    return [os.path.join(each, *library["folder"].split("/"), library["name"]) for each in folders]


def find_nvidia(install: Install, library: NvidiaLibrary) -> str | None:
    return next(filter(os.path.lexists, nvidia_places(install, library)), None)


def same_file(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except (OSError, ValueError):
        return False


def _entries(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (OSError, ValueError):
        return []


def _load(install: Install) -> ctypes.CDLL:
    system_first = prefers_system(install)
    for name in _entries(install.vendored):
        if ".so" in name or name.lower().endswith((".dll", ".dylib")):
            _check(install, os.path.join(install.vendored, name))
    _register(install.vendored)
    for dependency in install.manifest["nvidia"]:
        if dependency["extra"] is None:
            _load_nvidia(install, dependency)
    libraries = install.manifest["libraries"]
    for library in libraries:
        if library["name"] not in opened:
            opened[library["name"]] = _load_own(install, library, system_first)
    return opened[libraries[-1]["name"]].handle


def _load_own(install: Install, library: Library, system_first: bool) -> Opened:
    name, path = library["name"], install.path(library["path"])
    found = in_process(name)
    if found is None and system_first:
        try:
            found = _from_system(install, name)
        except OSError as error:
            explain.no_system_library(install, name, error)
    if found is None:
        return _open(install, path, "wheel")
    if not same_file(found.path, path):
        explain.require_compatible(install, library, found, chosen=system_first)
    return found


def _load_nvidia(install: Install, library: NvidiaLibrary) -> None:
    name = library["name"]
    found = opened.get(name) or in_process(name)
    if found is None and (path := _beside_sibling(install, library)):
        found = _open(install, path, "system")
    if found is None and (path := find_nvidia(install, library)):
        found = _open(install, path, "wheel")
    try:
        opened[name] = found or _from_system(install, name)
    except OSError as error:
        raise explain.no_nvidia_library(install, library, error).error() from None


def _beside_sibling(install: Install, library: NvidiaLibrary) -> str | None:
    """cuBLAS must come from the same installation as a cuBLASLt that someone else loaded."""
    for other in install.manifest["nvidia"]:
        sibling = opened.get(other["name"])
        if (
            sibling
            and sibling.source != "wheel"
            and other["distribution"] == library["distribution"]
        ):
            path = os.path.join(os.path.dirname(sibling.path), library["name"])
            if os.path.exists(path) and not same_file(path, find_nvidia(install, library) or ""):
                return path
    return None


def _from_system(install: Install, name: str) -> Opened:
    """The system's library of exactly this name. Raises the system loader's OSError."""
    value = os.environ.get(SEARCH_VARIABLE)
    folders = value.split(os.pathsep) if value else []
    holders = [each for each in folders if os.path.isfile(os.path.join(each, name))]
    for folder in filter(os.path.isabs, holders):
        return _open(install, os.path.join(folder, name), "system")
    # Given a bare name, Linux would follow a relative entry, and macOS tries the current folder.
    if (holders and sys.platform != "win32") or (sys.platform == "darwin" and os.path.isfile(name)):
        raise PermissionError(f"A {name} in or below the current folder was ignored.")
    handle = ctypes.CDLL(name)
    return Opened(handle, path_of(handle, name), "system")


def _open(install: Install, path: str, source: str) -> Opened:
    _check(install, path)
    _register(os.path.dirname(path))
    try:
        return Opened(ctypes.CDLL(path, ctypes.RTLD_LOCAL), path, source)
    except (OSError, UnicodeError) as error:  # ctypes may fail to decode the system's message
        raise explain.refused(install, path, error).error() from None


def _check(install: Install, path: str) -> None:
    if fault := damage(path):
        raise explain.damaged(install, path, fault).error()


def damage(path: str) -> str | None:
    """What is wrong with a library's file. Mapping a truncated one would end in SIGBUS.

    The sizes come from the file's own headers, as repair tools and strip change it after the build.
    """
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            try:
                needed = _extent(file, size)
            except struct.error:
                return f"is truncated: its headers do not fit in its {size} bytes"
    except FileNotFoundError:
        return "is missing"
    except OSError as error:
        return f"cannot be read: {error.strerror}"
    if needed is None:
        return "is not a shared library"
    return f"is truncated: it has {size} of at least {needed} bytes" if size < needed else None


def _extent(file: BinaryIO, size: int) -> int | None:
    """Where the last part that the headers describe ends. None for an unknown format."""

    def read(layout: str, offset: int) -> tuple[int, ...]:
        file.seek(min(offset, size))
        return struct.unpack(layout, file.read(struct.calcsize(layout)))

    (magic,) = read(">I", 0)
    if magic == 0x7F454C46:  # ELF
        if read("BB", 4) != (2, 1):  # not 64-bit little-endian: the system loader will say so
            return 0
        segments, sections, step, count, section_size, section_count = read("<QQ6xHHHH", 32)
        ends = [sum(read("<8xQ16xQ", segments + step * index)) for index in range(count)]
        return max([sections + section_size * section_count, *ends])
    if magic >> 16 == 0x4D5A:  # PE
        (header,) = read("<I", 60)
        count, optional = read("<6xH12xH", header)
        table = header + 24 + optional
        return max([table, *(sum(read("<16xII", table + 40 * index)) for index in range(count))])
    if magic == 0xCAFEBABE:  # universal Mach-O
        return max(sum(read(">8xII", 8 + 20 * index)) for index in range(read(">I", 4)[0]))
    if magic == 0xCFFAEDFE:  # Mach-O
        end, offset = 0, 32
        for _ in range(read("<H", 16)[0]):
            command, length = read("<II", offset)
            if command == 0x19:  # LC_SEGMENT_64
                end = max(end, sum(read("<40xQQ", offset)))
            offset += length
        return end
    return None


if sys.platform == "win32":
    _kernel32 = ctypes.WinDLL("kernel32")  # our own, since we set prototypes on it
    _kernel32.GetModuleHandleW.restype = ctypes.c_void_p

    def in_process(name: str) -> Opened | None:
        if not _kernel32.GetModuleHandleW(name):
            return None
        handle = ctypes.CDLL(name)  # finds the loaded module first, and keeps it loaded
        return Opened(handle, path_of(handle, name), "process")

    def path_of(handle: ctypes.CDLL, name: str) -> str:
        buffer = ctypes.create_unicode_buffer(32768)
        _kernel32.GetModuleFileNameW(ctypes.c_void_p(handle._handle), buffer, len(buffer))
        return buffer.value or name

    def _register(folder: str) -> None:
        """Python does not search PATH for the DLLs that an extension or another DLL needs."""
        if os.path.isdir(folder):
            os.add_dll_directory(folder)

else:

    def in_process(name: str) -> Opened | None:
        """The library of this name that the process holds already, from wherever it came."""
        try:
            handle = ctypes.CDLL(_image(name) if sys.platform == "darwin" else name, os.RTLD_NOLOAD)
        except (OSError, UnicodeError):
            return None
        return Opened(handle, path_of(handle, name), "process")

    def path_of(handle: ctypes.CDLL, name: str) -> str:
        if sys.platform == "darwin":
            return _image(name)
        link_map = ctypes.POINTER(ctypes.c_char_p)()  # its second word is the file's name
        ctypes.CDLL(None).dlinfo(ctypes.c_void_p(handle._handle), 2, ctypes.byref(link_map))
        return os.path.abspath(os.fsdecode(link_map[1])) if link_map else name

    def _image(name: str) -> str:
        """macOS knows a loaded library by its path, not by its name."""
        dyld = ctypes.CDLL(None)
        dyld._dyld_get_image_name.restype = ctypes.c_char_p
        paths = (dyld._dyld_get_image_name(index) for index in range(dyld._dyld_image_count()))
        found = (each for each in paths if each and os.fsdecode(os.path.basename(each)) == name)
        return os.fsdecode(next(found, name))

    def _register(folder: str) -> None:
        """A loaded library satisfies every later request for its name, so no folder is needed."""

    def _new_lock() -> None:
        global _lock
        _lock = _thread.RLock()

    # The thread that held the lock does not exist in a forked child.
    os.register_at_fork(after_in_child=_new_lock)
