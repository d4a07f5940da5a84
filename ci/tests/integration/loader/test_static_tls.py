"""A whole file that the system refuses for its thread-local storage."""

import re

import support
from support import loading

SOURCE = "static __thread volatile char pool[65536]; int first(void) { return pool[0]; }"


def test_the_advice_is_a_setting_that_works_and_no_reinstall(tmp_path):
    library = loading.compile_library(tmp_path / "libtoy.so.1", SOURCE, "-ftls-model=initial-exec")
    wheel = loading.toy_wheel(tmp_path, [library])
    venv = support.Venv.create(tmp_path / "venv").install("--no-index", wheel)
    load = ["-c", "import libtoy; libtoy.load_library()"]
    said = venv.run(*load, check=False).stderr
    assert "static TLS" in said
    assert "reinstall" not in said
    venv.run(*load, env={"GLIBC_TUNABLES": re.search(r"GLIBC_TUNABLES=(\S+)", said)[1]})
