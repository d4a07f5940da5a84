"""Whatever changed since the last build, the wheel is the one that --no-cache gives."""

import os
import random
import re
import shutil
import socket
import sys
import time
from subprocess import DEVNULL, Popen

import pytest

import support
from splitwheel import toolkit
from splitwheel.build import compiler_cache
from splitwheel.build.downloads import Downloads
from splitwheel.common import cache, installer, tools
from splitwheel.toolkit import conda
from splitwheel_backend.model import platforms
from support import projects

SEED = 1
ROUNDS = 3
# Each kind of input reaches a source file of its own, so that one edit cannot hide another.
INPUTS = ("edited", "shadowed", "outside", "rooted", "by_cpath", "checked", "fetched")
CMAKE = """
include(CheckCSourceCompiles)
include(FetchContent)
file(GLOB parts parts/*.c)
target_sources(random PRIVATE ${parts})
find_package(Dep CONFIG REQUIRED)
set_property(SOURCE parts/rooted.c PROPERTY INCLUDE_DIRECTORIES ${Dep_DIR})
check_c_source_compiles("#include \\"$ENV{OUTSIDE}/feature.h\\"\\nint main(){}" HAS_FEATURE)
file(WRITE ${CMAKE_BINARY_DIR}/checked.h "#define VALUE 0${HAS_FEATURE}")
FetchContent_Declare(third URL $ENV{OUTSIDE}/third.tar DOWNLOAD_EXTRACT_TIMESTAMP ON)
FetchContent_MakeAvailable(third)
target_include_directories(random PRIVATE
  first second third last $ENV{OUTSIDE} ${CMAKE_BINARY_DIR} ${third_SOURCE_DIR})
"""


def define(header, value):
    """With an old date, as a package manager or an archive leaves it."""
    header.parent.mkdir(parents=True, exist_ok=True)
    header.write_text(f"#define VALUE {value}\n")
    os.utime(header, (10**9, 10**9))


class Edits:
    """A method for each of INPUTS, which changes that input."""

    def __init__(self, library, outside):
        self.library, self.elsewhere = library, outside
        self.folders = ["first", "second", "third", "last"]
        for name in self.folders:  # ccache would notice a new folder
            define(library / name / "unused.h", 0)
        self.env = {"OUTSIDE": outside, "CCACHE_DIR": outside.parent / "ccache"}

    def edited(self, value):
        define(self.library / "last/edited.h", value)

    def shadowed(self, value):
        define(self.library / self.folders.pop() / "shadowed.h", value)

    def outside(self, value):
        define(self.elsewhere / "outside.h", value)

    def rooted(self, value):
        self.env["Dep_ROOT"] = self.elsewhere / f"dep{value}"
        define(self.env["Dep_ROOT"] / "rooted.h", value)
        (self.env["Dep_ROOT"] / "DepConfig.cmake").touch()

    def by_cpath(self, value):
        self.env["CPATH"] = self.elsewhere / f"cpath{value}"
        define(self.env["CPATH"] / "by_cpath.h", value)

    def checked(self, value):
        feature = self.elsewhere / "feature.h"
        if feature.exists():
            feature.unlink()
        else:
            define(feature, value)

    def fetched(self, value):
        define(self.elsewhere / "third/fetched.h", value)
        archive = shutil.make_archive(self.elsewhere / "third", "tar", self.elsewhere / "third")
        os.utime(archive, (10**9, 10**9))


def test_after_random_edits_a_cached_build_equals_one_without_the_cache(tmp_path):
    chance = random.Random(SEED)
    project = projects.tiny(tmp_path, "random")
    project.append("librandom/CMakeLists.txt", CMAKE)
    (project.library / "parts").mkdir()
    edits = Edits(project.library, tmp_path / "outside")
    for name in INPUTS:
        code = f"#include <{name}.h>\nint {name}(void) {{ return VALUE; }}\n"
        (project.library / f"parts/{name}.c").write_text(code)
        getattr(edits, name)(0)
    edits.env["CCACHE_SLOPPINESS"] = "include_file_mtime,include_file_ctime"  # a careless user's

    def built(*options):
        table = project.build("cpu", *options, env=edits.env).stdout
        return [wheel.read_bytes() for wheel in project.wheels()], table

    previous, _ = built()
    order = chance.sample(INPUTS, len(INPUTS))
    for number in range(ROUNDS):
        chosen = {*order[number::ROUNDS], chance.choice(INPUTS)}
        for name in sorted(chosen):
            getattr(edits, name)(chance.randrange(1, 10**6))
        cached, table = built()
        assert re.search(r"librandom_cpu.* s +\d+ +[1-9]", table), "the cache must be in use"
        assert cached != previous, chosen
        assert cached == built("--no-cache")[0], chosen
        previous = cached


ASSEMBLED = 'asm(".data\\n.include \\"value.inc\\"\\n.text");\n'
LOCATED = "#include <source_location>\nint f() { return std::source_location::current().column(); }"
UNSEEN = {  # by the preprocessor's output: the flags, the source, and the file that is edited
    "include": ([], ASSEMBLED, "value.inc"),
    "split include": ([], ASSEMBLED.replace(".include", '.INCLUDE" "'), "value.inc"),
    "debug": (["-g"], '#include "café.h"\n', "café.h"),
    "sanitizer": (["-fsanitize=undefined"], "int f(int n) { return n + 1; }\n", "a.cpp"),
    "source_location": (["-std=c++20"], LOCATED, "a.cpp"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="It uses gcc and the GNU assembler")
@pytest.mark.parametrize("run", ["", "one"])
@pytest.mark.parametrize(("flags", "source", "edited"), UNSEEN.values(), ids=UNSEEN)
def test_an_edit_that_the_preprocessor_hides_is_compiled(
    tmp_path, monkeypatch, flags, source, edited, run
):
    chain = toolkit.toolchain(platforms.native(), None)
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    (python := tmp_path / "a python").symlink_to(sys.executable)  # ccache splits at spaces
    monkeypatch.setattr(sys, "executable", str(python))
    files = {"a.cpp": source, "value.inc": ".byte 1\n", "café.h": "int g() { return 1; }\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)

    def compiled(private=None):
        env = chain.variables | compiler_cache.environment(chain.ccache, private, run)
        support.run(chain.ccache, env["CXX"], *flags, "-c", "a.cpp", cwd=tmp_path, env=env)
        return (tmp_path / "a.o").read_bytes()

    before = compiled()
    assert compiled() == before
    statistics = support.run(chain.ccache, "--print-stats").stdout
    hits = re.search(r"(direct|preprocessed)_cache_hit\s+1", statistics)
    assert bool(hits) == (edited != "value.inc")
    text = files[edited].replace("return", "return   ").replace(".byte 1", ".byte 2")
    (tmp_path / edited).write_text(text)
    assert compiled() == compiled(str(tmp_path / "empty")) != before


@pytest.mark.skipif(sys.platform != "linux", reason="It uses gcc")
def test_a_list_of_headers_is_trusted_within_one_run_only(tmp_path, monkeypatch):
    chain = toolkit.toolchain(platforms.native(), None)
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    define(tmp_path / "last/value.h", 1)
    (tmp_path / "first").mkdir()
    (tmp_path / "a.c").write_text("#include <stdio.h>\n#include <value.h>\nint a = VALUE;\n")
    time.sleep(1.1)  # ccache lists no header that may still be changing

    def outcome(run):
        env = chain.variables | compiler_cache.environment(chain.ccache, run=run)
        (log := tmp_path / "log").write_text("")
        command = [chain.ccache, env["CC"], "-Ifirst", "-Ilast", "-c", "a.c"]
        support.run(*command, cwd=tmp_path, env=env | {"CCACHE_STATSLOG": str(log)})
        return re.search(r"(?m)^(cache_miss|\w+_cache_hit)$", log.read_text())[1]

    found = [outcome(run) for run in ("one", "one", "two")]
    assert found == ["cache_miss", "direct_cache_hit", "preprocessed_cache_hit"]
    define(tmp_path / "first/value.h", 2)
    assert outcome("three") == "cache_miss"


@pytest.mark.slow
def test_an_edit_that_only_one_of_nvccs_passes_sees_is_compiled(tmp_path, monkeypatch):
    chain = toolkit.toolchain(platforms.native(), "12.9")
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    env = chain.variables | compiler_cache.environment(chain.ccache)
    launcher = env["CMAKE_CUDA_COMPILER_LAUNCHER"].split(";")
    (tmp_path / "k.cu").write_text(
        '#ifndef __CUDA_ARCH__\n#include "host.h"\nint host() { return VALUE + FLAG; }\n#endif\n'
    )

    def compiled(value, flag):
        define(tmp_path / "host.h", value)
        command = [*launcher, env["CUDACXX"], f"-DFLAG={flag}", "-MD", "-MF", "k.d", "-c", "k.cu"]
        support.run(*command, "-o", "k.o", cwd=tmp_path, env=env)
        return (tmp_path / "k.o").read_bytes()

    objects = [compiled(1, 0), compiled(2, 0), compiled(2, 5), compiled(1, 0)]
    assert len(set(objects)) == 3
    statistics = support.run(chain.ccache, "--print-stats").stdout
    assert re.search(r"^preprocessed_cache_hit\s+1$", statistics, re.MULTILINE)

    (tmp_path / "k.cu").write_text(f"#ifndef __CUDA_ARCH__\n{ASSEMBLED}#endif\n")
    for value in (1, 2):
        (tmp_path / "value.inc").write_text(f".byte {value}\n")
        objects.append(compiled(1, 0))
    assert objects[-1] != objects[-2]


@pytest.mark.parametrize("policy", ["OLD", "NEW"])  # FetchContent's two ways to download
def test_a_clone_is_kept_only_while_it_is_what_is_asked_for(tmp_path, policy):
    downloads = Downloads(tmp_path / "deps", tmp_path / "build")
    upstream = tmp_path / "upstream"
    define(upstream / "value.h", 1)
    first = projects.commit(upstream)
    projects.git(upstream, "tag", "v1")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(p NONE)\n"
        f"cmake_policy(SET CMP0168 {policy})\ninclude(FetchContent)\n"
        f'FetchContent_Declare(third GIT_REPOSITORY "{upstream}"\n'
        'GIT_TAG ${TAG} UPDATE_COMMAND "")\n'
        'FetchContent_MakeAvailable(third)\nfile(APPEND ${third_SOURCE_DIR}/value.h "patched")\n'
    )

    def value(tag):
        options = ["-B", downloads.build, f"-DFETCHCONTENT_BASE_DIR={downloads.folder}"]
        command = [tools.cmake(), "-S", tmp_path, *options, f"-DTAG={tag}"]
        downloads.forget_unpinned()
        downloads.around(lambda: support.run(*command, env=tools.environment()))
        return (downloads.folder / "third-src/value.h").read_text().split()[2:]

    assert value("v1") == ["1", "patched"]
    define(upstream / "value.h", 22)
    second = projects.commit(upstream)
    projects.git(upstream, "tag", "--force", "v1")
    assert value("v1") == ["22", "patched"]
    assert value(first) == ["1", "patched"]
    assert value(second) == ["22", "patched"]
    upstream.rename(tmp_path / "out of reach")
    assert value(second) == ["22", "patched"]


@pytest.fixture
def redis(tmp_path):
    prefix = conda.prefix("redis", ["redis-server=7"], platforms.native().conda_subdir)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command = [prefix / "bin/redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with Popen(command, cwd=tmp_path, stdout=DEVNULL) as server:
        ping = [prefix / "bin/redis-cli", "-h", "127.0.0.1", "-p", port, "ping"]
        while "PONG" not in support.run(*ping, check=False).stdout:
            assert server.poll() is None
            time.sleep(0.1)
        yield f"redis://127.0.0.1:{port}"
        server.terminate()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="conda-forge has no Redis for Windows")
@pytest.mark.long
def test_caches_at_different_paths_share_objects_through_redis(tmp_path, redis):
    project = projects.tiny(tmp_path, "remote")
    project.append("libremote/remote.c", "const char* remote_file = __FILE__;\n")
    (home := tmp_path / "home").touch()  # nothing can be written beneath it
    shared = [cache.root() / "downloads", toolkit.ccache().parents[1]]
    shared += [tools.venv("build-tools"), tools.venv("conda-solver")]
    results = []
    for name in ("one", "another/deeper"):
        env = {"SPLITWHEEL_CACHE": tmp_path / name, "CCACHE_REMOTE_STORAGE": redis, "HOME": home}
        # Each cache gets a compiler of its own, from packages that are not downloaded again.
        for part in shared:
            link = tmp_path / name / "splitwheel-cache" / part.relative_to(cache.root())
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(part)
        env |= installer.cache_settings()
        table = project.build("cpu", env=env | {"CCACHE_DIR": None, "XDG_CACHE_HOME": None}).stdout
        compiled, hits = map(int, re.search(r"libremote_cpu.* s +(\d+) +(\d+)", table).groups())
        results.append((compiled, hits, [wheel.read_bytes() for wheel in project.wheels()]))
    (compiled, _, first), (compiled_again, hits, second) = results
    assert compiled > 0
    assert (compiled_again, hits) == (0, compiled)
    assert first == second
