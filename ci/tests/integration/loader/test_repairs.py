"""Each repair is run as printed, with a second environment active that must stay as it is."""

import json
import os
import shutil
from pathlib import Path

import pip
import pytest

from splitwheel_backend.split import runtime_files
from support import Venv, run, says, tiny_pairs
from support.loading import ask, attempt, doctor, findings
from support.repairs import commands_in, obey, shell

LIBRARY = "libtiny/lib/libtiny.so.1"
VARIANTS = {
    "cpu": {"sass": [], "ptx": [], "driver": None},
    "cu12": {"sass": ["90"], "ptx": [], "driver": None},
}
CUDART = "nvidia/cuda_runtime/lib/libcudart.so.12"


def make_pair(folder, variant, version="1.0", **options):
    loader = runtime_files.thin_loader(
        module="libtiny",
        path="tiny/_library.py",
        library=f"libtiny-{variant}",
        thin=f"tiny-{variant}",
        variant=variant,
        version=version,
    )
    init = "from . import _library\nhandle = _library.load()\n"
    names = {"variant": variant, "version": version}
    return [
        tiny_pairs.library_wheel(folder, **names, manifest={"variants": VARIANTS}, **options),
        tiny_pairs.thin_wheel(folder, **names, init=init, files=loader),
    ]


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """Both variants, and a later version that no repair may slip in."""
    folder = tmp_path_factory.mktemp("my dist")
    for variant in VARIANTS:
        for version in ("1.0", "2.0"):
            make_pair(folder, variant, version)
    return folder


def pair(dist, variant):
    return sorted(dist.glob(f"*tiny_{variant}-1.0-*.whl"))


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".pyc")
    return {file: (file.stat().st_ino, file.stat().st_mtime_ns) for file in files}


def with_pip(folder):
    venv = Venv.create(folder)
    (venv.site_packages / "pip").symlink_to(Path(pip.__file__).parent)
    return venv


@pytest.fixture(scope="module")
def second(tmp_path_factory, dist):
    return with_pip(tmp_path_factory.mktemp("second")).install("--no-index", *pair(dist, "cpu"))


@pytest.fixture
def mend(second):
    def mend(text, **options):
        before = contents(second.folder)
        obey(text, active=second, **options)
        assert contents(second.folder) == before

    return mend


def install(venv, tool, *arguments):
    venv.install_with(
        tool, "--no-index", *arguments, env={"UV_LINK_MODE": "copy", "UV_NO_CACHE": "1"}
    )


def error_of(venv, **options):
    return attempt(venv, "import tiny", **options).error


def verdict(venv, **options):
    return ask(venv, package="libtiny", check=False, **options).stdout


def installed(folder):
    return sorted(info.stem for info in folder.glob("*.dist-info"))


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_a_clash_by_path_is_mended_with_no_index(tmp_path, dist, mend, tool):
    venv = with_pip(tmp_path / "the venv")
    for variant in ("cpu", "cu12"):
        install(venv, tool, *pair(dist, variant))
    mend(verdict(venv))
    assert error_of(venv) is None
    assert installed(venv.site_packages) == ["libtiny_cu12-1.0", "tiny_cu12-1.0"]


def test_nothing_is_removed_until_the_replacement_is_at_hand(tmp_path, dist, mend):
    venv = Venv.create(tmp_path)
    for variant in ("cpu", "cu12"):
        install(venv, "uv", "--find-links", dist, f"tiny-{variant}==1.0")
    error, before = error_of(venv), contents(venv.folder)
    assert "--find-links or a private index" in error
    assert "--find-links or a private index" in verdict(venv).rpartition("Verdict:")[2]
    for command in commands_in(error):
        assert shell(command, check=False).returncode != 0
    assert contents(venv.folder) == before
    mend(error, links=[dist])
    assert installed(venv.site_packages) == ["libtiny_cu12-1.0", "tiny_cu12-1.0"]


def test_no_index_is_asked_for_a_wheel_that_came_by_path_and_is_gone(tmp_path):
    venv, wheels = Venv.create(tmp_path / "venv"), make_pair(tmp_path / "dist", "cpu")
    install(venv, "uv", *wheels)
    shutil.rmtree(tmp_path / "dist")
    (venv.site_packages / LIBRARY).unlink()
    assert commands_in(error_of(venv)) == []
    assert f"libtiny-cpu came from {wheels[0]}" in error_of(venv)


def test_a_wheel_from_a_url_is_fetched_from_there(tmp_path, dist, mend):
    venv = Venv.create(tmp_path)
    with tiny_pairs.index(dist) as (url, _):
        venv.install("--no-deps", *(f"{url}/{wheel.name}" for wheel in pair(dist, "cpu")))
        (venv.site_packages / LIBRARY).unlink()
        assert "127.0.0.1" not in verdict(venv)
        assert "add --no-redact" in verdict(venv)
        mend(ask(venv, "--no-redact", package="libtiny", check=False).stdout)
    assert error_of(venv) is None


def test_a_build_from_git_is_repeated_at_its_commit_and_variant(tmp_path, dist):
    venv = Venv.create(tmp_path).install("--no-index", *pair(dist, "cu12"))
    origin = {
        "url": "https://example.org/tiny.git",
        "vcs_info": {"vcs": "git", "commit_id": "abc123"},
        "subdirectory": "libtiny",
    }
    info = venv.site_packages / "libtiny_cu12-1.0.dist-info"
    (info / "direct_url.json").write_text(json.dumps(origin))
    (venv.site_packages / LIBRARY).unlink()
    (command,) = commands_in(error_of(venv))
    assert command.startswith("SPLITWHEEL_VARIANT=cu12 uv pip install")
    assert command.endswith("@ git+https://example.org/tiny.git@abc123#subdirectory=libtiny'")


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_a_clash_in_a_target_spares_the_venvs_own_copy(tmp_path, dist, mend, tool):
    venv, target = with_pip(tmp_path / "venv"), tmp_path / "target"
    venv.install("--no-index", *pair(dist, "cpu"))
    for variant in ("cpu", "cu12"):
        install(venv, tool, "--upgrade", "--target", target, *pair(dist, variant))
    env, before = {"PYTHONPATH": target}, contents(venv.folder)
    mend(verdict(venv, env=env))
    assert contents(venv.folder) == before
    assert installed(target) == ["libtiny_cu12-1.0", "tiny_cu12-1.0"]
    assert attempt(venv, "import tiny", env=env).copies("libtiny") == [target / LIBRARY]


def test_mending_one_nvidia_wheel_in_a_pip_target_keeps_the_others(tmp_path, mend):
    dist, target, venv = tmp_path / "dist", tmp_path / "target", with_pip(tmp_path / "venv")
    cudart = tiny_pairs.shared_library("libcudart.so.12", "int cudart;")
    tiny_pairs.wheel(dist, tiny_pairs.CUDART, "12.1", {CUDART: cudart})
    tiny_pairs.wheel(dist, "nvidia-other", "1.0", {"nvidia/other/data": "kept"})
    make_pair(dist, "cu12", nvidia=[tiny_pairs.cudart_entry(">=12")])
    install(venv, "pip", "--target", target, *dist.iterdir())
    (target / CUDART).unlink()
    mend(error_of(venv, cwd=target))
    assert error_of(venv, cwd=target) is None
    assert (target / "nvidia/other/data").read_text() == "kept"


def test_nvidias_wheel_is_taken_from_the_folder_of_an_offline_install(tmp_path, mend):
    dist, venv = tmp_path / "dist", with_pip(tmp_path / "venv")
    cudart = tiny_pairs.shared_library("libcudart.so.12", "int cudart;")
    tiny_pairs.wheel(dist, tiny_pairs.CUDART, "12.1", {CUDART: cudart})
    install(
        venv, "pip", "--no-deps", *make_pair(dist, "cu12", nvidia=[tiny_pairs.cudart_entry(">=12")])
    )
    mend(error_of(venv))
    assert error_of(venv) is None


def test_a_lost_manifest_is_restored_from_its_wheel(tmp_path, dist, mend):
    venv = Venv.create(tmp_path).install("--no-index", *pair(dist, "cpu"))
    (venv.site_packages / "libtiny/_manifest.py").unlink()
    mend(verdict(venv))
    assert error_of(venv) is None


def test_another_packages_pin_on_nvidias_wheel_is_not_broken(tmp_path):
    cudart = tiny_pairs.shared_library("libcudart.so.12", "int cudart;")
    tiny_pairs.wheel(tmp_path, tiny_pairs.CUDART, "12.1", {CUDART: cudart})
    pin = f"Requires-Dist: {tiny_pairs.CUDART}==12.1; platform_system == 'Linux'"
    tiny_pairs.wheel(tmp_path, "framework", "1.0", {}, metadata=[pin])
    make_pair(tmp_path, "cu12", nvidia=[tiny_pairs.cudart_entry(">=12.4")])
    venv = Venv.create(tmp_path / "venv").install("--no-deps", *tmp_path.glob("*.whl"))
    found = findings(doctor(venv, package="libtiny"))["unmet-requirement"]
    assert (found["commands"], found["advice"][:26]) == ([], "framework requires exactly")


@pytest.mark.parametrize("variants", [["cpu"], ["cpu", "cu12"]])
def test_a_missing_library_wheel_is_mended_from_the_thin_wheels_folder(
    tmp_path, dist, mend, variants
):
    venv = Venv.create(tmp_path)
    for variant in variants:
        install(venv, "uv", *pair(dist, variant))
    shell(f"uv pip uninstall libtiny-{variant}", active=venv)
    assert "library wheel is missing" in error_of(venv)
    mend(error_of(venv))
    assert error_of(venv) is None
    assert installed(venv.site_packages) == [f"libtiny_{variant}-1.0", f"tiny_{variant}-1.0"]


def test_damage_that_reached_uvs_cache_is_mended(tmp_path, dist, mend):
    venv = Venv.create(tmp_path / "venv")
    env = {"UV_CACHE_DIR": tmp_path / "cache", "UV_LINK_MODE": "hardlink"}
    shell("uv pip install tiny-cpu==1.0", active=venv, links=[dist], env=env)
    os.truncate(venv.site_packages / LIBRARY, 100)
    mend(error_of(venv), links=[dist], env=env)
    assert error_of(venv) is None


def uv_project(folder, dist, table):
    folder.mkdir(exist_ok=True)
    head = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\n'
    (folder / "pyproject.toml").write_text(head + table)

    def uv(arguments):
        return shell(f"uv {arguments}", links=[dist], cwd=folder)

    Venv.create(folder / ".venv")
    return Venv(folder / ".venv"), uv


EXTRAS = """
[project.optional-dependencies]
cpu = ["tiny-cpu==1.0"]
cu12 = ["tiny-cu12==1.0"]
"""


@pytest.mark.parametrize(
    ("table", "steps", "options", "kept"),
    [
        (EXTRAS, ["sync --extra cpu", "sync --inexact --extra cu12"], "--extra cu12", "cu12"),
        ('dependencies = ["tiny-cpu==1.0"]', ["sync", "pip install tiny-cu12==1.0"], "", "cpu"),
        ('dependencies = ["tiny-cpu==1.0"]', ["sync", "add tiny-cu12==1.0"], "", "cu12"),
    ],
    ids=["extras", "beside the project", "both required"],
)
def test_the_next_uv_run_keeps_a_repair(tmp_path, dist, mend, table, steps, options, kept):
    venv, uv = uv_project(tmp_path / "app", dist, table)
    for step in steps:
        uv(step)
    venv.install("--no-index", tiny_pairs.wheel(tmp_path, "bystander", "1.0", {}))
    mend(error_of(venv), links=[dist])
    uv(f"run {options} python -c 'import tiny'")
    expected = ["bystander-1.0", f"libtiny_{kept}-1.0", f"tiny_{kept}-1.0"]
    assert installed(venv.site_packages) == expected


GROUPS = """
[dependency-groups]
cpu = ["tiny-cpu==1.0"]
cu12 = ["tiny-cu12==1.0"]
[tool.uv]
default-groups = ["cpu"]
conflicts = [[{ group = "cpu" }, { group = "cu12" }]]
"""
DEV = '[dependency-groups]\ndev = ["tiny-{}==1.0"]'


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (EXTRAS + DEV.format("cpu"), "--no-dev --extra cu12"),
        (GROUPS, "--no-group cpu --group cu12"),
        (DEV.format("cu12"), ""),
    ],
    ids=["another variant for development", "conflicting groups", "only for development"],
)
def test_a_uv_repair_adds_no_group_that_was_left_out(tmp_path, dist, mend, table, options):
    venv, uv = uv_project(tmp_path / "app", dist, table)
    uv(f"sync {options}")
    (venv.site_packages / LIBRARY).unlink()
    mend(error_of(venv), links=[dist])
    assert error_of(venv) is None
    assert installed(venv.site_packages) == ["libtiny_cu12-1.0", "tiny_cu12-1.0"]


def test_a_uv_repair_keeps_a_python_that_the_project_does_not_pin(tmp_path, dist, mend):
    venv, uv = uv_project(tmp_path / "app", dist, 'dependencies = ["tiny-cpu==1.0"]')
    uv("sync")
    venv.install("--no-index", tiny_pairs.wheel(tmp_path, "bystander", "1.0", {}))
    (tmp_path / "app/.python-version").write_text("3.99")
    (venv.site_packages / LIBRARY).unlink()
    mend(error_of(venv), links=[dist])
    assert error_of(venv) is None
    assert "bystander-1.0" in installed(venv.site_packages)


def test_a_uv_repair_finds_an_environment_outside_the_project(tmp_path, dist, mend):
    app, venv = tmp_path / "app", Venv.create(tmp_path / "home/my env")
    uv_project(app, dist, 'dependencies = ["tiny-cpu==1.0"]')
    env = {"UV_PROJECT_ENVIRONMENT": venv.folder, "HOME": tmp_path / "home"}
    shell("uv sync", links=[dist], cwd=app, env=env)
    (venv.site_packages / LIBRARY).unlink()
    mend(verdict(venv, cwd=app, env=env), links=[dist], env={"HOME": env["HOME"]})
    assert error_of(venv) is None
    assert installed(Venv(app / ".venv").site_packages) == []


@pytest.mark.parametrize("by_path", [True, False])
def test_a_uv_project_whose_wheel_is_gone_gets_no_command(tmp_path, by_path):
    wheels = make_pair(tmp_path / "dist", "cpu")
    venv, uv = uv_project(tmp_path / "app", tmp_path / "dist", "")
    uv("add ../dist/*.whl" if by_path else "add tiny-cpu")
    for file in (wheels[0], venv.site_packages / LIBRARY):
        file.unlink()
    assert commands_in(error_of(venv)) == []
    assert f"{wheels[0].name}, which is gone" in error_of(venv)


def test_a_switch_of_variant_is_written_into_the_uv_project(tmp_path, dist, mend, driver):
    venv, uv = uv_project(tmp_path / "app", dist, 'dependencies = ["tiny-cpu==1.0"]')
    uv("sync")
    found = findings(doctor(venv, package="libtiny", env=driver(GPUS=90)))["gpu-unused"]
    mend(f"    {found['commands'][0]}", links=[dist])
    uv("run python -c 'import tiny'")
    assert installed(venv.site_packages) == ["libtiny_cu12-1.0", "tiny_cu12-1.0"]
    assert "cpu" not in (tmp_path / "app/pyproject.toml").read_text()


def test_a_variant_that_a_dependency_forces_gets_no_command(tmp_path):
    for variant in VARIANTS:
        make_pair(tmp_path, variant)
    tiny_pairs.wheel(tmp_path, "forcing", "1.0", {}, metadata=["Requires-Dist: tiny-cpu"])
    venv, uv = uv_project(tmp_path / "app", tmp_path, 'dependencies = ["forcing"]')
    uv("sync")
    uv("add tiny-cu12")
    assert commands_in(error_of(venv)) == []
    assert "uv would put libtiny-cpu and tiny-cpu back" in error_of(venv)


@pytest.mark.parametrize("manager", ["Poetry 2.1.3", "conda"])
def test_another_managers_environment_is_left_to_it(tmp_path, dist, manager):
    venv = Venv.create(tmp_path).install("--no-index", *pair(dist, "cpu"))
    for file in venv.site_packages.glob("*.dist-info/INSTALLER"):
        file.write_text(manager)
    (venv.site_packages / LIBRARY).unlink()
    assert commands_in(error_of(venv)) == []
    assert says(error_of(venv), manager, "install libtiny-cpu==1.0")


def test_a_whole_file_that_crashes_is_not_installed_again(tmp_path, impostor):
    wheel = tiny_pairs.library_wheel(tmp_path, impostor("libtiny.so.1").read_bytes())
    venv = Venv.create(tmp_path / "venv").install("--no-index", wheel)
    assert findings(doctor(venv, package="libtiny"))["load-crashed"]["commands"] == []


@pytest.mark.parametrize("variable", ["USER", None])
def test_a_command_runs_with_its_private_parts_hidden(tmp_path, dist, mend, variable):
    name = "alovelace" if variable else run("id", "-un").stdout.strip()
    venv = Venv.create(tmp_path / "Ada's home" / name / "venv")
    venv.install("--no-index", *pair(dist, "cpu"))
    (venv.site_packages / LIBRARY).unlink()
    env = {"HOME": tmp_path / "Ada's home", "USER": variable and name, "LOGNAME": None}
    text = verdict(venv, env=env)
    assert f"/{name}/" not in text
    assert "Ada" not in text
    mend(text, env=env)
    assert error_of(venv) is None
