"""Installing with plain pip and uv, and with no splitwheel: from git URLs, and editable."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

import support
from splitwheel import config, platforms, toolkit
from splitwheel.build.stage import stage
from support import projects

SMOKE = "from pkg._smoke import main; main(gpu=False)"


def commit(folder):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "--all"], [*identity, "commit", "--no-gpg-sign", "-m", "."]):
        support.run("git", *command, cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, with its uncommitted changes, as a git URL."""
    return commit(stage(config.load(support.ROOT), tmp_path_factory.mktemp("repository")).folder)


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
@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_both_git_urls_give_the_cpu_pair_where_there_is_no_nvcc(
    tool, repository, no_nvcc, tmp_path
):
    venv = support.Venv.create(tmp_path / "venv").install("numpy")
    urls = [f"{repository}#subdirectory={name}" for name in ("libpkg", "pkg")]
    venv.install_with(tool, *urls, env=no_nvcc)
    assert installed(venv, "pkg") == ["libpkg_cpu", "pkg_cpu"]
    venv.run("-c", SMOKE)


@pytest.mark.slow
def test_git_urls_follow_the_nvcc_on_path_and_build_what_it_knows(no_nvcc, tmp_path):
    project = projects.tiny(tmp_path, "direct")
    newer = 'cu12 = { architectures = ["80-real", "990-virtual"] }'
    project.replace("libdirect/pyproject.toml", 'cu12 = { architectures = ["80"] }', newer)
    url = commit(project.root)
    chain = toolkit.toolchain(platforms.native(), "12.9")
    path = os.pathsep.join(map(str, [*chain.path, no_nvcc["PATH"]]))
    venv = support.Venv.create(tmp_path / "venv")
    urls = [f"{url}#subdirectory={name}" for name in ("libdirect", "direct")]
    venv.install_with("uv", *urls, env={**chain.variables, **no_nvcc, "PATH": path})
    assert installed(venv, "direct") == ["direct_cu12", "libdirect_cu12"]
    script = "import direct, libdirect._manifest as m; print(m.MANIFEST['variants']['cu12']['ptx'])"
    assert venv.run("-c", script).stdout == "['121']\n"


@pytest.mark.parametrize(
    ("env", "remove", "hook", "words"),
    [
        ({"SPLITWHEEL_VARIANT": "cu9"}, None, "build_wheel", "Use one of: cpu, cu11"),
        ({"SPLITWHEEL_VARIANT": "cu12"}, None, "build_wheel", "cu12: there is no nvcc on PATH"),
        ({"CUDACXX": "/no/nvcc"}, None, "build_wheel", "which is no program"),
        ({"CUDACXX": "true"}, None, "build_wheel", "names no CUDA release"),
        ({}, "dependencies.yaml", "build_wheel", "dependencies.yaml is missing"),
        ({}, "libdirect", "build_wheel", "library package is missing"),
        ({}, None, "build_sdist", "no source distribution"),
    ],
)
def test_the_backend_says_why_it_cannot_build(env, remove, hook, words, no_nvcc, tmp_path):
    project = projects.tiny(tmp_path, "direct")
    if remove:
        shutil.move(project.root / remove, tmp_path / "removed")
    call = [sys.executable, "-c", f"import _thin_backend; _thin_backend.{hook}('.')"]
    result = support.run(*call, cwd=project.thin, env=no_nvcc | env, check=False)
    assert result.returncode == 1
    assert words in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.slow
def test_editable_installs_follow_the_sources(no_nvcc, tmp_path):
    checkout = stage(config.load(support.ROOT), tmp_path / "checkout").folder
    venv = support.Venv.create(tmp_path / "venv").install("numpy")
    named = [f"--editable={name}-cpu @ {(checkout / name).as_uri()}" for name in ("libpkg", "pkg")]
    venv.install_with("uv", *named, env=no_nvcc)
    with (checkout / "pkg/src/pkg/__init__.py").open("a") as file:
        file.write("print('edited')\n")
    assert venv.run("-c", SMOKE).stdout == "edited\n"
    assert Path(venv.run("-m", "libpkg", "--cmake-dir").stdout.strip(), "pkg-config.cmake").exists()


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_splitwheel_works_installed_outside_the_checkout(source, repository, tmp_path):
    requirement = f"{repository}#subdirectory=ci"
    if source == "wheel":
        support.run(find_uv_bin(), "build", "--wheel", support.ROOT / "ci", "-o", tmp_path)
        (requirement,) = tmp_path.glob("splitwheel-*.whl")
    venv = support.Venv.create(tmp_path / "venv")
    venv.install_with("uv", requirement)

    def files(folder):
        found = (file for file in (folder / "splitwheel").rglob("*") if file.is_file())
        return {file.relative_to(folder) for file in found if file.suffix != ".pyc"}

    assert files(venv.site_packages) == files(support.ROOT / "ci" / "src")
    project = projects.tiny(tmp_path, "outside")
    command = [venv.python.with_name("splitwheel"), "build", "cpu", "--verify"]
    result = support.run(*command, cwd=project.root, env={"PYTHONPATH": None})
    assert "0 failed" in result.stdout
    assert len(list(project.root.glob("dist/*.whl"))) == 2


@pytest.mark.slow
def test_the_readmes_command_works_with_debians_own_python(tmp_path):
    if not list(Path("/usr/include").glob("*-linux-gnu/python3.1[1-9]/pyconfig.h")):
        pytest.skip("needs Debian's or Ubuntu's python3-dev, 3.11 or later")
    command = ["/usr/bin/python3", support.ROOT / "ci/splitwheel", "build", "cpu", "--verify"]
    result = support.run(*command, "--out", tmp_path, cwd=support.ROOT, env={"PYTHONPATH": None})
    assert "0 failed" in result.stdout
    assert len(list(tmp_path.glob("*.whl"))) == 2
