"""The cibuildwheel route, as far as it goes with no container engine.

cibuildwheel itself reads the configuration. The commands that it finds are then run here in its
order, from a moved copy of the staged tree, as they would be in its container.
"""

import dataclasses
import os
import shutil
import sys
from unittest import mock

import pytest
from cibuildwheel.options import CommandLineArguments, compute_options
from cibuildwheel.util.helpers import prepare_command

import support
from splitwheel.build import backend, cibuildwheel
from splitwheel.build.debug import Debugging
from splitwheel.build.stage import stage
from splitwheel_backend.model import builds, platforms
from splitwheel_backend.model.projects import load as load_project
from support import projects


def staged_for_a_build(root, folder):
    project = load_project(root)
    return stage(project, folder, backend.supply(project).changes)


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return staged_for_a_build(support.ROOT, tmp_path_factory.mktemp("stage"))


def hand_over(root, folder, library=None, **options):
    staged = staged_for_a_build(root, folder)
    (target,) = builds.select(staged.project, ["cpu"], platforms.native())
    return cibuildwheel.hand_over(
        target.thin_builds[0] if library else target, staged, library, use_cache=True, **options
    )


@pytest.mark.parametrize(
    ("system", "arch", "tag"),
    [
        ("linux", "x86_64", "manylinux_x86_64"),
        ("linux", "aarch64", "manylinux_aarch64"),
        ("windows", "AMD64", "win_amd64"),
        ("macos", "arm64", "macosx_arm64"),
    ],
)
def test_each_wheel_is_tested_on_the_pythons_that_it_serves(ours, system, arch, tag):
    (target,) = builds.select(ours.project, ["cpu"], platforms.native())
    selected = []
    command = ["-m", "cibuildwheel", "--print-build-identifiers", "--platform", system]
    for wanted in target.all_builds:
        invocation = cibuildwheel.hand_over(wanted, ours, None, use_cache=True)
        arguments = [*command, "--archs", arch, invocation.arguments[-1]]
        listed = support.run(
            sys.executable, *arguments, cwd=ours.folder, env=invocation.environment
        )
        selected.append(listed.stdout.replace(f"-{tag}", "").split())
    assert selected == [["cp311"], [f"cp3{minor}" for minor in range(11, 16)], ["cp314t"]]


def test_a_missing_container_engine_is_a_clear_failure(tmp_path):
    project = projects.tiny(tmp_path, "boxed")
    (tmp_path / "empty").mkdir()
    result = project.build("cpu", "--cibuildwheel", env={"PATH": tmp_path / "empty"}, check=False)
    assert result.returncode == 1
    assert "cibuildwheel failed" in result.stderr
    assert "docker" in result.stderr
    assert project.wheels() == []


def test_the_hooks_learn_where_the_symbols_go(tmp_path):
    wanted = Debugging(folder=str(tmp_path / "symbols"))
    invocation = hand_over(
        projects.tiny(tmp_path, "boxed").root, tmp_path / "stage", debugging=wanted
    )
    assert cibuildwheel.take_over(invocation.folder)[2].debugging == wanted


def act_as_cibuildwheel(invocation, scratch, tools):
    package = invocation.folder / invocation.arguments[-1]
    arguments = dataclasses.replace(CommandLineArguments.defaults(), package_dir=package)
    with mock.patch("pathlib.Path.cwd", return_value=invocation.folder):
        options = compute_options("linux", arguments, invocation.environment)
    options = options.build_options("cp311-manylinux_x86_64")
    assert "manylinux_2_28" in options.manylinux_images["x86_64"]

    project = shutil.copytree(invocation.folder, scratch / "project")
    # Both packages' hooks would install the same tools, so let them share.
    if tools.exists():
        (project / ".splitwheel" / "venv").symlink_to(tools)

    def sh(command, venv, cwd=project, **names):
        path = f"{venv.python.parent}{os.pathsep}/usr/bin{os.pathsep}/bin"
        command = prepare_command(command, project=project, **names)
        env = {"PATH": path, "PYTHONPATH": None, "AUDITWHEEL_PLAT": "manylinux_2_28_x86_64"}
        return support.run("sh", "-c", command, cwd=cwd, env=env)

    building = support.Venv.create(scratch / "building").install("build", "uv")
    sh(options.before_build, building)
    sh(f"python -m build {package.name} --wheel --installer=uv --outdir=../built", building)
    (built,) = scratch.glob("built/*.whl")
    (scratch / "repaired").mkdir()
    sh(options.repair_command, building, wheel=built, dest_dir=scratch / "repaired")
    (repaired,) = scratch.glob("repaired/*.whl")

    testing = support.Venv.create(scratch / "testing")
    sh(options.before_test, testing)
    testing.install("--no-index", repaired)
    assert "1 passed" in sh(options.test_command, testing, cwd=scratch, wheel=repaired).stdout
    if not tools.exists():
        tools.symlink_to(project / ".splitwheel" / "venv")
    return repaired


@pytest.mark.slow
def test_the_hooks_give_the_wheels_that_a_local_build_gives(tmp_path):
    library = None
    for name, local in zip(("library", "thin"), support.pair("cpu"), strict=True):
        invocation = hand_over(support.ROOT, tmp_path / "stage", library)
        library = act_as_cibuildwheel(invocation, tmp_path / name, tmp_path / "tools")
        assert library.name == local.name
        assert library.read_bytes() == local.read_bytes()
