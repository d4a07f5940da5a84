"""`init --check` and `init --update`."""

import json
import shutil

import pytest

import support
from splitwheel import config
from splitwheel.errors import InputError
from splitwheel.init import changes, managed
from support import projects

LOADER = "libown/python/libown/_loader.py"


@pytest.fixture
def project(tmp_path):
    return projects.tiny(tmp_path, "own")


@pytest.fixture
def next_release(project, tmp_path, monkeypatch):
    """The templates of a later splitwheel, to change after `project` was made."""
    monkeypatch.setattr(managed, "TEMPLATES", shutil.copytree(managed.TEMPLATES, tmp_path / "next"))
    return managed.TEMPLATES


def contents(project):
    return {file: file.read_bytes() for file in project.root.rglob("*") if file.is_file()}


def states(project):
    found = managed.drift(config.load(project.root))
    return {each.file.relative_to(project.root).as_posix(): each.state for each in found}


def update(project):
    managed.update(config.load(project.root))


def test_our_own_copies_have_not_drifted():
    assert "up to date" in support.splitwheel("init", "--check", "--project", support.ROOT).stdout


def test_an_edit_fails_the_check_and_is_discarded_only_by_force(project):
    pristine = contents(project)
    project.append(LOADER, "# mine\n")
    (project.thin / "_thin_backend.py").unlink()
    edited = contents(project)

    checked = support.splitwheel("init", "--check", cwd=project.thin, check=False)
    assert checked.returncode == 1
    assert checked.stdout.split() == ["edited", LOADER, "missing", "own/_thin_backend.py"]
    refused = support.splitwheel("init", "--update", cwd=project.root, check=False)
    assert refused.returncode == 2
    assert LOADER in refused.stderr
    assert contents(project) == edited

    support.splitwheel("init", "--update", "--force", cwd=project.root)
    assert contents(project) == pristine


def test_a_windows_checkout_is_no_drift(project):
    for file, content in contents(project).items():
        file.write_bytes(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"))
    assert states(project) == {}


@pytest.mark.parametrize("quirk", [{"\n": "\r"}, {" ": "\xa0"}], ids=["cr", "nbsp"])
def test_config_with_quirks_reads_the_same(project, quirk):
    for name in ("libown/pyproject.toml", "dependencies.yaml", "VERSION"):
        text = expected = (project.root / name).read_text()
        for old, new in quirk.items():
            text = "".join(line.replace(old, new, 1) for line in text.splitlines(keepends=True))
        (project.root / name).write_bytes(text.encode())
        assert config.read_text(project.root / name) == expected
    assert states(project) == {}


def test_update_follows_a_release_and_leaves_owned_files_alone(project, next_release):
    (project.library / "python/libown/mine.py").write_text("MINE = 1\n")
    record = json.loads((project.library / managed.RECORD).read_text())["files"]
    owned = {
        file: content
        for file, content in contents(project).items()
        if file.relative_to(project.root).as_posix() not in record and file.name != "managed.json"
    }
    (next_release / "library/_loader.py").write_text("# changed\n")
    (next_release / "backend/added.py").write_text("# added\n")
    shutil.rmtree(next_release / "library/_doctor")
    assert states(project)[LOADER] == "outdated"

    update(project)
    assert states(project) == {}
    assert (project.root / LOADER).read_text() == "# changed\n"
    assert (project.library / "_backend/added.py").exists()
    assert not (project.library / "python/libown/_doctor").exists()
    assert owned.items() <= contents(project).items()


def test_an_edited_file_that_became_obsolete_is_not_removed(project, next_release):
    project.append(LOADER, "# mine\n")
    (next_release / "library/_loader.py").unlink()
    with pytest.raises(InputError, match="_loader"):
        update(project)


def test_without_a_usable_record_a_difference_counts_as_an_edit(project, next_release):
    project.append(f"libown/{managed.RECORD}", "<<<<<<< HEAD\n")
    (next_release / "library/_loader.py").write_text("# changed\n")
    assert states(project) == {LOADER: "edited", f"libown/{managed.RECORD}": "outdated"}


def test_a_moved_pin_is_the_only_change_to_owned_files(project, monkeypatch):
    *others, old = managed.BACKEND_REQUIRES
    before = (project.thin / "pyproject.toml").read_text()
    monkeypatch.setattr(managed, "BACKEND_REQUIRES", (*others, "scikit-build-core==9"))
    update(project)
    assert old in before
    expected = before.replace(old, "scikit-build-core==9")
    assert (project.thin / "pyproject.toml").read_text() == expected
    assert "scikit-build-core==9" in (project.library / "pyproject.toml").read_text()
    assert states(project) == {}


def test_a_new_requirement_is_asked_for_before_anything_changes(project, monkeypatch):
    before = contents(project)
    monkeypatch.setattr(managed, "INSTALL_REQUIRES", (*managed.INSTALL_REQUIRES, "lief==1.0"))
    with pytest.raises(InputError, match=r"needs lief==1\.0"):
        update(project)
    assert contents(project) == before
    project.replace("libown/pyproject.toml", '"pefile', '"lief==1.0", "pefile')
    update(project)
    assert states(project) == {}


def test_our_build_requirements_are_the_ones_that_adopters_get():
    pyproject = config.load(support.ROOT).library.pyproject
    assert pyproject["build-system"]["requires"] == [*managed.BACKEND_REQUIRES]
    assert pyproject["tool"]["rapids-build-backend"]["requires"] == [*managed.INSTALL_REQUIRES]


def test_a_write_that_fails_undoes_the_earlier_ones(tmp_path):
    (tmp_path / "old").write_text("old")
    names = {"old": b"new", "a/b/new": b"new", "old/inside-a-file": b""}
    with pytest.raises(FileExistsError):
        changes.apply({tmp_path / name: content for name, content in names.items()})
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("old", "old")]


def test_a_project_may_keep_the_workflows_to_itself(project):
    workflow = ".github/workflows/splitwheel-release.yml"
    project.append(workflow, "# mine\n")
    assert states(project) == {workflow: "edited"}
    project.replace("libown/pyproject.toml", "thin =", "manage-workflows = false\nthin =")
    update(project)
    assert states(project) == {}
    assert (project.root / workflow).read_text().endswith("# mine\n")
