"""What a bare `init` writes for a project, whatever its backend. Nothing here builds a wheel."""

import socket
import tomllib
from pathlib import Path

import pytest

import support
from splitwheel.common.errors import InputError
from splitwheel.common.progress import SILENT
from splitwheel.init import adopt, cuda, managed, request
from splitwheel.init.codemodel import INSTALL_TARGETS
from splitwheel.init.options import cuda_switch
from splitwheel_backend.model import platforms, projects
from support import pypi, wheels
from support.adopters import LIBRARY, plain
from support.projects import write

MANYLINUX = "manylinux_2_28_x86_64"
GPU_CODE = {"plain/libplain.so": b"\x7fELF\0.nv_fatbin\0libcudart.so.12\0"}
OPTIONAL_CUDA = 'option(PLAIN_CUDA "" OFF)\nif(PLAIN_CUDA)\nfind_package(CUDAToolkit REQUIRED)\n'
OPTIONAL_CUDA += "target_link_libraries(plain PRIVATE CUDA::cudart)\nendif()\n"


def init(folder, variants="", *defines, index=None, **more):
    more |= {"variants": variants, "defines": defines, "splitwheel_from": "./tool"}
    report = adopt.adopt(request.parse(folder, **more), index or folder.as_uri(), SILENT)
    return projects.load(folder).settings, " ".join(report.warnings())


def without_cmake(folder, backend="mesonpy", more=""):
    (plain(folder, backend, more=more) / "CMakeLists.txt").unlink()
    return folder


def where(settings):
    return {name: table.platforms for name, table in settings.variants.items()}


@pytest.fixture
def index(tmp_path_factory):
    def publish(version, *tags, files=None):
        for tag in tags:
            folder = tmp_path_factory.mktemp("published")
            wheel = wheels.write(folder, "plain", version, files or {"plain.py": ""}, tag=tag)
            served.add(wheel.name, wheel.read_bytes())

    with pypi.serve() as served:
        served.publish = publish
        yield served


@pytest.mark.parametrize(
    "backend", ["mesonpy", "maturin", "hatchling.build", "setuptools.build_meta", "in_house"]
)
def test_any_backend_gets_settings_and_workflows_and_is_never_run(tmp_path, backend):
    before = (without_cmake(tmp_path, backend) / "pyproject.toml").read_text()
    settings, warnings = init(tmp_path, "cpu,cu13", exclude=["libmpi.so.40"])
    assert (tmp_path / "pyproject.toml").read_text().startswith(before)
    assert (settings.default_variant, settings.exclude, warnings) == ("cpu", ["libmpi.so.40"], "")
    assert settings.variants["cu13"].architectures == cuda.architectures("cu13")
    assert (tmp_path / ".github/workflows/splitwheel-wheels.yml").is_file()
    assert managed.check(tmp_path).drift == []
    with pytest.raises(InputError, match="adopted already"):
        init(tmp_path)


@pytest.mark.parametrize("option", ["FROB=1", "cuda:FROB=1"])
def test_a_cmake_option_without_a_cmake_project_is_refused(tmp_path, option):
    with pytest.raises(InputError, match=r"FROB.*CMake"):
        init(without_cmake(tmp_path), "", option)
    assert not (tmp_path / ".github").exists()


@pytest.mark.parametrize("backend", ["mesonpy", "maturin", "setuptools.build_meta"])
def test_a_cmake_project_that_the_wheel_is_not_built_with_gives_no_settings(tmp_path, backend):
    """Any option for it would stop the build, as it reaches no CMake."""
    for folder in (unused := tmp_path / "unused", named := tmp_path / "named"):
        plain(folder, backend, LIBRARY + 'option(PLAIN_TESTS "" ON)\n')
        if "setuptools" in backend:
            (folder / "setup.py").write_text("setup(ext_modules=[Extension('m', ['plain.c'])])")
    assert init(unused)[0].variants["cpu"].cmake_defines == {}
    assert init(named, source=named)[0].variants["cpu"].cmake_defines["PLAIN_TESTS"] is False


@pytest.mark.parametrize("script", ["tools/packager.py", "tools/packager/native.py"])
def test_a_backend_in_the_tree_that_runs_cmake_takes_options(tmp_path, script):
    file = without_cmake(tmp_path, "packager") / "pyproject.toml"
    file.write_text(file.read_text().replace("[project]", 'backend-path = ["tools"]\n[project]'))
    write(tmp_path, {script: "run('cmake', 'native')"})
    assert init(tmp_path, "cpu", "FROB=1")[0].cmake_defines == {"FROB": "1"}


def test_the_configure_gets_what_the_backend_asks_for(tmp_path):
    more = (
        "[tool.scikit-build.metadata.version]\n"
        'provider = "scikit_build_core.metadata.setuptools_scm"'
        '\n[tool.setuptools_scm]\nfallback_version = "2.5"\n'
    )
    file = plain(tmp_path, "scikit_build_core.build", more=more) / "pyproject.toml"
    file.write_text(file.read_text().replace('\nversion = "2.5"', '\ndynamic = ["version"]'))
    settings, warnings = init(tmp_path)
    assert (warnings, [*settings.variants["cpu"].cmake_defines]) == ("", [INSTALL_TARGETS])


def test_the_cure_for_what_an_earlier_init_left_works(tmp_path):
    before = (file := without_cmake(tmp_path) / "pyproject.toml").read_text()
    init(tmp_path)
    file.write_text(before)
    with pytest.raises(InputError) as raised:
        init(tmp_path)
    assert ("delete" in raised.value.remedy, "--" in raised.value.remedy) == (True, False)
    for line in raised.value.message.splitlines()[1:]:
        Path(line.strip()).unlink()
    assert list(init(tmp_path)[0].variants) == ["cpu"]


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [
        ("", "[tool.splitwheel]\n", "no default-variant"),
        ("", '[tool.splitwheel]\nexclude = ["libmpi.so"]\n', "no default-variant"),
        ("tool = { ruff = {} }\n", "", "inline table"),
    ],
)
def test_a_file_that_cannot_take_the_settings_stays_as_it_is(tmp_path, start, end, cause):
    file = without_cmake(tmp_path) / "pyproject.toml"
    file.write_text(text := start + file.read_text() + end)
    with pytest.raises(InputError, match=cause):
        init(tmp_path)
    assert (file.read_text(), (tmp_path / ".github").exists()) == (text, False)


def test_an_architecture_that_cannot_be_built_is_blamed_on_its_option(tmp_path):
    with pytest.raises(InputError, match=r"CMAKE_CUDA_ARCHITECTURES.*native"):
        init(without_cmake(tmp_path), "cu13", "CMAKE_CUDA_ARCHITECTURES=native")


def test_a_setup_py_gives_the_name(tmp_path):
    (without_cmake(tmp_path) / "pyproject.toml").unlink()
    (tmp_path / "setup.py").write_text('import setuptools\nsetuptools.setup(name="Pl.ain")\n')
    init(tmp_path)
    project = projects.load(tmp_path)
    assert (project.thin.name, project.library.name) == ("Pl.ain", "libpl-ain")


def test_a_configure_that_fails_is_only_a_warning(tmp_path):
    commands = 'message(FATAL_ERROR "setup.py passes FROB")'
    settings, warnings = init(plain(tmp_path, commands=commands))
    assert list(settings.variants) == ["cpu"]
    assert "passes FROB" in warnings
    assert ("cmake-defines" in warnings, "-D" in warnings) == (True, False)  # init would refuse it


def test_the_projects_own_settings_reach_cmake_and_nothing_is_compiled(tmp_path):
    commands = f"""
        if(NOT "${{KEPT}} ${{OVERRIDDEN}} ${{GIVEN}}" STREQUAL "1 2 3")
          message(FATAL_ERROR "An option was lost.")
        endif()
        option(PLAIN_NATIVE "" ON)
        option(PLAIN_EXAMPLES "" ON)
        add_custom_target(mark ALL ${{CMAKE_COMMAND}} -E touch {tmp_path}/built)
    """
    more = (
        '[tool.scikit-build]\nminimum-version = "0.4"\ncmake.minimum-version = "3.20"\n'
        'cmake.define.KEPT = "1"\ncmake.args = ["-DGIVEN=0"]\n'
        '[[tool.scikit-build.overrides]]\nif.platform-system = "."\n'
        'cmake.args = ["-DOVERRIDDEN=2", "-DGIVEN=0"]\n'
    )
    root = plain(tmp_path / "plain", "scikit_build_core.build", LIBRARY + commands, more)
    settings, warnings = init(root, "", "GIVEN=3")
    assert (warnings, (tmp_path / "built").exists()) == ("", False)
    expected = {"PLAIN_NATIVE": False, "SPLITWHEEL_INSTALL_TARGETS": "plain"}
    assert settings.variants["cpu"].cmake_defines == expected


def test_a_library_that_is_built_into_the_package_is_not_installed_again(tmp_path):
    place = "set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/src/plain)\n"
    settings, _ = init(plain(tmp_path, commands=place + LIBRARY))
    assert settings.variants["cpu"].cmake_defines == {}


@pytest.mark.slow
def test_the_command_that_init_suggests_adds_cuda_variants(tmp_path):
    _, warnings = init(plain(tmp_path, commands=LIBRARY + OPTIONAL_CUDA))
    support.splitwheel(*warnings.split("`")[1].split()[1:], cwd=tmp_path)
    settings = projects.load(tmp_path).settings
    assert (settings.default_variant, [*settings.variants]) == ("cpu", ["cpu", "cu12", "cu13"])
    assert settings.variants["cu12"].cmake_defines["PLAIN_CUDA"] is True
    assert settings.variants["cu13"].dependencies == cuda.requirements("cu13", ["cudart"])


@pytest.mark.slow
def test_a_choice_of_backend_turns_cuda_on_and_the_projects_architectures_stay(tmp_path):
    commands = """
        set(DEVICE cpu CACHE STRING "")
        set_property(CACHE DEVICE PROPERTY STRINGS cpu cuda hip)
        if(DEVICE STREQUAL cuda)
          enable_language(CUDA)
          set_target_properties(plain PROPERTIES CUDA_ARCHITECTURES "80-real;90")
          target_sources(plain PRIVATE kernel.cu)
        endif()
    """
    (plain(tmp_path, commands=LIBRARY + commands) / "kernel.cu").touch()
    table = init(tmp_path, "cu13")[0].variants["cu13"]
    assert table.cmake_defines["DEVICE"] == "cuda"
    assert table.architectures == ["80-real", "90-real", "90-virtual"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--generate-code=arch=compute_80,code=[sm_80]", ["80-real"]),
        ("--generate-code=arch=compute_90,code=[compute_90,sm_90]", ["90-real", "90-virtual"]),
        ("-gencode arch=compute_90a,code=sm_90a", ["90a-real"]),
        ("-arch=sm_75", ["75-real", "75-virtual"]),
    ],
)
def test_architectures_are_read_from_nvccs_flags(flags, expected):
    assert cuda.compiled_for(flags.split()) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"USE_GPU": "OFF", "USE_CUDA": "OFF", "BUILD_TESTS_CUDA": "OFF"}, {"USE_CUDA": True}),
        ({"A_FIND_CUDA": "OFF", "A_GPU": "OFF"}, {"A_GPU": True}),
        ({"USE_GPU": "OFF", "USE_CUDA": "ON"}, {}),
        ({"A_NO_CUDA": "OFF"}, {}),
    ],
)
def test_at_most_one_option_is_taken_to_turn_cuda_on(options, expected):
    assert cuda_switch({name: ("BOOL", value) for name, value in options.items()}) == expected


def test_on_macos_cuda_variants_are_for_linux_and_need_no_toolkit(tmp_path, monkeypatch):
    monkeypatch.setattr(platforms, "native", lambda: platforms.named("macos-arm64"))
    settings, _ = init(without_cmake(tmp_path), "cpu,cu12")
    assert where(settings) == {"cpu": ["macos-arm64"], "cu12": ["linux-x86_64"]}


def test_the_last_release_gives_platforms_and_pythons_and_what_is_lost_is_named(tmp_path, index):
    index.publish("1.0", "cp310-cp310-manylinux2014_aarch64")
    index.publish("3.0rc1", "cp314-cp314-manylinux2014_aarch64")
    index.publish("2.0", *(f"cp3{n}-cp3{n}-{MANYLINUX}" for n in (9, 12, 13)))
    others = ["win_amd64", "win32", "macosx_11_0_universal2", "musllinux_1_2_x86_64"]
    index.publish(
        "2.0", *(f"cp312-cp312-{tag}" for tag in others), f"pp311-pypy311_pp73-{MANYLINUX}"
    )
    settings, warnings = init(without_cmake(tmp_path), index=index.url + "/simple")
    assert where(settings) == {"cpu": ["linux-x86_64", "win-amd64", "macos-arm64"]}
    assert settings.pythons == ["3.12", "3.13"]
    for lost in ("win32", "musllinux_x86_64", "macosx_universal2", "Python 3.9", "pp311", "split`"):
        assert lost in warnings


@pytest.mark.parametrize("files", [GPU_CODE, {"plain/libplain.so": b"\x7fELF\0libcuda.so.1\0"}])
def test_the_default_keeps_the_published_gpu_code(tmp_path, index, files):
    index.publish("2.0", f"py3-none-{MANYLINUX}", files=files)
    index.publish("2.0", "py3-none-macosx_14_0_arm64", "py3-none-win_amd64")
    settings, _ = init(without_cmake(tmp_path / "a"), index=index.url + "/simple")
    assert (settings.default_variant, settings.pythons) == ("cu12", [])
    assert where(settings)["cu12"] == ["linux-x86_64"]
    assert where(settings)["cpu"] == ["win-amd64", "macos-arm64"]
    assert ("cu13" in settings.variants) == (files is not GPU_CODE)
    assert (
        "would lose" in init(without_cmake(tmp_path / "b"), "cpu", index=index.url + "/simple")[1]
    )


def test_an_index_of_plain_pages_serves_too_and_a_yanked_release_does_not_count(tmp_path):
    page = tmp_path / "simple/plain"
    kept = wheels.write(page, "plain", "1", {}, tag="py3-none-win_amd64")
    links = f'<a href="{kept.name}#sha256=0">a</a>'
    links += '<a href="plain-2-py3-none-macosx_11_0_arm64.whl" data-yanked>b</a>'
    (page / "index.html").write_text(links)
    settings, warnings = init(without_cmake(tmp_path / "plain"), index=page.parent.as_uri())
    assert (where(settings), warnings) == ({"cpu": ["linux-x86_64", "win-amd64"]}, "")


@pytest.mark.parametrize("more", ["", 'classifiers = ["Private :: Do Not Upload"]\n'])
def test_an_index_that_does_not_answer_is_named_without_its_password(tmp_path, more):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unused.getsockname()[1]}"
        _, warnings = init(without_cmake(tmp_path, more=more), index=f"http://me:secret@{host}")
    assert (host in warnings, "secret" in warnings) == (not more, False)


@pytest.mark.parametrize(
    ("table", "expected", "pythons", "lost"),
    [
        ('test-command = "pytest"', ["linux-x86_64", "win-amd64", "macos-arm64"], [], "musllinux"),
        (
            'build = "cp3{12,14t}-*"\nskip = ["*-win*", "*musl*"]\n'
            'linux.archs = ["x86_64", "aarch64", "ppc64le"]',
            ["linux-x86_64", "linux-aarch64", "macos-arm64"],
            ["3.12", "3.14t"],
            "ppc64le",
        ),
    ],
)
def test_cibuildwheels_table_gives_platforms_and_pythons(tmp_path, table, expected, pythons, lost):
    settings, warnings = init(without_cmake(tmp_path, more=f"[tool.cibuildwheel]\n{table}\n"))
    assert (where(settings), settings.pythons) == ({"cpu": expected}, pythons)
    assert lost in warnings


def test_a_second_run_keeps_the_platforms_and_adds_to_the_lists(tmp_path):
    table = '[tool.cibuildwheel]\nlinux.archs = "x86_64 aarch64"\n'
    init(without_cmake(tmp_path, more=table), exclude=["liba.so"])
    settings, _ = init(tmp_path, "cu12", exclude=["libb.so", "liba.so"])
    assert where(settings)["cu12"] == ["linux-x86_64", "linux-aarch64"]
    assert settings.exclude == ["liba.so", "libb.so"]
    assert tomllib.loads((tmp_path / "pyproject.toml").read_text())["tool"]["cibuildwheel"]
