"""Which extensions of the processor a library needs, beyond those that a wheel's tag promises."""

import os
import re
from functools import cache

from splitwheel_backend.install import binaries
from splitwheel_backend.install.binaries import Linked
from splitwheel_backend.install.buildtree import BuildTree

_X86 = (
    *("SSE3", "SSSE3", "SSE4_1", "SSE4_2", "POPCNT", "AES", "PCLMUL", "AVX", "F16C", "FMA"),
    *("LZCNT", "BMI", "BMI2", "AVX2", "SHA", "AVX512F", "AMX_TILE"),
)
_ARM = (
    *("CRC32", "CRYPTO", "ATOMICS", "FP16_VECTOR_ARITHMETIC", "DOTPROD", "BF16", "MATMUL_INT8"),
    *("SVE", "SVE2"),
)
# The macro by which a compiler says that it may use each. The newest come last.
_MACROS = {f"__{name}__": name for name in _X86} | {f"__ARM_FEATURE_{name}": name for name in _ARM}

# Also inside nvcc's -Xcompiler=-O2,-mavx2. Options that choose no instructions are left out.
_FLAG = re.compile(
    r"""(?<![^\s,="'])-m(?:arch=[\w.+-]+|cpu=[\w.+-]+"""
    r"|(?:no-)?(?:s?sse|avx|amx|fma|f16c|bmi|lzcnt|popcnt|aes|pclmul|sha\b)[\w.-]*)"
)
_MSVC_FLAG = re.compile(r"[/-]arch:(AVX\w*)")
_CPUID = b"\x0f\xa2"


def needed(library: Linked, build: BuildTree, everything: list[Linked]) -> list[str]:
    """Those that all of its sources are compiled for.

    Where only some sources are, the library is trusted to choose among them as it runs, provided
    that something in the wheel can ask what the processor has.
    """
    target = build.target_of(library.path)
    if target is None:
        return []
    compiler = tuple(build.compiler)
    own = [_enabled(compiler, flags) for flags in target.own_flags]
    every = [*own, *(_enabled(compiler, flags) for flags in target.other_flags)]
    if not any(every):
        return []
    if any(map(_asks_the_processor, everything)):
        found = frozenset.intersection(*(own or every))
    else:
        found = frozenset.union(*every)
    known = [*_X86, *_ARM]
    return [name for name in known if name in found] + sorted(found.difference(known))


def _enabled(compiler: tuple[str, ...], flags: str) -> frozenset[str]:
    options = tuple(_FLAG.findall(flags))
    return _ask(compiler, options) if options else frozenset(_MSVC_FLAG.findall(flags))


@cache
def _ask(compiler: tuple[str, ...], options: tuple[str, ...]) -> frozenset[str]:
    macros = binaries.run(*compiler, *options, "-dM", "-E", "-x", "c", os.devnull).split()
    return frozenset(_MACROS[word] for word in macros if word in _MACROS)


def _asks_the_processor(binary: Linked) -> bool:
    asks_the_system = not binary.imports.isdisjoint({"getauxval", "IsProcessorFeaturePresent"})
    return asks_the_system or _CPUID in binaries.section(binary.path, ".text")
