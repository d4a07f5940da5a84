"""What `init` learns, writes and refuses. Nothing here compiles the library."""

import json
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

import support
from splitwheel.common.errors import InputError
from splitwheel.common.progress import SILENT
from splitwheel.init import create, cuda, managed, origin, request
from splitwheel_backend.model import providers
from splitwheel_backend.model.projects import load as load_project
from splitwheel_backend.model.variants import NAMES
from splitwheel_backend.model.variants import parse as parse_variant
from support import adopters

SHARED = "add_library(one one.c)\ninstall(TARGETS one)\n"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def library(folder, commands=SHARED):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "one.c").write_text("int one(void) { return 1; }\n")
    header = "cmake_minimum_required(VERSION 3.20)\nproject(one C)\n"
    (folder / "CMakeLists.txt").write_text(header + commands)
    return folder


def init(source, out, *defines, name="one", variants="", python=None, origin="", **more):
    more |= {"variants": variants, "defines": defines, "python": python, "splitwheel_from": origin}
    return create.create(request.parse(out, name, source, **more), SILENT)


def refused(tmp_path, message, *arguments, **options):
    before = contents(tmp_path)
    with pytest.raises(InputError, match=message):
        init(*arguments, **options)
    assert contents(tmp_path) == before


def assert_generated_lists_are_current(root):
    before = contents(root)
    generator = Path(sys.executable).with_name("rapids-dependency-file-generator")
    support.run(generator, cwd=root)
    assert contents(root) == before


def test_it_reports_what_cmake_knows_and_leaves_the_sources_alone(tmp_path):
    source, out = adopters.quirky(tmp_path / "source"), tmp_path / "out"
    before = contents(source)
    text = 'a "b" \\ ${c} {{ d }} é'
    url = "git+https://example.org/splitwheel@abc#subdirectory=ci"
    said = support.splitwheel(
        *("init", "quirky", "--source", source, "--out", out),
        *(f"-DTEXT:STRING={text}", "--splitwheel-from", url),
    ).stdout
    assert contents(source) == before
    assert "libquirky.so, libzbase.so" in said
    assert "QUIRKY_CUDA=ON" in said
    project = load_project(out)
    assert project.version == "2.1.3"
    expected = {"TEXT": text, "QUIRKY_BUILD_TESTS": False, "QUIRKY_STATIC": False}
    assert project.settings.cmake_defines == expected
    assert project.thin.pyproject["project"]["description"] == 'A "quirky" {{ library }} \\ é'
    assert url in (out / ".github/workflows/splitwheel-wheels.yml").read_text()
    assert managed.check(out).drift == []
    assert_generated_lists_are_current(out)


@pytest.mark.parametrize("vendor", [False, True])
def test_a_new_project_is_small_and_its_formatter_changes_no_managed_file(tmp_path, vendor):
    before = contents(library(tmp_path))
    init(tmp_path, tmp_path, vendor=vendor)
    added = {path: text for path, text in contents(tmp_path).items() if text and path not in before}
    own = [text for path, text in added.items() if ".github" not in path.parts]
    if not vendor:
        assert len(own) <= 12
        assert sum(text.count(b"\n") for text in own) <= 250
    support.run(sys.executable, "-m", "ruff", "format", "--line-length=60", ".", cwd=tmp_path)
    assert managed.check(tmp_path).drift == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("git+https://a.org/b@c#subdirectory=ci", "git+https://a.org/b@c#subdirectory=ci/backend"),
        (
            "splitwheel @ https://a.org/b.zip#subdirectory=ci/&x=1",
            "https://a.org/b.zip#subdirectory=ci/backend&x=1",
        ),
        (
            "https://a.org/splitwheel-1-py3-none-any.whl",
            "https://a.org/splitwheel-1-py3-none-any.whl",
        ),
        ("git+file:///b@c#subdirectory=ci", "git+file://localhost/b@c#subdirectory=ci/backend"),
        ("/opt/my tools/ci", "file:///opt/my%20tools/ci/backend"),
        ("./tools/splitwheel.whl", None),
        ("", None),
    ],
)
def test_pip_gets_the_backend_from_where_splitwheel_comes_from(source, expected):
    requirement = origin.backend_requirement(source)
    assert (requirement and Requirement(requirement).url) == expected


def test_its_own_repository_keeps_every_file(tmp_path):
    library(tmp_path / "libone")
    for name, text in {
        "VERSION": "\ufeffv3.0\r\n",
        "README.rst": "Mine",
        "LICENSE": "Mine",
        "one/one.h": "",
        ".github/workflows/tests.yml": "",
        ".gitignore": "lib*-wheel\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    support.run("git", "init", cwd=tmp_path)
    before = contents(tmp_path)

    report = init(tmp_path / "libone", tmp_path)
    assert before.items() <= contents(tmp_path).items()
    project = load_project(tmp_path)
    assert (project.version, project.thin.folder.name) == ("3.0", "one-wheel")
    assert (project.library.folder / "README.md").is_file()
    assert (
        "../LICENSE" in project.library.pyproject["tool"]["scikit-build"]["wheel"]["force-include"]
    )
    assert any("git ignores libone-wheel/" in text for text in report.warnings())
    refused(tmp_path, "dependencies.yaml", tmp_path / "libone", tmp_path)


def test_a_library_that_reads_its_repository_gets_all_of_it(tmp_path):
    source = library(tmp_path / "repository/cpp", "include(../rules.cmake)\n")
    (source.parent / "rules.cmake").write_text(SHARED)
    support.run("git", "init", cwd=source.parent)
    init(source, tmp_path / "out")
    assert load_project(tmp_path / "out").settings.extra_sources == ["../../repository"]


def test_it_warns_of_what_would_spoil_a_wheel(tmp_path):
    commands = """
    add_compile_options(-march=native)
    install(DIRECTORY absent DESTINATION share)
    """
    report = init(library(tmp_path / "source", commands + SHARED), tmp_path / "out")
    expected = ["names absent", "-march=native", "No version", "No licence", "Plain pip"]
    expected += ["outside the project", "workflows stop"]
    warnings = report.warnings()
    assert len(warnings) == len(expected)
    for words, warning in zip(expected, warnings, strict=True):
        assert words in warning


@pytest.mark.parametrize(
    "name",
    ["", "a b", "a/b", "a\\b", "..", "it's", 'a"b', "3d", "a.b", "a-", "é", "a\n", "a" * 65],
)
def test_an_invalid_name(tmp_path, name):
    refused(tmp_path, "cannot name a package", library(tmp_path), tmp_path / "out", name=name)


@pytest.mark.parametrize(
    ("message", "defines", "options"),
    [
        ("already means something", [], {"name": "JSON"}),
        ("already means something", [], {"name": "class"}),
        ("ends in a variant", [], {"name": "one_cu12"}),
        ("Unknown variant 'gpu'", [], {"variants": "cpu,gpu"}),
        ("Unknown variant 'cu99'", ["cu99:A=1"], {}),
        ("not a CMake option", ["A"], {}),
        ("Unknown variant 'gpu'", ["gpu:A=1"], {}),
        ("control character", ["A=1\n2"], {}),
        ("not among --variants", ["cuda:A=1"], {"variants": "cpu"}),
        ("build sets", ["CMAKE_INSTALL_PREFIX=/usr"], {}),
        ("not a Python package", [], {"python": Path("absent")}),
        ("no https or ssh URL", [], {"origin": "splitwheel"}),
        ("no https or ssh URL", [], {"origin": "splitwheel==0.1.0"}),
        ("no https or ssh URL", [], {"origin": "--index-url=https://example.org splitwheel"}),
        ("holds a password", [], {"origin": "git+https://me:secret@example.org/a"}),
        ("cannot be written into a workflow", [], {"origin": "./${{secrets.A}}"}),
    ],
)
def test_an_unusable_argument(tmp_path, message, defines, options):
    refused(tmp_path, message, library(tmp_path), tmp_path / "out", *defines, **options)


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        ('message(FATAL_ERROR "needs libfrob")', "needs libfrob"),
        ("add_library(one STATIC one.c)\ninstall(TARGETS one)", "only libone.a"),
        ("add_executable(one one.c)", "installs no shared library"),
        ("add_library(a one.c)\nadd_library(b one.c)", "installs none of a, b"),
        ('if(SKBUILD)\nmessage(FATAL_ERROR "only in a wheel")\nendif()', "only in a wheel"),
        ("enable_language(CUDA)", "has no cpu variant"),
    ],
)
def test_an_unusable_project(tmp_path, commands, message):
    refused(tmp_path, message, library(tmp_path, commands), tmp_path / "out", variants="cpu")


@pytest.mark.parametrize(
    "name",
    [
        "libone/a",
        "one/a",
        "dependencies.yaml",
        ".github/workflows/splitwheel-release.yml",
        ".github",
        "VERSION",
    ],
)
def test_a_file_in_the_way(tmp_path, name):
    (tmp_path / "out" / name).parent.mkdir(parents=True)
    (tmp_path / "out" / name).write_text("mine")
    refused(tmp_path, name.split("/")[0], library(tmp_path / "source"), tmp_path / "out")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["one", "--source", ".", "--out", "out"], "has no CMakeLists.txt"),
        (["one", "--source", "."], "--out ."),
        (["--check", "--update"], "take --update"),
        (["--force"], "init --update"),
        (["--python", "."], "init NAME"),
        (["--check"], "No project"),
    ],
)
def test_the_command_line_exits_with_2(tmp_path, arguments, message):
    result = support.splitwheel("init", *arguments, cwd=tmp_path, check=False)
    assert (result.returncode, contents(tmp_path)) == (2, {})
    assert message in result.stderr


@given(st.from_regex(r"[A-Za-z][\w-]{0,9}", fullmatch=True) | st.text(max_size=6))
def test_a_name_that_passes_serves_as_module_and_distribution(text):
    source = support.ROOT / "libpkg"
    try:
        asked = request.parse(source, text, source, splitwheel_from="")
    except InputError:
        return
    compile(f"import {asked.module}, lib{asked.module}", "", "exec")
    assert Requirement(f"{asked.name}-cu12").name == f"{asked.name}-cu12"


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (
            {"url": "https://a.org/b", "vcs_info": {"vcs": "git", "commit_id": "c"}},
            "git+https://a.org/b@c#subdirectory=ci",
        ),
        (
            {"url": "https://a.org/b.zip", "archive_info": {"hashes": {"sha256": "c"}}},
            "https://a.org/b.zip#sha256=c&subdirectory=ci",
        ),
        (
            {"url": "file:///srv/b", "vcs_info": {"vcs": "git", "commit_id": "c"}},
            "git+file:///srv/b@c#subdirectory=ci",
        ),
        ({"url": "file:///home/me/b", "dir_info": {}}, ""),
    ],
)
def test_the_default_source_is_where_splitwheel_came_from(tmp_path, monkeypatch, record, expected):
    info = tmp_path / "splitwheel-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: splitwheel\nVersion: 1\n")
    (info / "direct_url.json").write_text(json.dumps(record | {"subdirectory": "ci"}))
    monkeypatch.syspath_prepend(tmp_path)
    assert origin.checked(origin.of_this_install()) == expected


def test_a_python_package_keeps_its_requirements(tmp_path):
    (tmp_path / "python/one").mkdir(parents=True)
    (tmp_path / "python/one/__init__.py").write_text("import libone\nlibone.load_library()\n")
    needs = ["numpy>=2", 'colorama; os_name == "nt"']
    (tmp_path / "python/pyproject.toml").write_text(f"[project]\ndependencies = {needs!r}\n")
    report = init(library(tmp_path), tmp_path, python=tmp_path / "python/one")
    assert load_project(tmp_path).thin.pyproject["project"]["dependencies"] == sorted(needs)
    assert "libone.load_library()" in report.next_steps()[0]
    assert_generated_lists_are_current(tmp_path)


@pytest.mark.parametrize("variant", NAMES[1:])
def test_the_defaults_cover_every_gpu_and_name_real_wheels(variant):
    architectures = cuda.architectures(variant)
    parsed = parse_variant(variant, None, architectures)
    assert all(parsed.coverage(sm) != "none" for sm in (75, 86, 103, 121, 200))
    components = providers.of_major(int(variant[2:]), "linux")
    for name in ("cudart", "cublas", "cufft", "nccl"):
        (requirement,) = map(Requirement, cuda.requirements(variant, [name]))
        assert requirement.name == components[name].distribution


@pytest.mark.slow
def test_a_cuda_project_gets_both_majors_and_the_math_library_that_it_links(tmp_path):
    source, out = adopters.quirky(tmp_path / "source"), tmp_path / "out"
    gpus = "CMAKE_CUDA_ARCHITECTURES=80-real;90-real"
    report = init(source, out, "QUIRKY_CUDA=ON", "QUIRKY_MATH=CUDA::curand", gpus)
    variants = load_project(out).settings.variants
    assert list(variants) == ["cu12", "cu13"]
    assert variants["cu13"].architectures == ["80-real", "90-real"]
    assert variants["cu13"].extra_architectures == {}
    assert report.plans[0].dependencies == [
        "nvidia-cuda-runtime-cu12>=12.0,<13",
        "nvidia-curand-cu12>=10.3.1,<11",
    ]
    assert_generated_lists_are_current(out)


@pytest.mark.slow
def test_a_library_that_opens_cuda_itself_can_have_a_cuda_variant(tmp_path):
    report = init(library(tmp_path), tmp_path, variants="cu13")
    assert list(load_project(tmp_path).variants) == ["cu13"]
    assert (report.plans[0].dependencies, "dlopen" in report.warnings()[0]) == ([], True)


@pytest.mark.slow
def test_cuda_that_is_used_if_found_is_kept_out_of_the_cpu_variant(tmp_path):
    optional = """
    include(CheckLanguage)
    check_language(CUDA)
    if(CMAKE_CUDA_COMPILER)
      enable_language(CUDA)
      set_source_files_properties(one.c PROPERTIES LANGUAGE CUDA)
    endif()
    """
    init(library(tmp_path, optional + SHARED), tmp_path)
    variants = load_project(tmp_path).settings.variants
    assert list(variants) == ["cpu", "cu12", "cu13"]
    assert variants["cpu"].cmake_defines["CMAKE_CUDA_COMPILER"] == "NOTFOUND"
    for platform, orin in (("linux-aarch64", "native"), ("linux-x86_64", "unknown")):
        assert load_project(tmp_path).variants_on(platform)["cu13"].coverage(87) == orin


@pytest.mark.parametrize(
    ("metadata", "version"), [("", "0.0.0"), ('[project]\nname = "one"\nversion = "4.7"\n', "4.7")]
)
def test_a_subproject_gives_neither_its_version_nor_its_library(tmp_path, metadata, version):
    source = library(tmp_path, SHARED + "add_subdirectory(dep EXCLUDE_FROM_ALL)\n")
    (library(source / "dep") / "CMakeLists.txt").write_text(
        "project(dep VERSION 0.8.0 LANGUAGES C)\nadd_library(dep one.c)\ninstall(TARGETS dep)\n"
    )
    (source / "pyproject.toml").write_text(
        metadata + "[tool.scikit-build.cmake.define]\nA = true\n"
    )
    report = init(source, source)
    assert load_project(source).version == version
    assert report.plans[0].libraries == ["libone.so"]
    assert load_project(source).settings.cmake_defines == {"A": True}


def test_what_will_not_come_along_is_said(tmp_path):
    source = library(tmp_path / "repository")
    support.run("git", "init", cwd=source)
    (source / ".gitignore").write_text("*.cmake\n")
    (source / "one").mkdir()
    (source / "one/__init__.py").touch()
    metadata = '[project]\nname = "one"\ndynamic = ["dependencies"]\nscripts.one = "one:main"\n'
    (source / "pyproject.toml").write_text(metadata)
    (source / "one_compat.py").touch()
    report = init(source, source / "packaging", python=source / "one", vendor=True)
    said = " ".join(report.warnings())
    assert "dependencies, scripts, one_compat stayed behind" in said
    assert "only at the top of a repository" in said
    assert "git ignores splitwheel-backend/splitwheel_backend/install/wheel.cmake" in said
