"""Small projects to build and to break: a library under ctypes, or under extension modules."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import support
from splitwheel.common import sources
from splitwheel.init import managed

PROJECTS = support.ROOT / "ci" / "tests" / "projects"
BACKENDS = {
    "scikit-build-core": "scikit_build_core.build",
    "setuptools": "setuptools.build_meta",
    "meson-python": "mesonpy",
    "hatchling": "hatchling.build",
    "maturin": "maturin",
}
ADOPTED = '[tool.splitwheel]\ndefault-variant = "cpu"\nvariants.cpu = {}\n'
BINDERS = {
    "pybind11": "pybind11==3.1.0",
    "nanobind": "nanobind==3.1.0",
    "swig": "swig==4.5.1",
    "cython": "cython==3.3.2",
}


@dataclass(frozen=True)
class Project:
    root: Path
    name: str

    @property
    def library(self):
        return self.root / f"lib{self.name}"

    @property
    def thin(self):
        return self.root / self.name

    @property
    def out(self):
        return self.root.parent / f"{self.name}-dist"

    def replace(self, file, old, new):
        text = (self.root / file).read_text()
        assert old in text
        (self.root / file).write_text(text.replace(old, new))

    def append(self, file, text):
        with (self.root / file).open("a") as stream:
            stream.write(text)

    def command(self, *arguments):
        return [*support.SPLITWHEEL, "build", *arguments, "--project", self.root, "--out", self.out]

    def build(self, *arguments, **options):
        return support.run(*self.command(*arguments), **options)

    def wheels(self):
        """For one variant: the library wheel, then the thin wheel."""
        return sorted(self.out.glob("*.whl"), key=lambda wheel: not wheel.name.startswith("lib"))


def pyproject(name, backend="scikit-build-core", version="1.0", *, requires=()):
    """A small one that ends in [project], so that keys and tables can be appended."""
    return (
        f"[build-system]\nrequires = {json.dumps([backend, *requires])}\n"
        f'build-backend = "{BACKENDS[backend]}"\n'
        f'[project]\nname = "{name}"\nversion = "{version}"\n'
    )


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def copy_of_this_checkout(folder):
    """Its files, with work in progress, and no repository."""
    files = {source.path for source in sources.listed(support.ROOT)}
    sources.copy_files(files, support.ROOT, folder)
    return folder


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    return support.run("git", *identity, *arguments, cwd=folder).stdout.strip()


def commit(folder):
    """Commits all that `folder` holds, in a new repository if it has none. Returns the commit."""
    for arguments in (["init"], ["add", "--all"], ["commit", "--allow-empty", "-m", "Save"]):
        git(folder, *arguments)
    return git(folder, "rev-parse", "HEAD")


def tiny(folder, name, *, vendor=False):
    """A copy of projects/tiny under `name`. Builds of one name take turns, so pick your own.

    With `vendor`, plain pip can build it.
    """
    project = Project(folder / name, name)
    for file in (PROJECTS / "tiny").rglob("*"):
        if file.is_file() and "__pycache__" not in file.parts:
            copy = project.root / str(file.relative_to(PROJECTS / "tiny")).replace("tiny", name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(file.read_text().replace("tiny", name))
    files = [project.library / "pyproject.toml", project.thin / "pyproject.toml"]
    for file in files:  # ahead of [tool.scikit-build], to which tests append
        tables = "[build-system]\n\n[tool.rapids-build-backend]\n\n[tool.scikit-build]"
        file.write_text(file.read_text().replace("[tool.scikit-build]", tables))
    managed.update(project.root, vendor=vendor)
    return project


def bound(folder, name, *kinds):
    """A copy of projects/bound, as the distribution `name`."""
    shutil.copytree(PROJECTS / "bound", root := folder / name)
    (root / "pyproject.toml").write_text(
        pyproject(name, requires=filter(None, map(BINDERS.get, kinds)))
        + 'requires-python = ">=3.11"\n'
        f'optional-dependencies = {{ fast = [], all = ["{name}[fast]"] }}\n'
        f'[tool.scikit-build]\nwheel.packages = ["bound"]\n'
        f'cmake.define.BINDINGS = "{";".join(kinds)}"\n'
    )
    return Project(root, name)
