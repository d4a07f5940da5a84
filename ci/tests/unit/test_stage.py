import pytest

import support
from splitwheel.build.stage import stage
from splitwheel_backend.model.projects import load as load_project
from support import projects


@pytest.fixture
def project(tmp_path):
    return projects.tiny(tmp_path / "checkout", "staged")


@pytest.fixture
def restage(project, tmp_path):
    return lambda: stage(load_project(project.root), tmp_path / "stage")


def test_work_in_progress_is_staged_and_ignored_files_are_not(project, restage):
    support.run("git", "init", project.root)
    (project.root / ".gitignore").write_text("*.secret\n")
    for name in ("new file é.c", "key.secret", "deleted.c"):
        (project.root / name).touch()
    support.run("git", "add", "deleted.c", cwd=project.root)
    (project.root / "deleted.c").unlink()
    names = {file.name for file in restage().folder.iterdir()}
    assert "new file é.c" in names
    assert names.isdisjoint({"key.secret", "deleted.c", ".git"})


def test_without_git_environments_and_build_folders_are_left_out(project, restage):
    for folder, mark in (("env", "pyvenv.cfg"), ("out", "CMakeCache.txt"), ("docs", "a.md")):
        (project.root / folder).mkdir()
        (project.root / folder / mark).touch()
    names = {file.name for file in restage().folder.iterdir()}
    assert names & {"env", "out", "docs"} == {"docs"}


def test_only_what_changed_gets_a_new_time(project, restage):
    first = restage()
    files = [first.project.library.folder / name for name in ("staged.h", "staged.c")]
    before = [file.stat().st_mtime_ns for file in files]
    project.replace("libstaged/staged.c", "42", "43")
    assert restage().fingerprint == first.fingerprint
    assert files[0].stat().st_mtime_ns == before[0]
    assert "43" in files[1].read_text()


def test_a_removed_file_goes_and_cmake_changes_are_noticed(project, restage):
    first = restage()
    (project.library / "kernel.cu").unlink()
    second = restage()
    assert not (second.project.library.folder / "kernel.cu").exists()
    project.append("libstaged/CMakeLists.txt", "# changed\n")
    assert len({first.fingerprint, second.fingerprint, restage().fingerprint}) == 3


def test_sources_outside_the_project_keep_their_relative_place(project, restage):
    upstream = project.root.parent / "upstream"
    upstream.mkdir()
    (upstream / "CMakeLists.txt").write_text("project(upstream)")
    (upstream / "alias").symlink_to("CMakeLists.txt")
    (project.root.parent / "unrelated").touch()
    project.append("libstaged/pyproject.toml", 'cmake.source-dir = "../../upstream"\n')
    staged = restage()
    alias = staged.project.library.folder / "../../upstream/alias"
    assert alias.read_text() == "project(upstream)"
    assert alias.resolve().is_relative_to(staged.folder)
    assert not (staged.folder / "unrelated").exists()


def test_a_linked_source_folder_is_copied_and_never_written_through(project, restage, tmp_path):
    original = tmp_path / "elsewhere" / "CMakeLists.txt"
    original.parent.mkdir()
    original.touch(mode=0o600)
    (project.root / "upstream").symlink_to(original.parent)
    project.append("libstaged/pyproject.toml", 'cmake.source-dir = "../upstream"\n')
    staged = restage()
    assert (staged.folder / "upstream/CMakeLists.txt").resolve().is_relative_to(staged.folder)
    assert original.stat().st_mode & 0o777 == 0o600


def test_a_repointed_link_and_a_changed_patch_are_noticed(project, restage):
    link, patch = project.library / "chosen.c", project.library / "fix.patch"
    link.symlink_to("staged.c")
    patch.write_text("one")
    first = restage()
    link.unlink()
    link.symlink_to("kernel.cu")
    second = restage()
    patch.write_text("two")
    assert first.fingerprint != second.fingerprint
    assert first.patches == second.patches != restage().patches


@pytest.mark.parametrize("git", [True, False])
def test_a_cache_in_the_checkout_is_left_out_and_what_builds_is_not(
    project, restage, monkeypatch, git
):
    if git:
        support.run("git", "init", project.root)
    (project.root / ".gitignore").write_text("*.cmake\n")
    (project.library / "CMakeCache.txt").touch()  # someone ran `cmake .`
    (project.root / "cache/conda").mkdir(parents=True)
    (project.root / "cache/conda/gcc").touch()
    monkeypatch.setenv("SPLITWHEEL_CACHE", str(project.root / "cache"))
    folder = restage().folder
    assert not (folder / "cache").exists()
    assert (folder / "libstaged/staged.c").exists()
