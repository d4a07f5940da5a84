"""A wheel behaves as the project's plain install does, or its build says why not."""

import json
import os
import re
import shutil
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

import support
from splitwheel import toolkit
from splitwheel.build import build_ids, licences
from splitwheel_backend.binary import reader
from splitwheel_backend.model import manifest, platforms
from support import projects

SOURCES = {
    "seven.s": ".globl seven\nseven: movl $7, %eax\nret\n",
    "trampoline.c": "int apply(int (*f)(void));\n"
    "int outer(int n) { int inner(void) { return n; } return apply(inner); }\n"
    "__attribute__((noipa)) int apply(int (*f)(void)) { return f(); }\n",
    "asks.s": '.section .note.GNU-stack,"x",@progbits\n',
    "wide.c": "__attribute__((constructor)) static void stop(void) { __builtin_trap(); }\n",
    "crash.c": "static __attribute__((noipa)) int deep_inside(int *p) { return *p; }\n"
    "int crash(void) { return deep_inside(0) + 1; }\n"
    "const char *tables(void) { return TABLES; }\nconst char *file(void) { return __FILE__; }\n"
    "int outside(void);\nint through(void) { return outside(); }\n",
    "empty.c": "typedef int nothing;\n",
    "likeConfig.cmake": "include(CMakeFindDependencyMacro)\nfind_dependency(Threads)\n"
    "find_dependency(tracer)\n",
}
CMAKE = """
enable_language(ASM)
target_sources(like PRIVATE seven.s crash.c)
target_compile_definitions(like PRIVATE TABLES="${CMAKE_INSTALL_PREFIX}/share/tables")
target_link_options(like PRIVATE -ffast-math)
target_link_directories(like PRIVATE $ENV{OUTSIDE}/known/lib $ENV{OUTSIDE}/unknown/lib)
target_link_libraries(like PRIVATE known unknown)

add_library(like_wide like.c wide.c seven.s crash.c)
target_compile_definitions(like_wide PRIVATE TABLES="tables")
target_compile_options(like_wide PRIVATE -mavx512f)
target_link_libraries(like_wide PRIVATE $ENV{OUTSIDE}/known/lib/libknown.so)
add_library(fast empty.c)
target_compile_options(fast PRIVATE -march=x86-64-v3 -mno-fma)
add_library(nested trampoline.c)
add_library(noted empty.c asks.s)
add_library(asked empty.c)
target_link_options(asked PRIVATE LINKER:-z,execstack)
install(TARGETS like_wide fast)
install(TARGETS nested noted asked DESTINATION lib/stack)
install(FILES likeConfig.cmake DESTINATION lib/cmake/like)
install(FILES $ENV{OUTSIDE}/libflush.so DESTINATION lib/prebuilt)
"""
WAIVER = '\n[[tool.splitwheel.waivers]]\ncode = "executable-stack"\nreason = "It is needed."\n'


@dataclass(frozen=True)
class Built:
    project: projects.Project
    variables: dict
    said: str
    site: Path
    debug_files: Path

    def python(self, code, *launcher):
        command = [*launcher, sys.executable, "-c", f"import like\n{code}"]
        return support.run(*command, env={"PYTHONPATH": self.site}).stdout

    def warnings(self, code):
        return [line for line in self.said.splitlines() if line.startswith(f"warning {code} ")]


def outside_library(file, source, *flags):
    file.parent.mkdir(parents=True, exist_ok=True)
    (code := file.with_suffix(".c")).write_text(source)
    compiler = toolkit.toolchain(platforms.native(), None).variables["CC"]
    support.run(compiler, "-shared", "-fPIC", f"-Wl,-soname,{file.name}", code, *flags, "-o", file)
    return compiler


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("like")
    outside = folder / "outside"
    cc = outside_library(outside / "known/lib/libknown.so", "int outside(void) { return 5; }")
    (outside / "known/LICENSE").write_text("You may copy libknown.\n")
    outside_library(outside / "unknown/lib/libunknown.so", "")
    start_up = support.run(cc, "-print-file-name=crtfastmath.o").stdout.strip()
    outside_library(outside / "libflush.so", "", start_up, "-s")

    project = projects.tiny(folder, "like")
    for name, text in SOURCES.items():
        (project.library / name).write_text(text)
    project.append("liblike/CMakeLists.txt", CMAKE)
    project.append("liblike/pyproject.toml", WAIVER)
    search = os.pathsep.join(str(outside / name / "lib") for name in ("known", "unknown"))
    variables = {"OUTSIDE": outside, "LD_LIBRARY_PATH": search}
    said = project.build("cpu", "--debug-files", folder / "debug", env=variables).stderr
    for wheel in project.wheels():
        shutil.unpack_archive(wheel, folder / "site", "zip")
    return Built(project, variables, said, folder / "site", folder / "debug")


def test_an_executable_stack_is_cleared_only_where_nothing_needs_it(built):
    libraries = built.site.glob("liblike/lib/**/*.so*")
    asking = {file.name for file in libraries if reader.read_path(file).executable_stack}
    assert asking == {"libnested.so", "libnoted.so", "libasked.so"}
    assert built.python("import ctypes; print(ctypes.CDLL('liblike.so.1').seven())") == "7\n"


def test_a_library_for_another_processor_waits_to_be_asked_for(built):
    assert "like_wide" not in built.python("print(open('/proc/self/maps').read())")
    (warning,) = built.warnings("not-loaded")
    assert "liblike_wide.so" in warning


def test_instructions_beyond_the_baseline_are_named(built):
    (warning,) = built.warnings("cpu-baseline")
    assert re.search(r"libfast\.so: It is compiled for AVX2, ", warning)
    entries = manifest.find(built.site / "liblike")["libraries"]
    needs = {entry["name"]: entry["instructions"] for entry in entries}
    assert needs["liblike.so.1"] == []
    assert "AVX512F" in needs["liblike_wide.so"]
    assert "FMA" not in needs["libfast.so"]


def test_fast_math_leaves_the_process_alone_or_is_reported(built):
    assert built.python("import sys; print(sys.float_info.min / 2 > 0)") == "True\n"
    (warning,) = built.warnings("fast-math")
    assert "prebuilt/libflush.so: " in warning


def test_a_compiled_in_prefix_is_reported_and_a_source_files_name_is_not(built):
    (warning,) = built.warnings("compiled-in-path")
    assert "liblike.so.1: " in warning
    assert warning.endswith("no user has: the install prefix/share/tables.")


def test_a_cmake_dependency_that_no_toolchain_brings_is_named(built):
    (warning,) = built.warnings("cmake-dependency")
    assert "requires tracer, which" in warning


def test_a_vendored_librarys_licence_ships_or_is_asked_for(built):
    (info,) = built.site.glob("liblike_cpu-*.dist-info")
    assert (
        info / "licenses/vendored/libknown.so/LICENSE"
    ).read_text() == "You may copy libknown.\n"
    components = json.loads((info / "sboms/splitwheel.cdx.json").read_text())["components"]
    (known,) = [item for item in components if item["name"].startswith("libknown")]
    assert known["licenses"] == [{"license": {"name": "the terms in LICENSE"}}]
    assert re.search(r"note vendored-licence \S+libknown.* the terms in LICENSE", built.said)
    (warning,) = built.warnings("vendored-licence")
    assert "libunknown" in warning


def test_conda_and_debian_know_their_licences():
    cc = toolkit.toolchain(platforms.native(), None).variables["CC"]
    gomp = licences.of(
        Path(support.run(cc, "-print-file-name=libgomp.so").stdout.strip()).resolve()
    )
    assert gomp.name == "GPL-3.0-only WITH GCC-exception-3.1"
    assert any(b"GCC RUNTIME LIBRARY EXCEPTION" in text for text in gomp.texts.values())
    if not shutil.which("dpkg-query"):
        pytest.skip("The rest needs a system of Debian's family.")
    systems = Path(support.run("/usr/bin/cc", "-print-file-name=libgcc_s.so.1").stdout.strip())
    assert b"GNU GENERAL PUBLIC LICENSE" in b"".join(licences.of(systems).texts.values())


def test_gdb_names_the_frames_of_a_crash_only_with_the_debug_files(built, tmp_path):
    if not (gdb := shutil.which("gdb")):
        pytest.skip("gdb is not on PATH (Debian's package: gdb)")
    (archive,) = built.debug_files.iterdir()
    assert archive.name == built.project.wheels()[0].with_suffix(".debug.zip").name
    assert "libflush.so gets no debug file" in " ".join(built.said.split())

    def backtrace():
        setting = f"set debug-file-directory {tmp_path}"
        launcher = [gdb, "-nx", "-batch", "-iex", setting, "-ex", "run", "-ex", "bt 2", "--args"]
        return built.python("import ctypes; ctypes.CDLL('liblike.so.1').crash()", *launcher)

    assert "deep_inside" not in backtrace()
    shutil.unpack_archive(archive, tmp_path)
    assert re.search(r"#0 .*deep_inside .*crash\.c:1\n#1 .*crash .*crash\.c:2", backtrace())


def test_debug_files_leave_the_wheel_as_it_is_and_debug_keeps_the_symbols(tmp_path):
    project = projects.tiny(tmp_path, "symbols")

    def library(*options):
        project.build("cpu", *options)
        with zipfile.ZipFile(project.wheels()[0]) as wheel:
            return Path(
                wheel.extract("libsymbols/lib/libsymbols.so.1", tmp_path / str(len(options)))
            )

    plain = library()
    assert len(build_ids.of(plain)) == 40
    assert {".symtab", ".debug_info"}.isdisjoint(build_ids.sections(plain))
    assert library("--debug-files", tmp_path / "debug").read_bytes() == plain.read_bytes()

    project.append("libsymbols/pyproject.toml", '\n[tool.splitwheel.budgets]\nlibrary = "1 kB"\n')
    with_symbols = library("--debug")
    assert {".symtab", ".debug_info"} <= build_ids.sections(with_symbols).keys()
    assert build_ids.of(with_symbols) != build_ids.of(plain)

    refused = project.build("cpu", "--debug-files", project.out / "debug", check=False)
    assert "uploaded" in refused.stderr
    assert "--debug-files" in refused.stderr


@pytest.mark.parametrize(
    ("cmake", "cause"),
    [
        ("", r"missing-symbol.*outside"),
        ("target_link_libraries(fails PRIVATE {outside})", r"libaway.so could not be located, and"),
    ],
)
def test_a_library_that_cannot_load_fails_the_build_with_its_cause(tmp_path, cmake, cause):
    outside = tmp_path / "away/libaway.so"
    outside_library(outside, "int outside(void) { return 5; }")
    project = projects.tiny(tmp_path, "fails")
    project.append("libfails/fails.c", "int outside(void);\nint call(void) { return outside(); }\n")
    project.append("libfails/CMakeLists.txt", cmake.format(outside=outside))
    result = project.build("cpu", check=False)
    assert re.search(cause, " ".join(result.stderr.split()))
    assert "Traceback" not in result.stderr
    assert (result.returncode, project.wheels()) == (1, [])


COMPILE = """
#include <nvrtc.h>
int compile(void) {
  nvrtcProgram program;
  nvrtcCreateProgram(&program, "__global__ void nothing() {}", "nothing.cu", 0, 0, 0);
  return nvrtcCompileProgram(program, 0, 0);
}
"""


@pytest.mark.slow
def test_nvrtc_finds_its_builtins(tmp_path):
    project = projects.tiny(tmp_path, "jit")
    project.append("libjit/jit.c", COMPILE)
    linking = "find_package(CUDAToolkit REQUIRED)\ntarget_link_libraries(jit PRIVATE CUDA::nvrtc)\n"
    project.append("libjit/CMakeLists.txt", linking)
    runtime = '"nvidia-cuda-runtime>='
    project.replace("dependencies.yaml", runtime, f'"nvidia-cuda-nvrtc==13.0.88", {runtime}')
    project.build("cu13")
    venv = support.Venv.create(tmp_path / "venv")
    venv.install_with("uv", *project.wheels())
    assert venv.run("-c", "import jit; print(jit.library.compile())").stdout == "0\n"
