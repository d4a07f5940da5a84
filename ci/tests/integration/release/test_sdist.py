"""Source distributions leak nothing, and the gate reads them as it reads wheels."""

import io
import json
import tarfile

import pytest

import support
from support import projects, wheels
from support.projects import write

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0a' * 32}\nsize 9000\n"
ADOPTED = projects.pyproject("leaky") + projects.ADOPTED + "[tool.scikit-build]\n"


@pytest.fixture(params=["pair", "adopted"])
def project(request, tmp_path):
    """A project in a subfolder of its checkout. `package` is the folder of its pyproject.toml."""
    top = tmp_path / "top"
    if request.param == "pair":
        made = projects.tiny(top, "leaky")
        package = made.library
    else:
        made = projects.Project(top / "leaky", "leaky")
        write(package := made.root, {"pyproject.toml": ADOPTED, "CMakeLists.txt": ""})
    with (package / "pyproject.toml").open("a") as file:
        file.write('sdist.exclude = ["internal"]\n')
    write(package, {"internal/plan.txt": "plan", "kept.txt": "kept"})
    write(top, {"NOTICE": "notice"})
    projects.commit(top)
    return made, package


def archive_of(made, **options):
    result = support.splitwheel("build", "--sdist", cwd=made.root, **options)
    return result, next(made.root.glob("dist/*.tar.gz"), None)


def test_only_tracked_files_go_in_and_no_link_leads_out(project, tmp_path):
    made, package = project
    write(tmp_path, {"diary.txt": "diary", "folder/letter.txt": "letter"})
    (package / "NOTICE").symlink_to(made.root.parent / "NOTICE")
    (package / "notes.txt").symlink_to(tmp_path / "diary.txt")
    (package / "letters").symlink_to(tmp_path / "folder")
    (package / "customers.txt").symlink_to("scratch/customers.csv")
    projects.commit(made.root.parent)
    write(package, {"scratch/customers.csv": "customers"})

    first = archive_of(made)[1].read_bytes()
    result, archive = archive_of(made)
    assert archive.read_bytes() == first, "it does not hold the one before it"
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path / "unpacked", filter="data")
    found = {file.name: file for file in (tmp_path / "unpacked").rglob("*")}
    assert [found[name].read_text() for name in ("kept.txt", "NOTICE")] == ["kept", "notice"]
    assert (package == made.root) == ("PKG-INFO" in found) != ("BUILDING-WHEELS.txt" in found)
    named = ["customers.csv", "customers.txt", "notes.txt", "letters"]
    assert found.keys().isdisjoint([*named, "letter.txt", "plan.txt", "splitwheel-thin"])
    assert [name for name in named if name not in result.stderr] == []


def test_a_committed_secret_stops_it_until_that_is_waived(project):
    made, package = project
    write(package, {".env": "TOKEN=dummy"})
    projects.commit(made.root.parent)
    result, archive = archive_of(made, check=False)
    assert (result.returncode, archive) == (1, None)
    assert ".env" in result.stderr
    with (package / "pyproject.toml").open("a") as file:
        file.write(
            '[[tool.splitwheel.waivers]]\ncode = "private-file"\nfile = "*.env"\n'
            'reason = "It holds a dummy."\n'
        )
    assert archive_of(made)[1]


def test_a_project_that_git_does_not_track_yet_is_refused(tmp_path):
    made = projects.tiny(tmp_path, "leaky")
    projects.git(made.root, "init")
    result, archive = archive_of(made, check=False)
    assert (result.returncode, archive) == (2, None)
    assert "git add" in result.stderr


def test_an_lfs_pointer_is_named_when_staged_and_refused_when_shipped(tmp_path):
    made = projects.tiny(tmp_path, "leaky")
    write(made.library, {"weights.npy": POINTER})
    result, archive = archive_of(made, check=False)
    assert (result.returncode, archive) == (1, None)
    assert "Git LFS has left a pointer" in result.stderr
    assert "error lfs-pointer" in result.stderr


def test_the_gate_reads_anyones_archive(tmp_path):
    wheels.write(tmp_path, "other", "1.0", {"other/weights.npy": POINTER.encode()})
    files = {".env": "TOKEN=dummy", "weights.npy": POINTER, "README": f"A pointer:\n{POINTER}"}
    with tarfile.open(tmp_path / "other-1.0.tar.gz", "w:gz") as tar:
        for name, text in files.items():
            (member := tarfile.TarInfo(f"other-1.0/{name}")).size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
        for name, target in {"a/in": "../README", "a/up": "../../x", "absolute": "/x"}.items():
            member = tarfile.TarInfo(f"other-1.0/{name}")
            member.type, member.linkname = tarfile.SYMTYPE, target
            tar.addfile(member)
    result = support.splitwheel("audit", "--release", "--json", ".", cwd=tmp_path, check=False)
    findings, codes = json.loads(result.stdout)["findings"], ("private-file", "lfs-pointer")
    assert {(f["code"], f["file"]) for f in findings if f["code"] in codes} == {
        *(("private-file", name) for name in (".env", "a/up", "absolute")),
        *(("lfs-pointer", name) for name in ("weights.npy", "other/weights.npy")),
    }


def test_a_project_with_no_thin_wheel_can_waive_a_finding_in_its_archive(tmp_path):
    made = projects.tiny(tmp_path, "leaky")
    waiver = 'waivers = [{ code = "private-file", reason = "It holds a dummy." }]'
    made.replace("libleaky/pyproject.toml", 'thin = "../leaky"', f"thin = false\n{waiver}")
    write(made.library, {".env": "TOKEN=dummy"})
    projects.commit(made.root)
    assert archive_of(made)[1].name.startswith("leaky-")
