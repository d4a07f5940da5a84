"""A link with link-time optimisation is repeated only if one of its inputs differs."""

import ctypes
import shutil
import sys
import uuid

import pytest

import support
from splitwheel import toolkit
from splitwheel.build import compiler_cache
from splitwheel_backend.model import platforms

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It is for ELF linkers")


class Linker:
    def __init__(self, folder):
        self.folder = folder
        self.cc = toolkit.toolchain(platforms.native(), None).variables["CC"]
        self.count = folder / "count"
        self.counting = folder / "counting"
        self.counting.write_text(f'#!/bin/sh\necho >>"{self.count}"\nexec "{self.cc}" "$@"\n')
        self.counting.chmod(0o755)
        (folder / "main.c").write_text("int part(void);\nint answer(void) { return part(); }\n")
        self.run(self.cc, "-flto", "-fPIC", "-c", "main.c")

    def run(self, *command, **options):
        return support.run(*command, cwd=self.folder, **options)

    def archive(self, value, flags="rc"):
        (self.folder / "part.c").write_text(f"int part(void) {{ return {value}; }}\n")
        self.run(self.cc, "-fPIC", "-c", "part.c")
        (self.folder / "libpart.a").unlink(missing_ok=True)
        self.run("ar", flags, "libpart.a", "part.o")

    def link(self, *more, **options):
        launcher = compiler_cache.for_links(self.folder / "links")["CMAKE_C_LINKER_LAUNCHER"]
        (self.folder / "out.so").unlink(missing_ok=True)
        flags = ["-flto", "-shared", "main.o", f"-L{self.folder}", "-lpart", *more]
        return self.run(*launcher.split(";"), self.counting, *flags, "-o", "out.so", **options)

    def answer(self, *more):
        """Return what the linked function gives, and how many links have really run."""
        self.link(*more)
        copy = shutil.copy(self.folder / "out.so", self.folder / f"{uuid.uuid4()}.so")
        function = getattr(ctypes.CDLL(copy), "answer", lambda: None)
        return function(), self.count.read_text().count("\n")


@pytest.fixture
def linker(tmp_path):
    (folder := tmp_path / "a folder").mkdir()
    return Linker(folder)


def test_a_library_that_only_the_linker_finds_is_an_input(linker):
    linker.archive(1)
    assert [linker.answer(), linker.answer()] == [(1, 1), (1, 1)]
    linker.archive(2)
    assert [linker.answer(), linker.answer()] == [(2, 2), (2, 2)]


def test_the_members_of_a_thin_archive_are_inputs(linker):
    for value in (1, 2):
        linker.archive(value, "rcTD")
        assert linker.answer() == (value, value)


@pytest.mark.parametrize(
    ("flag", "shown", "hidden"),
    [
        ("-Wl,--version-script=file", "{ global: *; };", "{ local: *; };"),
        ("@file", "-Wl,-z,now", "-Wl,--version-script=hide"),
    ],
)
def test_a_file_of_options_is_an_input(linker, flag, shown, hidden):
    linker.archive(1)
    (linker.folder / "hide").write_text("{ local: *; };")
    for text, expected in ((shown, (1, 1)), (shown, (1, 1)), (hidden, (None, 2))):
        (linker.folder / "file").write_text(text)
        assert linker.answer(flag) == expected


def test_a_link_that_writes_a_second_file_always_runs(linker):
    linker.archive(1)
    for _ in range(2):
        linker.link("-Wl,-Map=out.map")
        (linker.folder / "out.map").unlink()
    assert linker.count.read_text() == "\n\n"


def test_a_failure_is_passed_on(linker):
    result = linker.link(check=False)
    assert result.returncode != 0
    assert "-lpart" in result.stderr


def test_a_linker_that_cannot_list_its_inputs_still_links(linker):
    linker.archive(1)
    refusal = 'case "$*" in *--dependency-file*) echo "bad --dependency-file" >&2; exit 1;; esac\n'
    linker.counting.write_text(linker.counting.read_text().replace("echo", f"{refusal}echo"))
    assert [linker.answer(), linker.answer()] == [(1, 1), (1, 2)]
