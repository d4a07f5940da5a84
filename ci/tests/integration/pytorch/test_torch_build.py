"""`init --torch` and `build`: first against stand-ins, then against PyTorch itself."""

import json
import shutil
import sys

import pytest

import support
from splitwheel_backend.binary import reader as binary_reader
from splitwheel_backend.wheel import reader
from support import projects, pytorch
from support.loading import attempt

pytestmark = pytest.mark.slow

SETUP = """
import os, setuptools, torch
top = os.path.dirname(torch.__file__)
options = {"include_dirs": [f"{top}/include"], "library_dirs": [f"{top}/lib"], "libraries": ["c10"]}
setuptools.setup(
    name="ext",
    version="1.0+pt" + "".join(torch.version.__version__.split(".")[:2]) + "cpu",
    packages=["ext"],
    ext_modules=[setuptools.Extension("ext._ops", ["ops.c"], **options)],
)
"""
INIT = """
import ctypes, glob, os, torch
answer = ctypes.CDLL(glob.glob(os.path.dirname(__file__) + "/_ops.*")[0]).answer()
"""
PYTHON = "{}.{}".format(*sys.version_info)


def adopted(folder, *options, env=None):
    support.run("git", "init", "-q", cwd=folder)
    support.run("git", "add", ".", cwd=folder)
    support.splitwheel("init", "--index", folder.as_uri(), *options, cwd=folder, env=env)
    file = folder / "pyproject.toml"
    file.write_text(file.read_text().replace("\ntorch =", f'\npythons = ["{PYTHON}"]\ntorch ='))
    return folder


def said(result):
    return " ".join((result.stdout + result.stderr).split())


def test_one_command_after_init_gives_one_wheel_for_every_release(tmp_path):
    wheels = [pytorch.wheel(tmp_path / "index", version) for version in ("2.11.0", "2.13.0")]
    (project := tmp_path / "project").mkdir()
    (project / "setup.py").write_text(SETUP)
    (project / "ops.c").write_text("#include <torch.h>\nint answer(void) { return RELEASE(); }\n")
    (project / "ext").mkdir()
    (project / "ext/__init__.py").write_text(INIT)
    env = pytorch.only_from(tmp_path / "index")

    def splitwheel(*arguments, **options):
        return support.splitwheel(*arguments, cwd=project, env=env, **options)

    assert "init --torch" in said(splitwheel("init", check=False))
    adopted(project, "--torch", "2.13,2.11", env=env)
    rows = json.loads(splitwheel("matrix", "--json").stdout)["include"]
    assert [row["variant"] for row in rows] == ["cpu-torch2.11", "cpu-torch2.13"]
    assert "cpu-torch2.11" in said(splitwheel("build", "cpu-torch2.12", check=False))

    splitwheel("build", rows[0]["variant"])  # as a workflow's job does
    assert "has cpu-torch2.13, but" in said(splitwheel("audit", "--release", "dist", check=False))
    verified = said(splitwheel("build", rows[1]["variant"], "--verify"))
    assert all(f"torch{release}" in verified for release in ("2.11", "2.13"))
    assert "no such tree" not in said(splitwheel("audit", "--release", "dist", check=False))

    (thin,) = project.glob("dist/ext-1.0-*.whl")
    assert not any("libc10" in name for name in reader.load(thin).members)
    for torch, answer in zip(wheels, ("2011", "2013"), strict=True):
        venv = pytorch.venv_with(tmp_path / answer, torch, *project.glob("dist/*.whl"))
        assert attempt(venv, "import ext; print(ext.answer)").printed == [answer]

    file = project / "pyproject.toml"
    file.write_text(file.read_text().replace('"2.13"]', '"2.12"]'))
    refused = said(splitwheel("build", check=False))
    assert "no PyTorch 2.12 for cpu" in refused
    assert "Building" not in refused


def test_with_real_pytorch_a_tree_behaves_as_the_ordinary_wheel(tmp_path):
    project = shutil.copytree(projects.PROJECTS / "twice", tmp_path / "project")
    adopted(project, "--variants", "cpu", "--torch", "2.13")
    support.splitwheel("build", cwd=project)
    # Behind another label, so that it runs from a folder of its own.
    inputs = [f"cpu-torch{r}={project}/dist/.ordinary/cpu-torch2.13" for r in ("2.12", "2.13")]
    support.splitwheel("split", *inputs, "--out", tmp_path / "dist")
    for wheel in tmp_path.glob("dist/*.whl"):
        reader.load(wheel).unpack(tmp_path / "site")
    check = shutil.copy(project / "check.py", tmp_path)
    result = support.run(sys.executable, check, env={"PYTHONPATH": tmp_path / "site"})
    assert "/twice.cpu-torch2.13/" in result.stdout


@pytest.mark.long
def test_real_releases_with_cuda_share_their_kernel_and_pass_verify(tmp_path):
    project = shutil.copytree(projects.PROJECTS / "twice", tmp_path / "project")
    options = ["--variants", "cu13", "-Dcuda:CMAKE_CUDA_ARCHITECTURES=90-real"]
    adopted(project, *options, "--torch", "2.11,2.13")
    support.splitwheel("build", cwd=project)
    check = shutil.copy(project / "check.py", tmp_path)
    support.splitwheel("verify", "dist", "--test-command", f"python {check}", cwd=project)
    (library,) = project.glob("dist/libtwice_cu13-*.whl")
    reader.load(library).unpack(tmp_path / "site")
    (code,) = tmp_path.glob("site/*/_gpu/*.so")
    assert len(binary_reader.read_path(code).exports) == 1  # a symbol for each distinct fatbin


CMAKE = """\
cmake_minimum_required(VERSION 3.26)
project(twice CXX CUDA)
find_package(Torch REQUIRED)
add_library(ops SHARED ops.cpp kernel.cu)
target_link_libraries(ops PRIVATE ${TORCH_LIBRARIES})
install(TARGETS ops DESTINATION twice)
"""
FOR_CMAKE = """\
[build-system]
requires = ["scikit-build-core", "torch"]
build-backend = "scikit_build_core.build"
[project]
name = "twice"
version = "1.0"
"""
LOADS = """\
import torch
torch.ops.load_library(f"{__path__[0]}/libops.so")
assert torch.ops.twice.twice(torch.ones(1)) == 2
"""


@pytest.mark.long
def test_a_cmake_project_finds_each_release(tmp_path):
    project = shutil.copytree(projects.PROJECTS / "twice", tmp_path / "project")
    (project / "setup.py").unlink()
    files = {"CMakeLists.txt": CMAKE, "pyproject.toml": FOR_CMAKE, "twice/__init__.py": LOADS}
    for name, text in files.items():
        (project / name).write_text(text)
    options = ["--variants", "cu13", "-Dcuda:CMAKE_CUDA_ARCHITECTURES=90-real"]
    adopted(project, *options, "--torch", "2.11,2.13")
    support.splitwheel("build", "--verify", cwd=project)
    (thin,) = project.glob("dist/twice-1.0-py3-none-*.whl")
    assert sum(name.endswith("/libops.so") for name in reader.load(thin).members) == 2
    (library,) = map(reader.load, project.glob("dist/libtwice_cu13-*.whl"))
    library.unpack(tmp_path / "site")
    (code,) = tmp_path.glob("site/*/_gpu/*.so")
    assert len(binary_reader.read_path(code).exports) == 1
