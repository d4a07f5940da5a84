"""What the stage lacks, and what the wheel names of the build, is never passed over in silence."""

import re
import zipfile

import pytest

from support import projects

CMAKE = """
target_sources(gaps PRIVATE extra.c)
target_include_directories(gaps PRIVATE made)
file(GLOB parts parts/*.c)
file(GLOB_RECURSE deep ${PROJECT_SOURCE_DIR}/deep/*.c)
include(${CMAKE_CURRENT_LIST_DIR}/local.cmake OPTIONAL)
# unused.txt
set(name optional)
install(FILES ${name}.txt DESTINATION share OPTIONAL)
install(DIRECTORY data DESTINATION share PATTERN skipped EXCLUDE)
install(DIRECTORY api/ DESTINATION include FILES_MATCHING PATTERN "*.h")
target_compile_definitions(gaps PRIVATE PREFIX="${CMAKE_INSTALL_PREFIX}" TOP="${CMAKE_SOURCE_DIR}")
# As in a superbuild, which compiles against what it has just installed.
file(WRITE ${CMAKE_INSTALL_PREFIX}/include/early.h "const char *early = __FILE__;")
target_include_directories(gaps PRIVATE ${CMAKE_INSTALL_PREFIX}/include)
"""
EXTRA = """
#include <early.h>
#if __has_include("local.h") || __has_include(<tuned.h>)
#endif
const char *paths[] = {PREFIX "/share/kernel.cu", PREFIX "/x.h.d/a.bin", TOP "/x.h.d/b.bin"};
"""
USED = (
    *("local.h", "made/tuned.h", "parts/new.c", "deep/er/new.c", "local.cmake", "optional.txt"),
    *("data/table.gen", "api/version.h"),
)
UNUSED = (
    *("unused.txt", "unused.h", "build/local.h", "parts/new.o", "api/notes.txt", "data/skipped/a"),
    *("data/old.pyc", "data/__pycache__/a.pyc", "data/env/pyvenv.cfg", "data/asked.gen"),
)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = projects.tiny(tmp_path_factory.mktemp("gaps"), "gaps")
    project.append("libgaps/CMakeLists.txt", CMAKE)
    project.replace(
        "libgaps/pyproject.toml", "thin =", 'extra-sources = ["data/asked.gen"]\nthin ='
    )
    (project.library / "extra.c").write_text(EXTRA)
    for name in (*USED, *UNUSED):
        (project.library / name).parent.mkdir(parents=True, exist_ok=True)
        (project.library / name).touch()
    (project.library / ".gitignore").write_text("".join(f"/{n}\n" for n in (*USED, *UNUSED)))
    (project.library / "api/api.h").touch()
    (project.thin / "src/gaps/kept.txt").touch()
    projects.commit(project.root)
    for folder in (project.library / "data", project.thin / "src/gaps"):
        (folder / ".gitignore").write_text("*.txt\n")
    projects.commit(project.root)
    (project.library / "data/mesh.orig").touch()
    return project, project.build("cpu").stderr


def test_a_file_that_plain_cmake_would_use_is_named_and_no_other(built):
    _, said = built
    (warning,) = [line for line in said.splitlines() if "built without" in line]
    assert set(re.findall(r"/libgaps/([^\s,]+)", warning)) == {*USED, "data/mesh.orig"}
    assert "extra-sources" in warning


def test_a_committed_gitignore_ships_and_hides_nothing(built):
    library, thin = (zipfile.ZipFile(wheel).namelist() for wheel in built[0].wheels())
    assert "libgaps/share/data/.gitignore" in library
    assert {"gaps/.gitignore", "gaps/kept.txt"} <= set(thin)


def test_a_compiled_in_path_that_only_looks_like_a_source_file_is_reported(built):
    _, said = built
    for path in ("prefix/share/kernel.cu", "prefix/x.h.d/a.bin", "folder/libgaps/x.h.d/b.bin"):
        assert path in said
    assert "early.h" not in said
