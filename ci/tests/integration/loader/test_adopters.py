"""The same loader in someone else's project: several libraries, and more of NVIDIA's."""

import os
import shlex
from types import SimpleNamespace

import pytest

from support import run, wheels
from support.loading import (
    ask,
    attempt,
    compile_library,
    copy_into,
    doctor,
    findings,
    toy_wheel,
    venv_with,
)

LOAD = "import libtoy; toy = libtoy.load_library()"
# With a SONAME that no system has. In load order:
# each library, its wheel, the extra that brings it, and the library that it needs.
NVIDIA = [
    ("nvJitLink", "nvjitlink", None, None),
    ("cusparse", "cusparse", None, "nvJitLink"),
    ("cublasLt", "cublas", "cublas", None),
    ("cublas", "cublas", "cublas", "cublasLt"),
]


def chain(folder, name, below=None, soname="lib{}.so.99"):
    """A library whose function returns one more than that of the library below it."""
    call = f"{below}()" if below else "0"
    source = f"int {below or 'unused'}(void); int {name}(void) {{ return 1 + {call}; }}"
    needs = [folder / soname.format(below)] if below else []
    return compile_library(folder / soname.format(name), source, *needs)


@pytest.fixture(scope="module")
def cuda(tmp_path_factory):
    """Wheels of a toy that links cuSPARSE and may use cuBLAS. No file has a search path."""
    folder = tmp_path_factory.mktemp("cuda-toy")
    members, entries = {}, []
    for name, wheel, extra, below in NVIDIA:
        file = chain(folder, name, below)
        members.setdefault(wheel, {})[f"nvidia/{wheel}/lib/{file.name}"] = file
        entries.append(
            {
                "name": file.name,
                "folder": f"nvidia/{wheel}/lib",
                "distribution": f"fake-{wheel}",
                "requirement": f"fake-{wheel}<13,>=12.4",
                "extra": extra,
            }
        )
    made = {name: wheels.write(folder, f"fake-{name}", "12.4", members[name]) for name in members}
    toy = toy_wheel(folder, [chain(folder, "toy", "cusparse")], variant="cu12", nvidia=entries)
    return SimpleNamespace(folder=folder, toy=toy, all=[toy, *made.values()], **made)


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    """Three libraries that need one another, with no GPU variant and no version function."""
    folder = tmp_path_factory.mktemp("three")
    libraries = [chain(folder, "base"), chain(folder, "mid", "base"), chain(folder, "top", "mid")]
    files = {
        "libtoy/include/toy/toy.h": "int top(void), base(void);",
        "libtoy/lib/pkgconfig/toy.pc": "Cflags: -I${includedir}/toy -DTOY_SHARED=7",
    }
    return toy_wheel(folder, libraries, files=files, pkgconfig_dir="lib/pkgconfig")


@pytest.fixture
def old(tmp_path):
    """Makes a system library that has the right name and none of the symbols."""
    return lambda name: compile_library(tmp_path / "system" / name, "int older;")


def test_several_libraries_load_in_order(three, tmp_path, impostor):
    venv = venv_with(tmp_path / "venv", three)
    env = {"LD_LIBRARY_PATH": impostor("system/libbase.so.99").parent}
    assert attempt(venv, f"{LOAD}; print(toy.top())", env=env).printed == ["3"]


def test_a_project_without_gpu_variants_never_touches_the_driver(three, tmp_path, driver):
    venv, touched = venv_with(tmp_path / "venv", three), tmp_path / "touched"
    report = doctor(venv, package="libtoy", env=driver(ON_LOAD=f'fopen("{touched}", "w")'))
    assert (report["ok"], report["driver"], report["findings"]) == (True, None, [])
    assert not touched.exists()


def test_the_switch_is_named_after_the_project(three, tmp_path):
    venv = venv_with(tmp_path / "venv", three)
    copies = copy_into(tmp_path / "system", *three.parent.glob("*.so.99"))
    env = {"LIBTOY_PREFER_SYSTEM": "1", "LD_LIBRARY_PATH": tmp_path / "system"}
    assert set(copies) <= set(attempt(venv, LOAD, env=env).copies("lib"))


def test_flags_cover_every_library_and_the_pc_files_macros(three, tmp_path):
    venv = venv_with(tmp_path / "venv", three)
    source = tmp_path / "main.c"
    source.write_text("#include <toy.h>\nint main(void) { return top() + base() + TOY_SHARED; }")
    flags = shlex.split(ask(venv, "--cflags", "--libs", package="libtoy").stdout)
    run("cc", source, *flags, "-o", tmp_path / "main")
    assert run(tmp_path / "main", check=False).returncode == 3 + 1 + 7


def test_a_cpp_library_needs_no_version_function(tmp_path):
    source = (
        "template <class T> T twice(T x) { return x + x; } namespace toy { int f(int x) "
        "{ return twice(x); } }"
    )

    def build(folder, text, level):
        (tmp_path / folder).mkdir()
        (tmp_path / "toy.cpp").write_text(text)
        path = tmp_path / folder / "libtoy.so.1"
        options = ["-shared", "-fPIC", "-Wl,-soname,libtoy.so.1", level]
        run("c++", *options, tmp_path / "toy.cpp", "-o", path)
        return f"import ctypes; ctypes.CDLL({str(path)!r}); {LOAD}"

    build("wheel", source, "-O0")  # only this one has the template's weak symbol
    venv = venv_with(tmp_path / "venv", toy_wheel(tmp_path, [tmp_path / "wheel/libtoy.so.1"]))
    assert attempt(venv, build("optimised", source, "-O2")).error is None
    assert "it lacks _ZN3toy1fEi" in attempt(venv, build("other", "int g;", "-O2")).error


def test_the_missing_library_is_named_not_its_user(cuda, tmp_path):
    venv = venv_with(tmp_path, cuda.toy, cuda.cusparse)
    error = attempt(venv, LOAD).error
    assert "needs libnvJitLink.so.99, which was not found" in error
    assert "libnvJitLink.so.99: cannot open shared object file" in error
    assert f"--python {venv.python} --find-links {cuda.folder} 'fake-nvjitlink<13,>=12.4'" in error


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("libunshipped.so.3", "system's package manager"),
        ("libgomp-a34b3233.so.1", "libtoy_cpu-1.0-py3-none-any.whl"),
        ("libnvidia-ml.so.1", "part of NVIDIA's driver"),
    ],
)
def test_a_dependency_outside_the_manifest_is_named(tmp_path, name, advice):
    below = compile_library(tmp_path / name, "int below(void) { return 1; }")
    source = "int below(void); int top(void) { return below(); }"
    library = compile_library(tmp_path / "libtoy.so.1", source, below, "-Wl,-z,nodefaultlib")
    venv = venv_with(tmp_path / "venv", toy_wheel(tmp_path, [library]))
    error = attempt(venv, LOAD).error
    assert f"needs {name}, which was not found" in error
    assert f"{name}: cannot open shared object file" in error
    assert advice in error


def test_a_truncated_vendored_library_is_named(tmp_path):
    vendored = compile_library(tmp_path / "libgomp-a34b3233.so.1", "int big[99999] = {1};")
    source, rpath = (
        "extern int big[]; int* f(void) { return big; }",
        "$ORIGIN/../../libtoy_cpu.libs",
    )
    library = compile_library(tmp_path / "libtoy.so.1", source, vendored, f"-Wl,-rpath,{rpath}")
    member = f"libtoy_cpu.libs/{vendored.name}"
    venv = venv_with(tmp_path / "venv", toy_wheel(tmp_path, [library], files={member: vendored}))
    assert attempt(venv, LOAD).error is None
    os.truncate(venv.site_packages / member, 20000)
    assert f"{venv.site_packages / member} is truncated" in attempt(venv, LOAD).error


def test_two_libraries_with_one_name_keep_their_own(three, tmp_path):
    source = "int base(void) { return 40; } int mine(void) { return base(); }"
    other = compile_library(tmp_path / "libother.so", source)
    code = f"{LOAD}; import ctypes; print(ctypes.CDLL({str(other)!r}).mine(), toy.top())"
    assert attempt(venv_with(tmp_path / "venv", three), code).printed == ["40 3"]


def test_dependencies_come_first_and_from_the_wheels(cuda, tmp_path, old):
    venv = venv_with(tmp_path / "venv", *cuda.all)
    old("libnvJitLink.so.99")
    env = {"LD_LIBRARY_PATH": old("libcublasLt.so.99").parent}
    assert attempt(venv, LOAD, env=env).copies("libcublas") == []
    loaded = attempt(venv, f"{LOAD}; print(toy.toy(), libtoy.load_optional('cublas'))", env=env)
    assert loaded.printed == ["3 True"]
    for name, wheel, _, _ in NVIDIA:
        expected = venv.site_packages / f"nvidia/{wheel}/lib/lib{name}.so.99"
        assert loaded.copies(f"lib{name}.so") == [expected]


def test_an_old_system_library_is_blamed(cuda, tmp_path, old):
    venv = venv_with(tmp_path / "venv", cuda.toy, cuda.cusparse)
    system = old("libnvJitLink.so.99")
    error = attempt(venv, LOAD, env={"LD_LIBRARY_PATH": system.parent}).error
    assert error.startswith(f"{system} is too old: it lacks")
    assert "undefined symbol: nvJitLink" in error
    assert "'fake-nvjitlink<13,>=12.4'" in error


def test_cublas_follows_a_cublaslt_that_is_already_loaded(cuda, tmp_path):
    venv = venv_with(tmp_path / "venv", *cuda.all)
    theirs = copy_into(tmp_path / "other", *sorted(cuda.folder.glob("libcublas*")))
    code = f"import ctypes; ctypes.CDLL({str(theirs[1])!r}); {LOAD}; libtoy.load_optional('cublas')"
    assert attempt(venv, code).copies("libcublas") == theirs


def test_an_unfit_cublaslt_in_the_process_is_named(cuda, tmp_path, old):
    venv = venv_with(tmp_path / "venv", *cuda.all)
    theirs = old("libcublasLt.so.99")
    code = f"import ctypes; ctypes.CDLL({str(theirs)!r}); {LOAD}; libtoy.load_optional('cublas')"
    error = attempt(venv, code).error
    assert f"already loaded from {theirs}" in error
    assert str(venv.site_packages / "nvidia/cublas/lib/libcublasLt.so.99") in error


def test_an_extra_is_absent_until_it_is_installed(cuda, tmp_path, impostor):
    venv = venv_with(tmp_path / "venv", cuda.toy, cuda.nvjitlink, cuda.cusparse)
    impostor("system/libcublas.so.99")
    env = {"LD_LIBRARY_PATH": impostor("system/libcublasLt.so.99").parent}
    code = "import libtoy; print(libtoy.load_optional('cublas'), libtoy.load_optional('unknown'))"
    assert attempt(venv, code, env=env).printed == ["False False"]
    venv.install("--no-index", cuda.cublas)
    assert attempt(venv, code, env=env).printed == ["True False"]
    os.truncate(venv.site_packages / "nvidia/cublas/lib/libcublas.so.99", 5000)
    assert "libcublas.so.99 is truncated" in attempt(venv, code).error


def test_the_doctor_sees_a_version_outside_the_requirement(cuda, tmp_path):
    member = {"nvidia/nvjitlink/lib/libnvJitLink.so.99": cuda.folder / "libnvJitLink.so.99"}
    older = wheels.write(tmp_path, "fake-nvjitlink", "12.1.105", member)
    venv = venv_with(tmp_path / "venv", cuda.toy, cuda.cusparse, older)
    finding = findings(doctor(venv, package="libtoy"))["unmet-requirement"]
    assert "/venv/bin/python --find-links " in finding["commands"][0]
    assert finding["commands"][0].endswith(f"/{cuda.folder.name} 'fake-nvjitlink<13,>=12.4'")


def test_a_project_without_a_pc_file_says_so(cuda, tmp_path):
    result = ask(venv_with(tmp_path, *cuda.all), "--pkgconfig-dir", package="libtoy", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "has no pkg-config file" in result.stderr


@pytest.mark.parametrize("suffix", ["rocm6", "cu12-mpi", "cu14"])
def test_a_variant_of_any_suffix_is_a_clash(tmp_path, suffix):
    library = compile_library(tmp_path / "libtoy.so.1", "int toy;")
    venv = venv_with(tmp_path / "venv", toy_wheel(tmp_path, [library], variant=suffix))
    venv.install("--no-index", toy_wheel(tmp_path, [library]))
    error = attempt(venv, "import libtoy; libtoy.load_library()").error
    assert "installed over each other" in error
    assert f"libtoy-{suffix}" in error


def test_another_project_whose_name_starts_alike_is_no_clash(tmp_path):
    library = compile_library(tmp_path / "libtoy.so.1", "int toy;")
    others = [
        wheels.write(tmp_path, name, "1.0", {f"{name.replace('-', '_')}.py": ""})
        for name in ("libtoy-tools", "libtoy-extras-cpu")
    ]
    venv = venv_with(tmp_path / "venv", toy_wheel(tmp_path, [library]), *others)
    assert attempt(venv, "import libtoy; libtoy.load_library()").error is None
