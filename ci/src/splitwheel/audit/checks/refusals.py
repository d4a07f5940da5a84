"""What a system refuses, whatever else is installed: layouts of binaries, modes and paths."""

import re
import unicodedata
from collections.abc import Iterator

from splitwheel.audit.contents.scanned import Native, Scanned
from splitwheel.audit.findings import Fault, Finding
from splitwheel.audit.linker.linkage import Linkage
from splitwheel.audit.rules import Rule
from splitwheel.common.phrases import listed

# glibc's spare static TLS for everything that a process opens later, and what alignment can add.
STATIC_TLS_BYTES = 1664 + 64
NO_EXECUTABLE_STACK_FROM, ANY_ALIGNMENT_FROM = 41, 35  # minor versions of glibc

# Windows allows 259 characters, of which the shortest usual site-packages takes these.
_WINDOWS_PATH = 259 - len("C:\\Python311\\Lib\\site-packages\\")
_NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*]|[. ](/|$)|(^|/)(con|prn|aux|nul|com[1-9]|lpt[1-9])(\.|/|$)', re.IGNORECASE
)
_NAME_BYTES = 255


def faults(native: Native, linkage: Linkage) -> Iterator[Fault]:
    binary, glibc = native.binary, linkage.host.glibc if linkage.host else None
    if binary.page_size is None:
        return
    yield from _alignment(native, binary.page_size, glibc)
    if binary.kind != "library":  # the kernel sets up a program's stack and thread-local data
        return
    if binary.executable_stack and (glibc is None or glibc >= NO_EXECUTABLE_STACK_FROM):
        yield Fault(
            Rule.EXECUTABLE_STACK,
            Rule.EXECUTABLE_STACK_OPTIONAL,
            f"It asks for an executable stack, so glibc 2.{NO_EXECUTABLE_STACK_FROM} and later "
            "(Debian 13, Ubuntu 25.04) refuse to open it.",
            "Link with `-Wl,-z,noexecstack`, or run `patchelf --clear-execstack` on it. The usual "
            "cause is an assembly file without a .note.GNU-stack section.",
            "needs",
            f"glibc before 2.{NO_EXECUTABLE_STACK_FROM}, or `patchelf --clear-execstack` on it",
        )
    if binary.static_tls > STATIC_TLS_BYTES or _crosses_the_tls_limit(native, linkage):
        total = _static_tls(native, linkage)
        yield Fault(
            Rule.STATIC_TLS,
            Rule.STATIC_TLS_OPTIONAL,
            f"With its libraries it needs {total:,} bytes of static thread-local storage, and "
            "glibc keeps about 1,700: `cannot allocate memory in static TLS block`.",
            "Build without -ftls-model=initial-exec (jemalloc: --disable-initial-exec-tls).",
        )


def _static_tls(native: Native, linkage: Linkage) -> int:
    return sum(loaded.binary.static_tls for loaded in linkage.closure([native]))


def _crosses_the_tls_limit(native: Native, linkage: Linkage) -> bool:
    """Whether its libraries are too much together, though each can be opened alone."""
    below = [link.target for link in linkage.links(native) if link.target]
    return _static_tls(native, linkage) > STATIC_TLS_BYTES and all(
        _static_tls(library, linkage) <= STATIC_TLS_BYTES for library in below
    )


def _alignment(native: Native, page_size: int, glibc: int | None) -> Iterator[Fault]:
    sometimes = Rule.MISALIGNED_SOMETIMES
    order = "Strip a binary before patchelf changes it, not after."
    if page_size < 4096:
        message = "A segment's address and offset are not page-aligned, so it cannot be mapped."
        yield Fault(Rule.MISALIGNED, sometimes, message, order)
    elif native.binary.misaligned and (glibc or 0) < ANY_ALIGNMENT_FROM:
        need = f"glibc 2.{ANY_ALIGNMENT_FROM} or later"
        message = f"A segment is not aligned as it says, which only {need} accepts."
        yield Fault(sometimes, sometimes, message, order, "needs", need)
    elif native.binary.machine == "aarch64" and page_size < 2**16:
        yield Fault(
            sometimes,
            sometimes,
            f"It is laid out for pages of {page_size >> 10} KiB, so it does not load on kernels "
            "with 64 KiB pages, as on NVIDIA Grace and RHEL 8.",
            "Link with `-Wl,-z,max-page-size=65536`, and give patchelf `--page-size 65536`.",
            "needs",
            f"a kernel with pages of {page_size >> 10} KiB",
        )


def run_bits(scanned: Scanned) -> Iterator[Finding]:
    for native in scanned.natives:
        is_program = (native.binary.system, native.binary.kind) == ("linux", "executable")
        is_opened = native.is_extension or ".so" in native.name
        if is_program and not is_opened and not native.member.is_executable:
            yield native.finding(
                Rule.NO_RUN_BIT,
                "It is a program without its run bit, so starting it ends in `Permission denied`.",
                "Give it mode 755 before the wheel is packed; CMake's install(PROGRAMS) does.",
            )


def paths(scanned: Scanned) -> Iterator[Finding]:
    systems = {platform.system for platform in scanned.platforms} or {"win32", "darwin"}
    installed = [member.installed.lstrip("./") for member in scanned.wheel.members.values()]
    problems = {
        f"has a part longer than {_NAME_BYTES} bytes, which no usual file system holds": [
            path for path in installed if max(map(len, path.encode().split(b"/"))) > _NAME_BYTES
        ]
    }
    if "win32" in systems:
        problems["passes Windows' 260 characters in any usual site-packages"] = [
            path for path in installed if len(path) > _WINDOWS_PATH
        ]
        problems["has a name or a character that Windows forbids"] = [
            path for path in installed if _NOT_ON_WINDOWS.search(path)
        ]
    if systems & {"win32", "darwin"}:
        first: dict[str, str] = {}
        problems["is the same as another on Windows and macOS, which ignore letter case"] = [
            name
            for name in scanned.wheel.members
            if first.setdefault(unicodedata.normalize("NFC", name).lower(), name) != name
        ]
    for problem, found in problems.items():
        if found:
            more = f" Likewise {listed(found[1:], 2)}." if found[1:] else ""
            message = f"The path {problem}.{more}"
            yield scanned.finding(Rule.UNPORTABLE_PATH, message, "Rename it.", found[0])
