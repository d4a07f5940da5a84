"""A wheel holds nothing extra, and lacks nothing."""

import json
import shutil
import zipfile
from pathlib import PurePosixPath

import pytest

import support
from splitwheel.common import private_files
from support import projects

KEY = "-----BEGIN " + "OPENSSH PRIVATE KEY-----\n" + "b3Bl" * 17 + "\n"  # the shape of one
DESCRIBE = """
execute_process(COMMAND git describe --tags --dirty WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}
                OUTPUT_FILE ${CMAKE_BINARY_DIR}/described)
install(FILES ${CMAKE_BINARY_DIR}/described DESTINATION share)
install(FILES notes.txt DESTINATION share RENAME renamed.txt)
"""


@pytest.fixture
def project(tmp_path):
    return projects.tiny(tmp_path, "whole")


def test_what_is_committed_ships_what_is_new_is_named_and_secrets_stay(project):
    package = project.thin / "src/whole"
    (package / "table.bin").write_text("1")
    project.append("libwhole/CMakeLists.txt", DESCRIBE)
    projects.commit(project.root)
    (project.thin / ".gitignore").write_text("*.bin\n")
    projects.commit(project.root)
    projects.git(project.root, "tag", "v3.2.1")
    for name in ("new.py", "ignored.bin", ".env", ".new.py.swp"):
        (package / name).write_text("NEW = 1\n")
    (package / "deploy.txt").write_text(KEY)
    for name in ("notes.txt", "unused.txt"):
        (project.library / name).write_text(f"This is the text of {name}.")
    project.replace("whole/pyproject.toml", "dynamic =", 'dependencies = ["typed"]\ndynamic =')
    entry = "output: pyproject, pyproject_dir: whole, extras: {table: project}, includes: [nvidia]"
    project.replace("dependencies.yaml", "files:\n", f"files:\n  thin: {{{entry}}}\n")

    said = project.build("cpu").stderr
    library, thin = map(zipfile.ZipFile, project.wheels())
    shipped = {name for name in thin.namelist() if name.startswith("whole/")} - {"whole/"}
    assert shipped == {"whole/__init__.py", "whole/table.bin", "whole/new.py"}
    assert library.read("libwhole/share/described") == b"v3.2.1-dirty\n"
    for words in (
        ".env is left out",
        "deploy.txt is left out",
        "/new.py\n",
        "notes.txt\n",
        "'typed'",
    ):
        assert words in said
    assert "unused.txt" not in said


def test_a_committed_secret_keeps_the_pair_out(project):
    (project.thin / "src/whole/server.pem").write_text(KEY)
    projects.commit(project.root)
    result = project.build("cpu", check=False)
    assert result.returncode == 1
    assert "private-file" in result.stdout + result.stderr
    assert project.wheels() == []


def test_a_release_of_anyones_wheel_may_hold_no_secret(tmp_path):
    wheel = shutil.copy(support.download("six==1.17.0"), tmp_path)
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("six_data/.env", "TOKEN=none")
        archive.writestr("six.py~", "")

    def found(*options):
        report = support.splitwheel("audit", "--json", wheel, *options, cwd=tmp_path, check=False)
        findings = json.loads(report.stdout)["findings"]
        return {item["file"] for item in findings if item["code"] == "private-file"}

    assert found("--release") == {"six_data/.env", "six.py~"}
    assert found() == set()


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a/.env.production", "", private_files.SECRET),
        ("a/.ssh/config", "", private_files.SECRET),
        ("a/account.json", json.dumps({"private_key": KEY}), private_files.SECRET),
        ("a/b.c.orig", "", private_files.EDITOR_FILE),
        ("a/.env.example", "", None),
        ("a/id_rsa.pub", "", None),
        ("a/parser.py", f"HEADING = {KEY.splitlines()[0]!r}", None),
        ("a/cacert.pem", KEY.replace("OPENSSH PRIVATE KEY", "CERTIFICATE"), None),
    ],
)
def test_which_files_are_private(name, content, kind):
    assert private_files.kind_of(PurePosixPath(name), len(content), content.encode) == kind


@pytest.mark.parametrize(
    ("packages", "message"),
    [('"moved/whole"', "no Python module"), ('"src/whole", "src/hlep"', "lack the package hlep")],
)
def test_a_package_that_is_not_there_fails_the_build(project, packages, message):
    project.replace("whole/pyproject.toml", '"src/whole"', packages)
    result = project.build("cpu", check=False)
    assert result.returncode == 2
    assert message in result.stderr
    assert project.wheels() == []


def test_a_package_that_opens_its_library_by_name_needs_the_soname(project, tmp_path):
    (project.thin / "src/whole/__init__.py").write_text(
        'import ctypes\nprint(ctypes.CDLL("libwhole.so").whole_answer())\n'
    )
    said = project.build("cpu", check=False).stderr
    assert ("opens libwhole.so," in said, "load_library()" in said) == (True, True)
    assert project.wheels() == []

    project.replace("whole/src/whole/__init__.py", "libwhole.so", "libwhole.so.1")
    project.build("cpu")
    venv = support.Venv.create(tmp_path / "venv").install("--no-index", *project.wheels())
    assert venv.run("-c", "import whole").stdout == "42\n"
