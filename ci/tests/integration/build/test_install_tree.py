"""Links, rival libraries and destinations: the wheel has what the plain install has, or says so."""

import shutil
import sys

import pytest

import support
from support import projects

OPENER = """
#include <dlfcn.h>
#include <stdio.h>
int opens(const char *name, int major, int minor) {
  char file[64];
  snprintf(file, sizeof file, "lib%s.so.%d.%d", name, major, minor);
  return dlopen(file, RTLD_NOW) != 0;
}
"""
CMAKE = """
include(GNUInstallDirs)
target_sources(tree PRIVATE opener.c)
target_link_libraries(tree PRIVATE dl)
add_library(plug plug.c)
set_target_properties(plug PROPERTIES VERSION 1.2 SOVERSION 1)
install(TARGETS plug)

add_library(rival rival.c)
set_target_properties(rival PROPERTIES OUTPUT_NAME tree SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY alt)
install(FILES $<TARGET_FILE:rival> DESTINATION lib RENAME libtree_alt.so)
install(TARGETS rival DESTINATION lib/avx2)
add_executable(tool tool.c)
target_link_libraries(tool PRIVATE tree)
install(TARGETS tool)

install(DIRECTORY data other DESTINATION share)
install(DIRECTORY DESTINATION var/run)
install(FILES tree.h DESTINATION ${CMAKE_INSTALL_FULL_DATADIR}/full)
install(FILES tree.h DESTINATION lib64/deep)
install(FILES tree.h DESTINATION ${SKBUILD_DATA_DIR}/share)
install(FILES tree.h DESTINATION ${SKBUILD_NULL_DIR})
install(FILES tree.h DESTINATION /etc/tree COMPONENT unused EXCLUDE_FROM_ALL)
"""
FILES = {
    "opener.c": OPENER,
    "plug.c": "int plug(void) { return 1; }\n",
    "rival.c": "int tree_answer(void) { return 99; }\n",
    "tool.c": "int tree_answer(void);\nint main(void) { return tree_answer(); }\n",
    "data/real/a": "a",
    "other/b": "b",
}
LINKS = {
    "share/data/real/sub": "../../other",
    "share/data/alias": "real",
    "share/data/v1/r": "../real",
    "share/data/latest": "v1",
    "share/wide.h": "../lib64/deep/tree.h",
    "share/dangling": "nothing",
}


def links(wanted):
    return "".join(
        f"install(CODE [[set(link ${{CMAKE_INSTALL_PREFIX}}/{name})\n"
        "cmake_path(GET link PARENT_PATH folder)\nfile(MAKE_DIRECTORY ${folder})\n"
        f"file(CREATE_LINK {target} ${{link}} SYMBOLIC)]])\n"
        for name, target in wanted.items()
    )


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The library's package, and all that the build printed."""
    folder = tmp_path_factory.mktemp("tree")
    project = projects.tiny(folder, "tree")
    for name, text in FILES.items():
        (project.library / name).parent.mkdir(parents=True, exist_ok=True)
        (project.library / name).write_text(text)
    project.append("libtree/CMakeLists.txt", CMAKE + links(LINKS))
    said = project.build("cpu").stderr
    for wheel in project.wheels():
        shutil.unpack_archive(wheel, folder / "site", "zip")
    return folder / "site/libtree", " ".join(said.split())


def printed(prefix, expression):
    code = f"import ctypes, tree; print({expression})"
    return support.run(sys.executable, "-c", code, env={"PYTHONPATH": prefix.parent}).stdout.strip()


@pytest.mark.parametrize("rival", ["libtree_alt.so", "avx2/libtree.so", "avx2/libtree.so.1"])
def test_libraries_with_one_soname_each_keep_their_code(built, rival):
    prefix, _ = built
    other = f"ctypes.CDLL('{prefix}/lib/{rival}')"
    assert printed(prefix, f"tree.library.tree_answer(), {other}.tree_answer()") == "42 99"


def test_a_program_gets_the_library_in_lib_and_not_its_rival(built):
    (tool := built[0] / "bin/tool").chmod(0o755)
    assert support.run(tool, check=False).returncode == 42


def test_a_versioned_name_that_is_put_together_opens(built):
    assert printed(built[0], "tree.library.opens(b'plug', 1, 2)") == "1"


def test_links_within_links_keep_their_files(built):
    data = built[0] / "share/data"
    found = {file.relative_to(data).as_posix() for file in data.rglob("*") if file.is_file()}
    folders = ("real", "alias", "v1/r", "latest/r")
    assert found == {f"{folder}/{name}" for folder in folders for name in ("a", "sub/b")}
    assert (built[0] / "share/wide.h").is_file()


def test_what_a_wheel_cannot_hold_is_named(built):
    assert support.says(built[1], "warning", "empty", "var/run")
    assert support.says(built[1], "warning", "link", "share/dangling")


def test_absolute_destinations_in_the_wheel_work(built):
    assert (built[0] / "share/full/tree.h").is_file()
    assert list(built[0].parent.glob("*.data/data/share/tree.h"))


@pytest.mark.parametrize(
    ("cmake", "words"),
    [
        ("install(FILES stray.h DESTINATION @/etc)", "/etc/stray.h, outside the wheel"),
        ("install(FILES stray.h DESTINATION ../up)", "/../up/stray.h, outside the wheel"),
        (links({"share/conf": "@/host"}), "share/conf is a link to @/host, outside"),
        (links({"a/x": "../b", "b/y": "../a"}), "in a circle: a/x -> b/y -> a/x."),
        (links({"x": "y", "y": "x"}), "in a circle: x."),
        (
            "install(FILES stray.h DESTINATION lib RENAME x)\n"
            "install(FILES stray.c DESTINATION lib64 RENAME x)",
            "lib64/x and lib/x differ",
        ),
    ],
    ids=["absolute", "upwards", "link-out", "folder-circle", "link-circle", "lib64"],
)
def test_what_cannot_be_as_installed_stops_the_build(tmp_path, cmake, words):
    (tmp_path / "host").write_text("The build machine's.")
    project = projects.tiny(tmp_path, "stray")
    project.append("libstray/CMakeLists.txt", cmake.replace("@", str(tmp_path)))
    result = project.build("cpu", check=False)
    assert words.replace("@", str(tmp_path)) in " ".join(result.stderr.split())
    assert (result.returncode, project.wheels()) == (1, [])
    assert not (tmp_path / "etc").exists()
