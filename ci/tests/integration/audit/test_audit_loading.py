"""Will it load? Libraries, symbols and pins."""

import pytest

from support.auditing import (
    WINDOWS,
    audit,
    dll,
    extension,
    library,
    make_wheel,
    needing,
    said,
    verdicts,
)

UNDECLARED = "error undeclared-library"
MAYBE = "warning undeclared-library"
PRELOAD = "import libdemo; libdemo.load_library()\nfrom . import _core"


def pair(folder, exports="int demo_a;", imports="demo_a", *, pin="==1.0", flags=(), thin_files=()):
    """A thin wheel built against a library with `imports`, and a library wheel with `exports`."""
    built_against = library("libdemo.so", f"int {imports};", *flags)
    source = f"extern int {imports}, Py_x; int PyInit__core(void) {{ return {imports} + Py_x; }}"
    core = library(None, source, links=(("libdemo.so", built_against),))
    files = {"demo/__init__.py": PRELOAD, "demo/_core.so": core, **dict(thin_files)}
    return (
        make_wheel(
            folder, "libdemo", {"libdemo/libdemo.so": library("libdemo.so", exports, *flags)}
        ),
        make_wheel(folder, "demo", files, requires=[] if pin is None else [f"libdemo{pin}"]),
    )


@pytest.mark.parametrize(
    ("needed", "requirement", "expected"),
    [
        ("libcudart.so.12", None, {UNDECLARED}),
        ("libcudart.so.12", "numpy", {UNDECLARED}),
        ("libcudart.so.12", "torch", {MAYBE}),
        ("libcudart.so.12", "torch; extra == 'test'", {UNDECLARED}),
        ("libcudart.so.12", "nvidia-cuda-runtime-cu12", set()),
        ("libcudart.so.12", "NVIDIA_cuda_runtime.cu12; sys_platform == 'linux'", set()),
        (
            "libcudart.so.12",
            "nvidia-cuda-runtime-cu12; platform_machine == 'aarch64'",
            {UNDECLARED},
        ),
        ("libcudart.so.12", "nvidia-cuda-runtime-cu12; extra == 'cuda'", {MAYBE}),
        ("libcudart.so.12", "nvidia-cuda-runtime-cu11", {UNDECLARED}),
        ("libcudart.so.12", "cuda-toolkit[cudart]==12.*", set()),
        ("libcudart.so.12", "cuda-toolkit[all]==12.9.1", set()),
        ("libcudart.so.12", "cuda-toolkit[cudart]==13.*", {UNDECLARED}),
        ("libcudart.so.12", "cuda-toolkit[cufft]==12.*", {UNDECLARED}),
        ("libcudart.so.12", "cuda-toolkit[cudart]>=12", {"warning loose-pin"}),
        ("libcudart.so.13", "nvidia-cuda-runtime>=13.0.48,<14", set()),
        ("libcudart.so.13", "nvidia-cuda-runtime", {"warning loose-pin"}),
        ("libcudart.so.13", "nvidia-cuda-runtime==12.*", {"error cuda-mismatch"}),
        ("libcudart.so.13", "nvidia-cuda-runtime-cu13", {UNDECLARED, "error cuda-mismatch"}),
        ("libcufft.so.12", "nvidia-cufft-cu12", {UNDECLARED}),
        ("libcufft.so.12", "nvidia-cufft>=12,<13", set()),
        ("libcublas.so.12", "nvidia-cusolver-cu12", set()),
        ("libcudnn_ops.so.9", "nvidia-cudnn-cu12", {MAYBE}),
        ("libcuda.so.1", None, set()),
        ("libz.so.1", None, set()),
        ("libgomp.so.1", "nvidia-cuda-runtime-cu12", {UNDECLARED}),
    ],
)
def test_tracing_a_library(tmp_path, needed, requirement, expected):
    files = {"demo/libdemo.so": needing(needed)}
    report = audit(make_wheel(tmp_path, files=files, requires=filter(None, [requirement])))
    assert verdicts(report) == expected


def test_the_fix_names_the_distribution_of_the_right_major(tmp_path):
    files = {"demo/libdemo.so": needing("libcudart.so.12", "libcurand.so.10")}
    text = said(audit(make_wheel(tmp_path, files=files)), "undeclared-library")
    assert "Require nvidia-cuda-runtime-cu12 and nvidia-curand-cu12." in text


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from . import _core", MAYBE),
        ("from . import _core, _extra", UNDECLARED),
        ("from .sub.deep import x", UNDECLARED),
        ("import demo._extra", UNDECLARED),
        ("try:\n from . import _extra\nexcept ImportError:\n pass", MAYBE),
        (
            "try:\n from . import _extra\nexcept ImportError as e:\n raise OSError from e",
            UNDECLARED,
        ),
        ("def later():\n from .sub import deep", MAYBE),
        ("this is not Python", MAYBE),
    ],
)
def test_a_module_for_an_optional_feature_is_no_error(tmp_path, source, expected):
    files = {
        "demo/__init__.py": source,
        "demo/sub/deep.py": "from .._extra import x",
        "demo/_core.so": extension("_core"),
        "demo/_extra.so": extension("_extra", "libtbb.so.12"),
    }
    assert verdicts(audit(make_wheel(tmp_path, files=files))) == {expected}


@pytest.mark.parametrize(
    ("source", "expected"), [("", UNDECLARED), ("try:\n from . import _extra\nexcept: pass", MAYBE)]
)
def test_the_only_module_is_essential_unless_its_import_is_guarded(tmp_path, source, expected):
    files = {"demo/__init__.py": source, "demo/_extra.so": extension("_extra", "libtbb.so.12")}
    assert verdicts(audit(make_wheel(tmp_path, files=files))) == {expected}


def test_a_plug_in_beside_the_main_library_is_optional(tmp_path):
    plug_in = needing("libdemo.so", "libmpi.so.40", soname="libdemo_mpi.so")
    files = {"demo/libdemo.so": needing(), "demo/libdemo_mpi.so": plug_in}
    assert verdicts(audit(make_wheel(tmp_path, files=files))) == {MAYBE}


def test_a_pair_joined_by_preload_is_sound(tmp_path):
    report = audit(*pair(tmp_path))
    assert not report.findings
    assert ("libdemo.so", "sibling") in [(x.name, x.source) for x in report.wheels[1].libraries]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"pin": None}, UNDECLARED),
        ({"pin": ">=1.0"}, "warning loose-pin"),
        ({"pin": "==1.*"}, "warning loose-pin"),
        ({"pin": "==2.0"}, "error pin-mismatch"),
        ({"imports": "demo_b"}, "error missing-symbol"),
        ({"imports": "unrelated"}, "error missing-symbol"),
        ({"imports": "demo_b", "flags": ("-Wl,--default-symver",)}, "error missing-symbol"),
        ({"thin_files": [("demo/__init__.py", "")]}, "warning unreachable-library"),
    ],
)
def test_a_broken_pair(tmp_path, changes, expected):
    report = audit(*pair(tmp_path, **changes))
    assert verdicts(report) == {expected}
    assert changes.get("imports", "libdemo") in said(report, expected.split()[1])


def test_a_thin_wheel_alone_cannot_be_judged(tmp_path):
    assert verdicts(audit(pair(tmp_path)[1])) == {MAYBE}


def test_a_sibling_for_another_platform_supplies_nothing(tmp_path):
    thin = pair(tmp_path)[1]
    other = make_wheel(tmp_path, "libdemo", version="2.0", tag=WINDOWS)
    assert verdicts(audit(thin, other)) == {MAYBE}


def test_the_library_inside_the_thin_wheel(tmp_path):
    copy = [("demo.libs/libdemo-0123abcd.so", library("libdemo-0123abcd.so"))]
    wheels = pair(tmp_path, thin_files=copy)
    assert verdicts(audit(*wheels)) == {"error duplicate-library"}
    assert "error duplicate-library" in verdicts(audit(wheels[1]))


@pytest.mark.parametrize("name", ["demo-cu13", "demo-cpu"])
def test_the_suffix_must_agree_with_what_is_linked(tmp_path, name):
    files = {"demo/libdemo.so": needing("libcudart.so.12")}
    report = audit(make_wheel(tmp_path, name, files, requires=["nvidia-cuda-runtime-cu12"]))
    assert verdicts(report) == {"error cuda-mismatch"}
    assert "Uses CUDA 12" in said(report, "cuda-mismatch")


def test_the_suffix_must_agree_with_the_library_wheel(tmp_path):
    thin = make_wheel(tmp_path, "demo-cu12", requires=["libdemo-cpu==1.0"])
    assert verdicts(audit(thin)) == {"error cuda-mismatch"}


@pytest.mark.parametrize("keep", [0, 3, 100, 5000])
def test_a_cut_library(tmp_path, keep):
    report = audit(make_wheel(tmp_path, files={"demo/libdemo.so": needing()[:keep]}))
    assert verdicts(report) == {"error corrupt-binary"}


def test_a_corrupt_dll_and_a_linker_script(tmp_path):
    files = {"demo/a.dll": b"MZ" + bytes(200), "demo/libb.so": "INPUT(libb.so.1)"}
    report = audit(make_wheel(tmp_path, files=files, tag=WINDOWS))
    assert [(each.code, each.file) for each in report.findings] == [
        ("corrupt-binary", "demo/a.dll")
    ]


def test_mach_o_is_a_note(tmp_path):
    files = {"demo/libdemo.0.dylib": b"\xcf\xfa\xed\xfe" + bytes(100)}
    report = audit(make_wheel(tmp_path, files=files, tag="py3-none-macosx_11_0_arm64"))
    assert verdicts(report) == {"note not-analysed"}


@pytest.mark.slow
class TestWindows:
    STATIC = ("-static", "-s")

    def test_an_unvendored_compiler_runtime(self, tmp_path):
        source = "#include <string>\nvoid *f() { return new std::string(99, 'x'); }"
        report = audit(
            make_wheel(tmp_path, files={"d/demo.dll": dll("demo.dll", source)}, tag=WINDOWS)
        )
        assert verdicts(report) == {UNDECLARED}
        assert "libstdc++-6.dll" in said(report, "undeclared-library")

    @pytest.mark.parametrize(
        ("exported", "expected"), [("a", set()), ("b", {"error missing-symbol"})]
    )
    def test_symbols_of_a_sibling_in_any_letter_case(self, tmp_path, exported, expected):
        def core(name):
            return dll("Core.dll", f'extern "C" void {name}() {{}}', *self.STATIC)

        source = 'extern "C" void a(); void f() { a(); }'
        module = dll("m.pyd", source, "-static-libgcc", links=(("Core.dll", core("a")),))
        report = audit(
            make_wheel(tmp_path, "libdemo", {"libdemo/core.dll": core(exported)}, tag=WINDOWS),
            make_wheel(
                tmp_path, "demo", {"demo/m.pyd": module}, tag=WINDOWS, requires=["libdemo==1.0"]
            ),
        )
        assert verdicts(report) == expected
