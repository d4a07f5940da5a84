"""Sets ccache up so that a hit is always the object that the compiler would write."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from splitwheel.common import cache

_NVCC_LAUNCHER = Path(__file__).with_name("nvcc_launcher.py")
_LINK_LAUNCHER = Path(__file__).with_name("link_launcher.py")
_DIRECT_KEY = "OBJC_INCLUDE_PATH"
_FILTER = Path(__file__).with_name("preprocessor_filter.py")


def environment(ccache: Path, private: str | None = None, run: str = "") -> dict[str, str]:
    """`private` is a folder to use in place of the cache that earlier runs filled.

    Builds with the same `run` have the same sources, so the later ones need not preprocess them.
    """
    variables = {
        # Two modes trust a list of headers, and so miss a new one that shadows another.
        "CCACHE_NODEPEND": "1",
        "CCACHE_SLOPPINESS": "",
        # Paths become relative, so that caches at different places share remote storage.
        "CCACHE_BASEDIR": str(cache.root().resolve()),
        "CCACHE_ABSSTDERR": "1",
        "CCACHE_COMPILERCHECK": "content",
        "CCACHE_DIR": cache.for_tool("CCACHE_DIR", "ccache"),
        **{f"CMAKE_{name}_COMPILER_LAUNCHER": str(ccache) for name in ("C", "CXX", "CUDA")},
    }
    if run:
        # ccache hashes this variable in direct mode alone, so no other run finds that list.
        folders = filter(None, [os.environ.get(_DIRECT_KEY), f"{os.sep}{run}"])
        variables |= {"CCACHE_DIRECT": "1", _DIRECT_KEY: os.pathsep.join(folders)}
    else:
        variables["CCACHE_NODIRECT"] = "1"
    if private:
        variables |= {"CCACHE_DIR": private, "CCACHE_REMOTE_STORAGE": ""}
    if os.name != "nt":
        # ccache splits this setting at spaces, which the two paths may hold, and reads $$ as $.
        script = 'exec\t"$$_SPLITWHEEL_PYTHON"\t-I\t-S\t"$$_SPLITWHEEL_FILTER"\t"$$@"'
        variables |= {
            "CCACHE_PREFIX_CPP": f"/bin/sh -c {script} sh",
            "_SPLITWHEEL_PYTHON": sys.executable,
            "_SPLITWHEEL_FILTER": str(_FILTER),
        }
    launcher = [sys.executable, "-I", "-S", str(_NVCC_LAUNCHER), str(ccache)]
    return variables | {"CMAKE_CUDA_COMPILER_LAUNCHER": ";".join(launcher)}


def for_links(folder: Path) -> dict[str, str]:
    """Have CMake keep the results of link-time optimisation in `folder`. It is for ELF linkers."""
    command = ";".join([sys.executable, "-I", "-S", str(_LINK_LAUNCHER), str(folder)])
    return {f"CMAKE_{name}_LINKER_LAUNCHER": command for name in ("C", "CXX")}


def launcher(ccache: Path | None, compiler: str, flags: list[str]) -> str:
    """Return a program that runs `compiler` through ccache, for a build that takes only CC.

    CFLAGS would not do for `flags`: setuptools takes that in place of its own, -O2 among them.
    """
    words = [compiler] if os.path.isfile(compiler) else shlex.split(compiler)
    status = os.stat(found) if (found := shutil.which(words[0])) else None
    command = shlex.join([*map(str, filter(None, [ccache])), *words, *flags])
    # ccache knows a compiler by its content, and this may be taken for one.
    text = f'#!/bin/sh\n# {status and (status.st_size, status.st_mtime)}\nexec {command} "$@"\n'
    name = Path(words[0]).name

    def fill(folder: Path) -> None:
        (folder / name).write_text(text, encoding="utf-8")
        (folder / name).chmod(0o755)

    return str(cache.filled(f"launchers/{cache.digest(text)}", fill) / name)
