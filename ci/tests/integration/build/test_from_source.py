"""Installing with plain pip and uv, and with no splitwheel: from git URLs, and editable."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

import support
from splitwheel import toolkit
from splitwheel.common import tools
from splitwheel_backend.model import platforms
from support import projects

SMOKE = "from pkg._smoke import main; main(gpu=False)"
NEWER = 'cu13 = { toolkit = "13.5", architectures = ["80-real", "990-virtual"] }'


def commit(folder):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "--all"], [*identity, "commit", "--no-gpg-sign", "-m", "."]):
        support.run("git", *command, cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, with its uncommitted changes, as a git URL."""
    return commit(projects.copy_of_this_checkout(tmp_path_factory.mktemp("repository")))


@pytest.fixture(scope="module")
def no_nvcc(tmp_path_factory):
    """Changes to the environment that hide every nvcc, and no other program."""
    folder = tmp_path_factory.mktemp("programs")
    for entry in (Path(each) for each in ("/usr/local/bin", "/usr/bin", "/bin")):
        for program in entry.glob("*"):
            if program.name != "nvcc" and not os.path.lexists(folder / program.name):
                (folder / program.name).symlink_to(program)
    return {"PATH": folder, "NVCC": None, "CUDACXX": None, "SPLITWHEEL_VARIANT": None}


def installed(venv, name):
    return sorted(info.name.split("-")[0] for info in venv.site_packages.glob(f"*{name}*-info"))


@pytest.mark.slow
@pytest.mark.parametrize("tool", [pytest.param("pip", marks=pytest.mark.long), "uv"])
def test_both_git_urls_give_the_cpu_pair_where_there_is_no_nvcc(
    tool, repository, no_nvcc, tmp_path
):
    venv = support.Venv.create(tmp_path / "venv").install("numpy")
    urls = [f"{repository}#subdirectory={name}" for name in ("libpkg", "pkg")]
    venv.install_with(tool, *urls, env=no_nvcc)
    assert installed(venv, "pkg") == ["libpkg_cpu", "pkg_cpu"]
    venv.run("-c", SMOKE)


@pytest.mark.slow
@pytest.mark.long
def test_git_urls_follow_the_nvcc_on_path_and_build_what_it_knows(no_nvcc, tmp_path):
    project = projects.tiny(tmp_path, "direct", vendor=True)
    project.replace("libdirect/pyproject.toml", 'cu13 = { architectures = ["80"] }', NEWER)
    url = commit(project.root)
    chain = toolkit.toolchain(platforms.native(), "13.0")
    path = os.pathsep.join(map(str, [*chain.path, no_nvcc["PATH"]]))
    venv = support.Venv.create(tmp_path / "venv")
    urls = [f"{url}#subdirectory={name}" for name in ("libdirect", "direct")]
    venv.install_with("uv", *urls, env={**chain.variables, **no_nvcc, "PATH": path})
    assert installed(venv, "direct") == ["direct_cu13", "libdirect_cu13"]
    script = "import direct, libdirect._manifest as m; print(m.MANIFEST['variants']['cu13']['ptx'])"
    assert venv.run("-c", script).stdout == "['121']\n"


@pytest.mark.parametrize(
    ("env", "remove", "hook", "words"),
    [
        ({"SPLITWHEEL_VARIANT": "cu9"}, None, "build_wheel", "Use one of: cpu, cu11"),
        ({"SPLITWHEEL_VARIANT": "cu12"}, None, "build_wheel", "cu12: there is no nvcc on PATH"),
        ({"CUDACXX": "/no/nvcc"}, None, "build_wheel", "which is no program"),
        ({"CUDACXX": "true"}, None, "build_wheel", "names no CUDA release"),
        ({}, "dependencies.yaml", "build_wheel", "whole checkout"),
        ({}, "libdirect", "build_wheel", "whole checkout"),
        ({}, "VERSION", "build_wheel", "VERSION is missing"),
        ({}, None, "build_sdist", "no source distribution"),
    ],
)
def test_the_backend_says_why_it_cannot_build(env, remove, hook, words, no_nvcc, tmp_path):
    project = projects.tiny(tmp_path, "direct", vendor=True)
    if remove:
        shutil.move(project.root / remove, tmp_path / "removed")
    call = [sys.executable, "-c", f"import _backend; _backend.{hook}('.')"]
    result = support.run(*call, cwd=project.thin, env=no_nvcc | env, check=False)
    assert result.returncode == 1
    assert words in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.slow
def test_editable_installs_follow_the_sources(no_nvcc, tmp_path):
    checkout = projects.copy_of_this_checkout(tmp_path / "checkout")
    venv = support.Venv.create(tmp_path / "venv").install("numpy")
    named = [f"--editable={name}-cpu @ {(checkout / name).as_uri()}" for name in ("libpkg", "pkg")]
    venv.install_with("uv", *named, env=no_nvcc)
    with (checkout / "pkg/src/pkg/__init__.py").open("a") as file:
        file.write("print('edited')\n")
    assert venv.run("-c", SMOKE).stdout == "edited\n"
    assert Path(venv.run("-m", "libpkg", "--cmake-dir").stdout.strip(), "pkg-config.cmake").exists()


@pytest.mark.slow
def test_a_source_archive_builds_with_no_git_and_no_splitwheel(no_nvcc, tmp_path):
    project = projects.tiny(tmp_path, "archived")
    project.build("--sdist")
    (archive,) = project.out.iterdir()
    shutil.unpack_archive(archive, tmp_path / "unpacked", filter="data")
    (top,) = (tmp_path / "unpacked").iterdir()
    env = no_nvcc | {"SPLITWHEEL_VARIANT": "cpu", "PYTHONPATH": None}
    for folder in re.findall(r"--outdir dist (.+)", (top / "BUILDING-WHEELS.txt").read_text()):
        support.run(find_uv_bin(), "build", "--wheel", "--out-dir=dist", folder, cwd=top, env=env)
    venv = support.Venv.create(tmp_path / "venv").install("--no-index", *top.glob("dist/*.whl"))
    venv.run("-c", "import archived, libarchived; libarchived.load_library()")


@pytest.mark.slow
def test_an_editable_library_rebuilds_on_import(no_nvcc, tmp_path):
    folder = projects.tiny(tmp_path, "rebuilt", vendor=True).library
    venv = support.Venv.create(tmp_path / "venv").install(*tools.backend_requirements())
    env = no_nvcc | tools.environment(venv.python.parent) | {"SPLITWHEEL_VARIANT": "cpu"}
    env["CMAKE_INSTALL_ALWAYS"] = "1"  # even what was rebuilt within a second
    settings = ["-Ceditable.rebuild=true", "-Ceditable.verbose=false", "-Cbuild-dir=build"]
    venv.install_with("pip", "--no-build-isolation", *settings, "--editable", folder, env=env)
    with next(folder.glob("*.c")).open("a") as file:
        file.write('__attribute__((visibility("default"))) int added(void) { return 99; }\n')
    code = "import librebuilt; print(librebuilt.load_library().added())"
    assert venv.run("-c", code, env=env).stdout == "99\n"


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_splitwheel_works_installed_outside_the_checkout(source, repository, tmp_path):
    requirement = f"{repository}#subdirectory=ci"
    if source == "wheel":
        support.run(find_uv_bin(), "build", "--wheel", support.ROOT / "ci", "-o", tmp_path)
        (requirement,) = tmp_path.glob("splitwheel-*.whl")
    venv = support.Venv.create(tmp_path / "venv")
    venv.install_with("uv", requirement)

    def files(folder):
        found = (file for file in folder.glob("splitwheel*/**/*") if file.is_file())
        ours = (file for file in found if file.suffix != ".pyc" and "-info" not in str(file))
        return {file.relative_to(folder).as_posix() for file in ours}

    added = {"splitwheel/pyproject.toml", "splitwheel_backend/VERSION"}
    sources = files(support.ROOT / "ci/src") | files(support.ROOT / "ci/backend/src")
    assert files(venv.site_packages) == sources | added
    assert [installed(venv, name) for name in ("cibuildwheel", "cmake", "rattler")] == [[], [], []]
    version = support.run(
        venv.python.with_name("splitwheel"), "--version", env={"PYTHONPATH": None}
    )
    assert version.stdout == f"splitwheel {support.VERSION}\n"
    project = projects.tiny(tmp_path, "outside")
    command = [venv.python.with_name("splitwheel"), "build", "cpu", "--verify"]
    result = support.run(*command, cwd=project.root, env={"PYTHONPATH": None})
    assert "0 failed" in result.stdout
    assert len(list(project.root.glob("dist/*.whl"))) == 2


@pytest.mark.slow
@pytest.mark.long
def test_the_readmes_command_works_with_debians_own_python(tmp_path):
    if not list(Path("/usr/include").glob("*-linux-gnu/python3.1[1-9]/pyconfig.h")):
        pytest.skip("needs Debian's or Ubuntu's python3-dev, 3.11 or later")
    command = ["/usr/bin/python3", support.ROOT / "ci/splitwheel", "build", "cpu", "--verify"]
    result = support.run(*command, "--out", tmp_path, cwd=support.ROOT, env={"PYTHONPATH": None})
    assert "0 failed" in result.stdout
    built = {
        (wheel.name.split("-")[0], wheel.name.split("-")[3]) for wheel in tmp_path.glob("*.whl")
    }
    assert built == {("libpkg_cpu", "none"), ("pkg_cpu", "abi3"), ("pkg_cpu", "cp314t")}


ADOPTER = """\
cmake_minimum_required(VERSION 3.25)
project(solo VERSION 1.0 LANGUAGES C)
add_library(inner OBJECT answer.c)
set_target_properties(inner PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_library(solo $<TARGET_OBJECTS:inner>)
set_target_properties(solo PROPERTIES SOVERSION 3)
add_executable(solo-tool tool.c)
target_link_libraries(solo-tool solo)
file(GENERATE OUTPUT solo.h CONTENT "int solo_answer(void);\\n")
install(TARGETS solo solo-tool)
install(FILES ${CMAKE_BINARY_DIR}/solo.h TYPE INCLUDE)
"""
WRAPPER = 'cdef extern from "solo.h":\n    int solo_answer()\nanswer = solo_answer()\n'


@pytest.fixture(scope="module")
def splitwheel_from_git(repository, tmp_path_factory):
    venv = support.Venv.create(tmp_path_factory.mktemp("tool"))
    venv.install_with("uv", f"{repository}#subdirectory=ci")
    return venv.python.with_name("splitwheel")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "more", "compiles"),
    [("pip", "", 1), ("uv", "add_library(helper STATIC tool.c)\ninstall(TARGETS helper)\n", 2)],
    ids=["on a stub", "in full, for its static library"],
)
def test_one_command_installs_an_adopters_pair(
    tool, more, compiles, splitwheel_from_git, no_nvcc, tmp_path
):
    (root := tmp_path / "solo").mkdir()
    (root / "CMakeLists.txt").write_text(ADOPTER + more)
    (root / "answer.c").write_text("int solo_answer(void) { return 42; }\n")
    (root / "tool.c").write_text("int solo_answer(void);\nint main() { return solo_answer(); }\n")
    arguments = ["init", "solo", "--source", ".", "--out", "."]
    support.run(splitwheel_from_git, *arguments, cwd=root, env={"PYTHONPATH": None})
    projects.Project(root, "solo").append("solo/src/solo/_core.pyx", WRAPPER)
    (launcher := tmp_path / "note").write_text(
        f'#!/bin/sh\necho "$@" >>{tmp_path}/log\nexec "$@"\n'
    )
    launcher.chmod(0o755)

    url, venv = commit(root), support.Venv.create(tmp_path / "venv")
    urls = [f"{url}#subdirectory={name}" for name in ("libsolo", "solo")]
    venv.install_with(tool, *urls, env={**no_nvcc, "CMAKE_C_COMPILER_LAUNCHER": launcher})
    assert venv.run("-I", "-c", "import solo; print(solo.answer)").stdout == "42\n"
    assert (tmp_path / "log").read_text().count("/answer.c\n") == compiles


def test_with_no_url_known_the_installer_says_what_to_set(tmp_path):
    project, venv = projects.tiny(tmp_path, "lost"), support.Venv.create(tmp_path / "venv")
    result = venv.install_with("pip", "--no-index", project.library, check=False)
    assert result.returncode != 0
    assert "set-tool.splitwheel.source" in result.stderr


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        (".splitwheel/job.json", '{"schema": 3}', "not a job for this backend"),
        ("libdirect/python/libdirect/_loader.py", "", "would replace a file"),
    ],
)
def test_the_backend_refuses_what_another_release_left(file, text, words, no_nvcc, tmp_path):
    project = projects.tiny(tmp_path, "direct", vendor=True)
    project.append("libdirect/pyproject.toml", 'wheel.packages = ["python/libdirect"]\n')
    (project.root / file).parent.mkdir(parents=True)
    (project.root / file).write_text(text)
    call = [sys.executable, "-c", "import _backend; _backend.build_wheel('.')"]
    result = support.run(*call, cwd=project.library, env=no_nvcc, check=False)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert words in result.stderr
