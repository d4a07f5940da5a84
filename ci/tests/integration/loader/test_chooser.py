"""The one-name layout, installed: which variant `import libtoy` gets, and removing one."""

import shutil
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

import support
from splitwheel.toolkit import provision
from splitwheel_backend.model import platforms
from splitwheel_backend.runtime._install import short_name
from splitwheel_backend.split import runtime_files
from support import loading, repairs
from support.loading import attempt, compile_library
from support.wheels import write

HERE = Path(__file__).parent
CODE = {
    "cpu": {"sass": [], "ptx": [], "driver": None},
    "cu12": {"sass": ["70", "90"], "ptx": [], "driver": "525.60.13"},
    "cu13": {"sass": ["75", "90"], "ptx": [], "driver": "580"},
}
ASK = "import libtoy; print(libtoy.variant(), libtoy.load_library().toy())"
ANSWERS = {"cpu": "cpu 0", "cu12": "cu12 12", "cu13": "cu13 13"}


def library_wheel(folder, variant, version="1.0"):
    module, number = f"libtoy_{variant}", ANSWERS[variant].split()[1]
    library = compile_library(
        folder / variant / "libtoy.so", f"int toy(void) {{ return {number}; }}"
    )
    manifest = {
        "schema": 1,
        "name": module,
        "chooser": "libtoy",
        "distribution": f"libtoy-{variant}",
        "version": version,
        "variant": variant,
        "thin": {"name": "toy", "distribution": "toy"},
        "libraries": [{"name": "libtoy.so", "path": "lib/libtoy.so", "link": "lib/libtoy.so"}],
        "cmake_dir": None,
        "pkgconfig_dir": None,
        "nvidia": [],
        "variants": {name: {**CODE[name], "distribution": f"libtoy-{name}"} for name in CODE},
    }
    files = runtime_files.library_files(module, "libtoy")
    files |= {"lib/libtoy.so": library, "_manifest.py": f"MANIFEST = {manifest!r}\n"}
    members = {f"{module}/{name}": content for name, content in files.items()}
    hooks = f"[pyinstaller40]\nhook-dirs = {module}._pyinstaller:hook_dirs\n"
    members[f"{module}-{version}.dist-info/entry_points.txt"] = hooks
    return write(folder, f"libtoy-{variant}", version, members)


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    chooser = runtime_files.chooser_files(
        module="libtoy", thin="toy", version="1.0", default="cpu", variants=list(CODE)
    )
    members = {"toy.py": "import libtoy\n"} | {f"libtoy/{n}": text for n, text in chooser.items()}
    metadata = "Requires-Dist: libtoy-cpu==1.0\n"
    for name in CODE:
        library_wheel(folder, name)
        metadata += (
            f'Provides-Extra: {name}\nRequires-Dist: libtoy-{name}==1.0; extra == "{name}"\n'
        )
    write(folder, "toy", "1.0", members, metadata=metadata)
    return folder


def installed(folder, wheels, requirement):
    # uv's cache knows a wheel from --find-links only by its name.
    options = ["--no-cache", "--no-index", "--find-links", wheels]
    return support.Venv.create(folder).install(*options, requirement)


@pytest.fixture(scope="module")
def together(tmp_path_factory, wheels):
    return installed(tmp_path_factory.mktemp("together"), wheels, "toy[cu12,cu13]")


def machine(folder, cuda, gpus=None, *macros):
    """A driver that ends the process if anyone initialises CUDA."""
    source = (HERE / "fake_driver.c").read_text()
    compile_library(folder / "libcuda.so.1", source, f"-DCUDA={cuda}", "-DON_INIT=abort()", *macros)
    source = (HERE / "fake_management.c").read_text() if gpus else ""
    compile_library(folder / "libnvidia-ml.so.1", source, f"-DGPUS={gpus}")
    return {"LD_LIBRARY_PATH": folder, "CUDA_VISIBLE_DEVICES": None}


def chosen(venv, env=None, code=ASK):
    result = attempt(venv, code, env=env)
    assert result.error is None
    assert len(result.copies("libtoy.so")) == 1
    (answer,) = [name for name, text in ANSWERS.items() if [text] == result.printed]
    return answer


@pytest.mark.parametrize(
    ("cuda", "gpus", "variant"),
    [
        (13000, "90", "cu13"),
        (12040, "90", "cu12"),
        (11080, "90", "cpu"),
        (0, "90", "cpu"),
        (13000, "70", "cu12"),
        (13000, "90,70", "cu12"),
        (13000, "61", "cpu"),
        (13000, None, "cu13"),
    ],
)
def test_the_driver_and_the_gpus_decide(together, tmp_path, cuda, gpus, variant):
    assert chosen(together, machine(tmp_path, cuda, gpus)) == variant


def test_what_comes_before_the_newest_that_suits(together, tmp_path):
    env = machine(tmp_path, 13000, "90")
    assert chosen(together, env | {"CUDA_VISIBLE_DEVICES": ""}) == "cpu"
    assert chosen(together, env | {"LIBTOY_VARIANT": "cpu"}) == "cpu"
    assert chosen(together, env, f"import libtoy_cpu; libtoy_cpu.load_library(); {ASK}") == "cpu"
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/version.py").write_text("cuda: Optional[str] = '12.8'\n")
    assert chosen(together, env | {"PYTHONPATH": tmp_path}) == "cu12"


@pytest.mark.parametrize(
    ("devices", "order", "variant"),
    [
        *((text, None, "cu12") for text in ("0 1", "0;1", "+0", " 1", "0,7", "1,x", "GPU-8932f9")),
        *((text, None, "cpu") for text in ("7", "-1", "x", "none", "0,0", ",0", "7,0")),
        ("0", "PCI_BUS_ID", "cu13"),
        ("1", "PCI_BUS_ID", "cu12"),
    ],
)
def test_cuda_visible_devices_is_read_as_cuda_reads_it(together, two_gpus, devices, order, variant):
    env = two_gpus | {"CUDA_VISIBLE_DEVICES": devices, "CUDA_DEVICE_ORDER": order}
    result = attempt(together, ASK, env=env)
    assert (result.printed, result.stderr) == ([ANSWERS[variant]], "")


@pytest.fixture(scope="module")
def two_gpus(tmp_path_factory):
    return machine(tmp_path_factory.mktemp("machine"), 13000, "90,70")


def test_a_stub_before_the_driver_is_named_by_the_import_and_the_doctor(together):
    stub = provision.driver_stub(12, platforms.native())
    (folder := together.folder / "stubs").mkdir()
    (folder / "libcuda.so.1").symlink_to(stub)
    env = {"LD_LIBRARY_PATH": folder}
    result = attempt(together, ASK, env=env)
    assert result.printed == ["cpu 0"]
    assert all(words in result.stderr for words in ("cu12 was passed over", "stub", "-m libtoy"))
    assert attempt(together, ASK, env=env | {"LIBTOY_VARIANT": "cpu"}).stderr == ""
    report = loading.doctor(together, package="libtoy", env=env | {"PYTHONWARNINGS": "ignore"})
    assert "stub" in report["choice"]["passed_over"]["cu13"]
    assert "/stubs/libcuda.so.1" in loading.findings(report)["stub-driver"]["message"]


def test_only_a_gpu_that_goes_unused_is_worth_a_warning(together, tmp_path):
    assert (
        "driver is for CUDA 11" in attempt(together, ASK, env=machine(tmp_path, 11080, "90")).stderr
    )
    assert attempt(together, ASK, env=machine(tmp_path, 12040, "90")).stderr == ""
    assert attempt(together, ASK, env=machine(tmp_path, 0, "90")).stderr == ""


@pytest.mark.parametrize("lost", ["_loader.py", "_doctor/report.py", "_shared/model/gpus.py"])
def test_the_doctor_of_a_half_installed_variant_gives_a_cure(wheels, tmp_path, lost):
    venv = installed(tmp_path / "venv", wheels, "toy[cu12]")
    (venv.site_packages / "libtoy_cu12" / lost).unlink()
    result = loading.ask(venv, package="libtoy_cu12", check=False)
    assert result.returncode == 1
    assert "--force-reinstall" in result.stderr
    assert "Traceback" not in result.stderr
    report = loading.doctor(venv, package="libtoy", env={"PYTHONWARNINGS": "ignore"})
    assert "libtoy-cu12==1.0" in loading.findings(report)["damaged-file"]["commands"][0]


def test_inside_a_zip_the_advice_is_to_unpack_it(wheels, tmp_path):
    venv = installed(tmp_path / "venv", wheels, "toy")
    archive = shutil.make_archive(tmp_path / "app", "zip", venv.site_packages)
    empty, env = support.Venv.create(tmp_path / "empty"), {"PYTHONPATH": archive}
    error = attempt(empty, ASK, env=env).error
    assert f"zip archive {archive}" in error
    assert "Unpack" in error
    assert set(loading.findings(loading.doctor(empty, package="libtoy", env=env))) == {"in-archive"}
    absent = attempt(empty, ASK, env=env | {"LIBTOY_VARIANT": "cu12"}).error
    assert "Where it is made, install libtoy-cu12==1.0" in absent


def test_one_variant_probes_nothing(wheels, tmp_path):
    venv = installed(tmp_path / "venv", wheels, "toy")
    env = machine(tmp_path, 13000, "90", "-DON_LOAD=abort()")
    assert chosen(venv, env) == "cpu"
    assert "one of: cpu, cu12, cu13" in attempt(venv, ASK, env={"LIBTOY_VARIANT": "gpu"}).error
    assert "one of: 'toy'" in attempt(venv, "import libtoy; libtoy.load_library('x')").error


def test_the_doctor_says_which_and_why(together, tmp_path):
    env = machine(tmp_path, 12040, "90", "-UON_INIT")
    report = loading.doctor(together, package="libtoy", env=env)
    assert (report["choice"]["variant"], [*report["choice"]["passed_over"]]) == ("cu12", ["cu13"])
    assert "newest" in report["choice"]["reason"]
    assert "CUDA 12" in report["choice"]["passed_over"]["cu13"]
    names = {item["name"] for item in report["distributions"]}
    assert names == {"toy", "libtoy-cpu", "libtoy-cu12", "libtoy-cu13"}
    assert report["findings"] == []
    text = loading.ask(together, package="libtoy", env=env).stdout
    assert "cu12, as it is the newest" in text
    assert "cu13, as the driver is for CUDA 12" in text


def test_the_doctor_adds_a_better_variant_and_removes_none(wheels, tmp_path):
    venv = installed(tmp_path / "venv", wheels, "toy")
    report = loading.doctor(venv, package="libtoy", env=machine(tmp_path, 13000, "90", "-UON_INIT"))
    (command,) = [command for finding in report["findings"] for command in finding["commands"]]
    assert "libtoy-cu13==1.0" in command
    assert "uninstall" not in command


def test_a_variant_that_an_upgrade_left_behind_is_passed_over_aloud(wheels, tmp_path):
    venv = installed(tmp_path / "venv", wheels, "toy")
    venv.install("--no-index", library_wheel(tmp_path, "cu13", "0.9"))
    result = attempt(venv, ASK, env=machine(tmp_path, 13000, "90"))
    assert result.printed == ["cpu 0"]
    assert "it is version 0.9, not 1.0" in result.stderr
    shutil.rmtree(venv.site_packages / "libtoy_cpu")
    assert "has no library wheel to load" in attempt(venv, ASK).error
    said = loading.ask(venv, package="libtoy", check=False).stderr
    assert said.startswith("toy 1.0 has no library wheel")


@pytest.mark.parametrize("is_project", [False, True])
def test_the_choosers_command_installs_the_variant_that_is_asked_for(wheels, tmp_path, is_project):
    venv, env = installed(tmp_path / ".venv", wheels, "toy"), {"LIBTOY_VARIANT": "cu12"}
    if is_project:
        table = '[project]\nname = "app"\nversion = "1"\ndependencies = ["toy"]\n'
        (tmp_path / "pyproject.toml").write_text(table)
        repairs.shell("uv sync", links=[wheels], cwd=tmp_path)
    repairs.obey(attempt(venv, ASK, env=env).error, links=[wheels])
    if is_project:
        repairs.shell("uv sync", links=[wheels], cwd=tmp_path)
        assert "toy[cu12]" in (tmp_path / "pyproject.toml").read_text()
    assert chosen(venv, env) == "cu12"
    assert loading.doctor(venv, package="libtoy", env=env)["check"]["import"]


@pytest.mark.slow
def test_a_frozen_application_chooses_where_it_runs(wheels, tmp_path):
    venv = installed(tmp_path / "venv", wheels, "toy[cu12]")
    loading.freeze(venv, tmp_path, f"import toy; {ASK}")
    for cuda, variant in ((13000, "cu12"), (11080, "cpu")):
        env = machine(tmp_path / variant, cuda, "90")
        assert support.run(tmp_path / "dist/app/app", env=env).stdout.strip() == ANSWERS[variant]


def test_pip_removes_one_and_the_rest_work(wheels, tmp_path):
    venv, env = support.Venv.create(tmp_path / "venv"), machine(tmp_path, 13000, "90")
    venv.install_with("pip", "--no-compile", "--no-index", "--find-links", wheels, "toy[cu12,cu13]")
    assert chosen(venv, env) == "cu13"
    for removed, left in (("cu13", "cu12"), ("cu12", "cpu")):
        pip = [sys.executable, "-m", "pip", "--python", venv.python]
        support.run(*pip, "uninstall", "--yes", f"libtoy-{removed}")
        (venv.site_packages / f"libtoy_{removed}/__pycache__").mkdir(parents=True, exist_ok=True)
        assert chosen(venv, env) == left


def test_uvs_extras_come_and_go(wheels, tmp_path):
    env = machine(tmp_path, 13000, "90") | {"VIRTUAL_ENV": None, "UV_PYTHON": sys.executable}
    env["UV_CACHE_DIR"] = tmp_path / "cache"
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\n'
        'dependencies = ["toy"]\n'
        'optional-dependencies = {cu12 = ["toy[cu12]"], cu13 = ["toy[cu13]"]}\n'
        f'[tool.uv]\nno-index = true\nfind-links = ["{wheels}"]\n'
    )

    def uv(*arguments):
        return support.run(find_uv_bin(), *arguments, cwd=tmp_path, env=env).stdout.strip()

    # `uv run` leaves the last extra installed, and `uv sync` removes it.
    assert uv("run", "--extra", "cu12", "python", "-c", ASK) == "cu12 12"
    assert uv("run", "--extra", "cu13", "python", "-c", ASK) == "cu13 13"
    for extras, variant in ((["--extra", "cu12"], "cu12"), ([], "cpu")):
        uv("sync", *extras)
        assert chosen(support.Venv(tmp_path / ".venv"), env) == variant


@pytest.mark.parametrize(
    "file", ["liba.b.so", "liba.b.so.1.2", "liba.b.1.dylib", "liba.b.dll", "a.b.dll"]
)
def test_a_librarys_name_is_the_same_on_every_system(file):
    assert short_name(file) == "a.b"
