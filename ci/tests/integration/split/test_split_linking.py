"""The split install loads what the ordinary one does, once, however it is deployed or linked."""

import shlex
import shutil
import sys

import pytest

import support
from splitwheel.common import installer, tools
from splitwheel.toolkit import interpreters
from splitwheel_backend.model.pythons import Python
from support import loading
from support.splitting import (
    OPENS,
    installed,
    library,
    module,
    ordinary,
    package,
    program,
    returning,
    said,
    split,
)

COUNTS = library("libcore.so.1", "static int n; int value(void) { return ++n; }")
ONE_INSTANCE = (
    "import demo, libdemo; print(demo.value(), demo.lib.value(), libdemo.load_library().value())"
)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("counting")
    tool = program(
        'int value(void), printf(const char *, ...); int main() { printf("%d", value()); }',
        "-Wl,-rpath,$ORIGIN",
        links=(COUNTS,),
    )
    files = package() | {"demo/libcore.so.1": COUNTS, "demo/tool": tool}
    files["demo/include/core.h"] = "int value(void);"
    return split(folder / "out", ordinary(folder, files, programs=["demo/tool"]))


@pytest.fixture(scope="module")
def venv(tmp_path_factory, report):
    return installed(tmp_path_factory.mktemp("venv"), report)


def test_every_way_to_the_library_leads_to_one_instance(venv):
    assert said(venv, ONE_INSTANCE) == "1 2 3"
    assert support.run(venv.site_packages / "demo/tool").stdout == "1"
    assert loading.doctor(venv, package="libdemo")["ok"]


def test_the_added_line_loads_nothing_and_leaves_no_name(tmp_path):
    files = package() | {"demo/__init__.py": '"""Text."""\nfrom __future__ import annotations\n'}
    venv = installed(tmp_path / "venv", split(tmp_path / "out", ordinary(tmp_path, files)))
    code = "import sys, demo; print(demo.__doc__, 'ctypes' in sys.modules, dir(demo)[-2:])"
    assert said(venv, code) == "Text. False ['__spec__', 'annotations']"
    assert loading.attempt(venv, "import demo").copies("libcore") == []


def test_two_packages_each_get_their_own_library_of_one_name(tmp_path):
    def made(name, number):
        files = {f"{name}/__init__.py": OPENS.format("libcore.so.1")}
        files[f"{name}/libcore.so.1"] = returning(number)
        return split(tmp_path / name, ordinary(tmp_path, files, name=name))

    venv = installed(tmp_path / "venv", made("ash", 1), made("elm", 2))
    for order in ("ash, elm", "elm, ash", "libash, libelm; libelm.load_library(); import ash, elm"):
        code = f"import {order}, libash; "
        code += "print(ash.lib.value(), elm.lib.value(), libash.load_library().value())"
        assert said(venv, code) == "1 2 1"


def test_the_order_of_symbols_is_the_ordinary_one(tmp_path):
    first, second = returning(1, "libfirst.so"), returning(2, "libsecond.so")
    files = {"demo/__init__.py": "", "demo/_ext.abi3.so": module(first, second)}
    files |= {"demo/libfirst.so": first, "demo/libsecond.so": second}
    report = split(tmp_path / "out", ordinary(tmp_path, files), keep=["libsecond.so"])
    assert (
        said(installed(tmp_path / "v", report), "from demo._ext import value; print(value())")
        == "1"
    )


def test_a_moved_library_still_reaches_another_wheels(tmp_path):
    base = returning(8, "libbase.so")
    top = library("libcore.so.1", "", links=(base,), path="$ORIGIN/../other/lib")
    report = split(tmp_path / "out", ordinary(tmp_path, package() | {"demo/libcore.so.1": top}))
    report.thin.append(ordinary(tmp_path, {"other/lib/libbase.so": base}, name="other"))
    assert said(installed(tmp_path / "v", report), "import demo; print(demo.value())") == "8"


def test_the_doctor_lets_the_package_load_what_its_library_needs(tmp_path):
    base = returning(8, "libbase.so")
    files = package() | {"demo/libcore.so.1": library("libcore.so.1", "", links=(base,))}
    files["demo/__init__.py"] = "import other\n" + files["demo/__init__.py"]
    venv = installed(tmp_path / "venv", split(tmp_path / "out", ordinary(tmp_path, files)))
    assert not loading.doctor(venv, package="libdemo")["ok"]
    other = {"other/__init__.py": OPENS.format("libbase.so"), "other/libbase.so": base}
    venv.install("--no-index", ordinary(tmp_path, other, name="other"))
    assert loading.doctor(venv, package="libdemo")["ok"]


def test_the_systems_copy_takes_every_use_when_it_is_preferred(venv, tmp_path):
    source = "static int n = 100; int value(void) { return ++n; }"
    (tmp_path / "libcore.so.1").write_bytes(library("libcore.so.1", source))
    env = {"LIBDEMO_PREFER_SYSTEM": "1", "LD_LIBRARY_PATH": tmp_path}
    assert said(venv, ONE_INSTANCE, **env) == "101 102 103"


def in_separate_roots(folder, report):
    roots = [folder / file.stem for file in (*report.thin, *report.libraries)]
    for root, file in zip(roots, (*report.thin, *report.libraries), strict=True):
        installer.uv("pip", "install", "--no-deps", "--target", root, file, what="Installing")
    return support.Venv.create(folder / "empty"), ":".join(map(str, roots))


def test_wheels_in_separate_roots(report, tmp_path):
    venv, path = in_separate_roots(tmp_path, report)
    assert said(venv, ONE_INSTANCE, PYTHONPATH=path) == "1 2 3"


def test_in_separate_roots_an_alternative_loads_only_when_it_is_opened(tmp_path):
    loud = 'long write(); __attribute__((constructor)) static void f() { write(1, "fast ", 5); }'
    fast = library("libcore_fast.so", loud + "int value(void) { return 9; }")
    report = split(tmp_path / "out", ordinary(tmp_path, package() | {"demo/libcore_fast.so": fast}))
    venv, path = in_separate_roots(tmp_path, report)
    assert said(venv, "import demo; print(demo.value())", PYTHONPATH=path) == "1"
    code = "import demo, ctypes; print(ctypes.CDLL(demo.__path__[0] + '/libcore_fast.so').value())"
    assert said(venv, code, PYTHONPATH=path) == "fast 9"


def test_uvs_symbolic_links_and_strip(report, tmp_path):
    venv = support.Venv.create(tmp_path / "venv")
    options = ["--no-index", "--link-mode=symlink", "--cache-dir", tmp_path / "cache"]
    venv.install_with("uv", *options, *report.thin, *report.libraries)
    assert said(venv, ONE_INSTANCE) == "1 2 3"
    support.run("strip", *(file.resolve() for file in venv.site_packages.rglob("*.so*")))
    assert said(venv, ONE_INSTANCE) == "1 2 3"


MAIN = '#include <core.h>\n#include <stdio.h>\nint main(void) { printf("%d", value()); }'


def test_c_programs_build_from_the_library_wheel_alone(report, tmp_path):
    venv = loading.venv_with(tmp_path / "venv", *report.libraries)
    (tmp_path / "main.c").write_text(MAIN)
    ask = lambda *options: venv.run("-m", "libdemo_cpu", *options).stdout.strip()  # noqa: E731
    env = {"PKG_CONFIG_PATH": ask("--pkgconfig-dir")}
    by_pkgconfig = support.run("pkg-config", "--cflags", "--libs", "demo", env=env).stdout
    for flags in (ask("--cflags", "--libs"), by_pkgconfig):
        support.run("gcc", "main.c", *shlex.split(flags), cwd=tmp_path)
        assert support.run(tmp_path / "a.out").stdout == "1"

    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(app C)\n"
        "find_package(demo 2 CONFIG QUIET)\nif(demo_FOUND)\nmessage(FATAL_ERROR major)\nendif()\n"
        "find_package(demo 1.0 CONFIG REQUIRED)\n"
        "add_executable(app main.c)\ntarget_link_libraries(app demo::demo)\n"
    )
    support.run(tools.cmake(), "-B", "b", f"-DCMAKE_PREFIX_PATH={ask('--cmake-dir')}", cwd=tmp_path)
    support.run(tools.cmake(), "--build", "b", cwd=tmp_path)
    assert support.run(tmp_path / "b/app").stdout == "1"


def test_a_projects_own_build_files_work_from_inside_its_package(tmp_path):
    (tmp_path / "core.c").write_text("int value(void) { return 6; }")
    (tmp_path / "core.h").write_text("int value(void);")
    (tmp_path / "main.c").write_text(MAIN)
    (tmp_path / "core.pc").write_text(
        "prefix=/tmp/gone/demo\nName: core\nDescription: d\nVersion: 1\n"
        "Cflags: -I${prefix}/include\nLibs: -L${prefix}/lib64 -lcore\n"
    )
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.25)
        project(core C)
        if(APP)
          find_package(core CONFIG REQUIRED)
          add_executable(app main.c)
          target_link_libraries(app core::core)
          return()
        endif()
        add_library(core SHARED core.c)
        add_library(archive STATIC core.c)
        set_target_properties(core PROPERTIES VERSION 1.2 SOVERSION 1)
        install(TARGETS core archive EXPORT core-config DESTINATION lib64
                INCLUDES DESTINATION include)
        install(EXPORT core-config NAMESPACE core:: DESTINATION lib64/cmake/core)
        install(FILES core.h DESTINATION include)
        install(FILES core.pc DESTINATION lib64/pkgconfig)
    """)
    cmake = lambda *arguments: support.run(tools.cmake(), *arguments, cwd=tmp_path)  # noqa: E731
    cmake("-B", "b", "--install-prefix", tmp_path / "site/demo")
    cmake("--build", "b", "--target", "install")
    found = (file for file in (tmp_path / "site").rglob("*") if file.is_file())
    files = {file.relative_to(tmp_path / "site").as_posix(): file for file in found}
    report = split(tmp_path / "out", ordinary(tmp_path, files))
    assert [note.code for note in report.notes if "core::archive" in note.message] == [
        "not-for-consumers"
    ]
    venv = loading.venv_with(tmp_path / "venv", *report.libraries)
    shutil.rmtree(tmp_path / "site")

    folder = venv.run("-m", "libdemo_cpu", "--cmake-dir").stdout.strip()
    cmake("-B", "app", "-DAPP=ON", f"-DCMAKE_PREFIX_PATH={folder}")
    cmake("--build", "app")
    assert support.run(tmp_path / "app/app").stdout == "6"
    env = {"PKG_CONFIG_PATH": venv.run("-m", "libdemo_cpu", "--pkgconfig-dir").stdout.strip()}
    flags = support.run("pkg-config", "--cflags", "--libs", "core", env=env).stdout
    support.run("gcc", "main.c", *shlex.split(flags), cwd=tmp_path)
    assert support.run(tmp_path / "a.out").stdout == "6"


@pytest.mark.slow
def test_a_frozen_application(report, tmp_path):
    venv = installed(tmp_path / "venv", report)
    loading.freeze(venv, tmp_path, ONE_INSTANCE)
    shutil.rmtree(venv.folder)
    assert support.run(tmp_path / "dist/app/app", env=loading.CLEAN).stdout.strip() == "1 2 3"


@pytest.mark.slow
def test_pex(report, tmp_path):
    scripts = installer.scripts_of(installer.cached_venv("pex", ["pex==2.105.2"]))
    env = {"PEX_ROOT": tmp_path / "root", "PYTHONPATH": None}
    options = ["--no-index", "--find-links", report.thin[0].parent, "-o", tmp_path / "app.pex"]
    support.run(scripts / "pex", "demo", *options, env=env)
    result = support.run(sys.executable, tmp_path / "app.pex", "-c", ONE_INSTANCE, env=env)
    assert result.stdout.strip() == "1 2 3"


@pytest.mark.slow
def test_a_python_that_splitwheel_does_not_build_for(report, tmp_path):
    venv = support.Venv.create(tmp_path / "venv", interpreters.executable(Python(9)))
    venv.install("--no-index", "--no-deps", *report.thin)
    assert "no library wheel" in venv.run("-c", "import demo", check=False).stderr
    venv.install("--no-index", *report.libraries)
    assert said(venv, ONE_INSTANCE) == "1 2 3"
    assert loading.doctor(venv, package="libdemo")["ok"]
