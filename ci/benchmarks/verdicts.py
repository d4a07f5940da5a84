"""Scores the audit's verdicts against real imports of published wheels.

python ci/benchmarks/verdicts.py [--seen | --named] [REQUIREMENT...]

Each wheel of verdicts.toml is audited by requirement, then installed alone and imported with the
system's libraries hidden, but for glibc, the C++ runtime, zlib and what Python itself links.
--seen takes the set that the rules were written with. --named checks the verdicts of ten larger
wheels instead. It prints JSON, and exits 1 if a target is missed. It needs CPython 3.11 on Linux
x86_64, cc, and the package index.
"""

import argparse
import json
import re
import sys
import sysconfig
import tempfile
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

from splitwheel.common import installer, process
from splitwheel.common.errors import CommandError

SETS: dict[str, dict[str, str]] = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
WHEELS = SETS["unseen"] | SETS["seen"]
_NOT_LOADS = ("needs", "fails", "unknown")
# The states that are right, and a word that the verdict must hold.
NAMED = {
    "mxnet-cu112==1.9.1": (_NOT_LOADS, "libcudnn"),
    "openmm-cuda-12==8.6.1": (_NOT_LOADS, "libOpenMM"),
    "pyodbc==5.5.0": (_NOT_LOADS, "libodbc"),
    "ctranslate2==4.4.0": (_NOT_LOADS, "executable stack"),
    "vtk==9.2.6": (("needs",), "libX11"),
    "onnxruntime-gpu==1.32.0": (("needs",), "onnxruntime-gpu[cuda,cudnn]"),
    "libucx-cu12==1.22.0": (("loads",), ""),
    "treelite==4.8.1": (("loads",), ""),
    "ucxx-cu12==0.52.0": (("loads",), ""),
    "warp-lang==1.20.1": (("loads",), ""),
}
# For LD_AUDIT: the loader may open nothing under /usr or /lib, where the system's libraries are.
_HIDE = """
#include <string.h>
unsigned la_version(unsigned version) { return version; }
char *la_objsearch(char *name, void *cookie, unsigned flag) {
  int is_systems = !strncmp(name, "/usr/", 5) || !strncmp(name, "/lib", 4);
  return is_systems && !strstr(name, "/lib-dynload/") && !strstr(name, "/gconv/") ? 0 : name;
}
"""
_SLIM = ("c.so.6", "m.so.6", "mvec.so.1", "dl.so.2", "pthread.so.0", "rt.so.1", "util.so.1")
_SLIM_TOO = ("resolv.so.2", "nsl.so.1", "anl.so.1", "gcc_s.so.1", "stdc++.so.6", "z.so.1")


def slim_system(folder: Path) -> dict[str, str]:
    """Variables with which a process finds only the libraries of a slim container."""
    (folder / "hide.c").write_text(_HIDE)
    process.run(["cc", "-shared", "-fPIC", "hide.c", "-o", "hide.so"], cwd=folder)
    modules = Path(sysconfig.get_config_var("DESTSHARED")).glob("*.so")
    needed = process.run(["ldd", sys.executable, *(m for m in modules if "tkinter" not in m.name)])
    files = {Path(path).name: Path(path) for path in re.findall(r"=> (/\S+)", needed.stdout)}
    system = files["libc.so.6"].parent
    files |= {f"lib{name}": system / f"lib{name}" for name in (*_SLIM, *_SLIM_TOO)}
    (folder / "slim").mkdir()
    for name, file in files.items():
        (folder / "slim" / name).symlink_to(file)
    return {"LD_AUDIT": str(folder / "hide.so"), "LD_LIBRARY_PATH": str(folder / "slim")}


def audited(requirement: str, folder: Path) -> dict[str, Any]:
    command = [sys.executable, "-m", "splitwheel", "audit", "--json", requirement]
    result = process.run(command, cwd=folder, check=False)
    if not result.stdout:
        sys.exit(f"{requirement} could not be audited:\n{result.stderr}")
    verdict = json.loads(result.stdout)["verdict"]
    return {"wheel": requirement, "status": result.status, **verdict}


def import_error(requirement: str, variables: dict[str, str], parent: Path) -> str | None:
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        python = installer.create_venv(Path(folder))
        install = ["pip", "install", "--python", str(python), "--only-binary=:all:", requirement]
        try:
            installer.uv(*install, what=f"Installing {requirement}")
        except CommandError as error:
            if "No solution found" not in error.output:
                raise
            return "It cannot be installed from wheels alone."
        environment = {"PATH": "/usr/bin:/bin", "HOME": folder, **variables}
        command = [str(python), "-I", "-c", WHEELS[requirement]]
        result = process.run(command, env=environment, cwd=Path(folder), check=False, timeout=600)
    lines = [line for line in result.stderr.splitlines() if "Error" in line]
    return (lines or [f"status {result.status}"])[-1][:200] if result.status else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seen", action="store_true")
    parser.add_argument("--named", action="store_true")
    parser.add_argument("only", nargs="*", metavar="REQUIREMENT")
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        variables = slim_system(folder)
        chosen = SETS["seen" if arguments.seen else "unseen"]
        for requirement in arguments.only or (NAMED if arguments.named else chosen):
            row = audited(requirement, folder)
            if not arguments.named:
                row["import_error"] = import_error(requirement, variables, folder)
            rows.append(row)
            print(json.dumps(row), file=sys.stderr)
    if arguments.named:
        wrong = [
            row["wheel"]
            for row in rows
            if row["state"] not in NAMED[row["wheel"]][0]
            or NAMED[row["wheel"]][1] not in " ".join([row["reason"], *row["needs"]])
            or (row["state"] == "loads" and row["status"])
        ]
        print(json.dumps({"wheels": rows, "wrong": wrong}, indent=2))
        sys.exit(bool(wrong))
    table = Counter(
        f"{row['state']}, {'broken' if row['import_error'] else 'imports'}" for row in rows
    )
    unknown = sum(row["state"] == "unknown" for row in rows)
    print(json.dumps({"wheels": rows, "totals": dict(sorted(table.items()))}, indent=2))
    sys.exit(bool(table["loads, broken"] or table["fails, imports"] or unknown > len(rows) / 10))


if __name__ == "__main__":
    main()
