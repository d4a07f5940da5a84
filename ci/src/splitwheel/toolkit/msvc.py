"""Visual C++, from the developer prompt that we run in or else from Visual Studio's own script."""

import os
import shutil
from pathlib import Path

from splitwheel import process
from splitwheel.errors import InputError
from splitwheel.toolkit import settings
from splitwheel.toolkit.model import Compilers, Part

_WORKLOAD = "Microsoft.VisualStudio.Component.VC.Tools.x86.x64"


def find() -> Compilers:
    in_prompt = os.environ.get("VSCMD_ARG_TGT_ARCH") == "x64"
    variables = {} if in_prompt else _developer_variables()
    search = variables.pop("PATH", os.environ.get("PATH", ""))
    known = os.environ.get("PATH", "").split(os.pathsep)
    path = tuple(Path(each) for each in search.split(os.pathsep) if each and each not in known)

    def compiler(*names: str) -> Part:
        variable = next((name for name in names if settings.value(name)), None)
        command = settings.value(variable) if variable else "cl.exe"
        if found := shutil.which(command, path=search):
            return Part(Path(found).stem, "program", Path(found), variable or "Visual Studio")
        if variable:
            raise settings.wrong(variable, f"names {command}, which does not exist")
        raise _not_installed()

    return Compilers(
        compiler("CC", "CXX").path.as_posix(),
        compiler("CXX", "CC").path.as_posix(),
        compiler("CUDAHOSTCXX"),
        path=path,
        variables=variables,
        runtime_dirs=_redistributables({**os.environ, **variables}.get("VCTOOLSREDISTDIR")),
    )


def _developer_variables() -> dict[str, str]:
    """What vcvars64.bat changes in the environment."""
    programs = os.environ.get("PROGRAMFILES(X86)", r"C:\Program Files (x86)")
    vswhere = Path(programs, "Microsoft Visual Studio/Installer/vswhere.exe")
    if not vswhere.is_file():
        raise _not_installed()
    query = ["-latest", "-products", "*", "-requires", _WORKLOAD, "-property", "installationPath"]
    studio = process.run([vswhere, "-utf8", *query]).stdout.strip()
    script = Path(studio, "VC/Auxiliary/Build/vcvars64.bat")
    if not studio or not script.is_file():
        raise _not_installed()
    # Only cmd can run that script. Code page 65001 makes `set` write UTF-8.
    shell = [os.environ.get("COMSPEC", "cmd.exe"), "/d", "/c"]
    output = process.run(
        [*shell, "call", script, ">nul", "&&", "chcp", "65001", ">nul", "&&", "set"],
        what="Setting up Visual Studio",
    ).stdout
    pairs = (line.partition("=") for line in output.splitlines())
    found = {name.upper(): value for name, equals, value in pairs if name and equals}
    return {name: value for name, value in found.items() if os.environ.get(name) != value}


def _redistributables(folder: str | None) -> tuple[Path, ...]:
    return tuple(sorted(Path(folder).glob("x64/Microsoft.VC*"))) if folder else ()


def _not_installed() -> InputError:
    return InputError(
        "Found no Visual C++ compiler for x64.",
        "Install Visual Studio or its Build Tools with the C++ workload.",
    )
