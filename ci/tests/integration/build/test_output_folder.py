"""What `build` takes from the output folder, and what it deletes there."""

from types import SimpleNamespace

from packaging.version import Version

from splitwheel.build import earlier, splitting, stage
from splitwheel_backend.model import builds, projects
from support import wheels
from support.projects import ADOPTED, Project, pyproject

LINUX = "manylinux_2_28_x86_64"
PYPROJECT = pyproject("joined", "hatchling", "1.0+abc") + ADOPTED


def test_only_what_a_split_wrote_is_deleted(tmp_path):
    def wheel(tag, metadata=""):
        return wheels.write(tmp_path, "a", "1", {}, tag=tag, metadata=metadata)

    new, by_pip = wheel(f"py3-none-{LINUX}"), wheel("cp312-cp312-linux_x86_64")
    (damaged := tmp_path / "a-1-py3-none-any.whl").touch()
    wheel(f"cp311-cp311-{LINUX}", "Requires-Dist: liba-cpu==1\n")
    before = [tmp_path / ".ordinary/cpu" / wheel(f"cp313-cp313-{LINUX}").name]
    warnings = []
    earlier.remove_replaced(tmp_path, [new], before, SimpleNamespace(warn=warnings.append))
    assert set(tmp_path.iterdir()) == {new, by_pip, damaged}
    assert (by_pip.name in warnings[0], len(warnings)) == (True, 2)


def test_a_local_version_keeps_the_record_of_its_needs(tmp_path):
    (tmp_path / "pyproject.toml").write_text(PYPROJECT)
    (target,) = builds.matrix(projects.load(tmp_path))
    own = wheels.write(tmp_path / "kept/cpu", "joined", "1.0+abc", {})
    wheels.write(own.parent, "joined", "1.0+old", {})
    splitting.record_needs(target, "1.0", [SimpleNamespace(entry=dict)], tmp_path / "kept")
    found = earlier.files_of(Version("1.0+abc"), target, tmp_path / "kept")
    assert found == [own, *own.parent.glob("*.json")]


def test_needs_are_found_if_only_a_later_pytorch_was_built(tmp_path):
    (tmp_path / "pyproject.toml").write_text(PYPROJECT + 'torch = ["2.12", "2.13"]\n')
    (variant,) = builds.matrix(projects.load(tmp_path))
    (tmp_path / "cpu-torch2.13").mkdir()
    splitting.record_needs(variant.by_torch[1], "1.0", [SimpleNamespace(entry=dict)], tmp_path)
    assert splitting.recorded_needs(variant, "1.0", tmp_path) == [{}]


def test_an_ordinary_wheel_from_elsewhere_joins_the_split(tmp_path):
    made = Project(tmp_path / "project", "joined")
    made.thin.mkdir(parents=True)
    (made.thin / "__init__.py").touch()
    (made.root / "pyproject.toml").write_text(PYPROJECT.replace("+abc", ""))
    files, folder = {"joined/__init__.py": ""}, made.out / ".ordinary/cpu"
    old = wheels.write(folder, "joined", "1.0", files, tag="cp312-cp312-musllinux_1_2_x86_64")
    made.build()
    assert (made.out / old.name).is_file()


def test_which_changes_outdate_an_earlier_build(tmp_path):
    root = tmp_path / "project"
    (root / "dist").mkdir(parents=True)
    (root / "joined").mkdir()
    (root / "pyproject.toml").write_text(PYPROJECT)
    (root / "core.c").write_bytes(b"int a;\n")
    (root / "gone.c").touch()

    def now():
        project = projects.load(root)
        return earlier.Sources.of(
            stage.stage(project, tmp_path / "stage"), project, [root / "dist"]
        )

    before = now().digests
    for name in ("report.html", "joined/build.log", "dist/notes.txt"):
        (root / name).touch()
    (root / "core.c").write_bytes(b"int a;\r\n")
    assert now().changed_since(before) == set()
    (root / "core.c").write_text("int b;")
    (root / "joined/new.py").touch()
    (root / "gone.c").unlink()
    assert now().changed_since(before) == {"core.c", "joined/new.py", "gone.c"}
