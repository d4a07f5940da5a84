"""A stack in one repository: sttop on stmid, and stmid on stlow and on the headers of stunits."""

import shutil

import support
from support import projects

# It prints 115 only if all three share one stlow. Then comes each mapped copy of a library.
ONE_INSTANCE = """
import {first}, sttop, stlow
stlow.library.stlow_set(5)
print(sttop.library.sttop_get())
paths = {{line.split()[-1] for line in open("/proc/self/maps")}}
print(*sorted(path.rpartition("/")[2] for path in paths if "/libst" in path and "c++" not in path))
"""
SHARED = "115\nlibstlow.so.1 libstmid.so libsttop.so\n"


def sources(folder):
    root = shutil.copytree(projects.PROJECTS / "stack", folder / "stack")
    projects.commit(root)
    return root


def init(root, level, *options, out=".", **settings):
    arguments = [f"st{level}", "--source", level, "--out", out, *options]
    return support.splitwheel("init", *arguments, cwd=root, **settings)


def adoptable(root, level):
    """Give a level's folder a Python project of its own, for a bare `init`."""
    name = f"st{level}"
    shutil.copytree(root / "python" / name, root / level / name)
    (root / level / "pyproject.toml").write_text(f'[project]\nname = "{name}"\nversion = "1.0.0"\n')
    return root / level


def installed(folder, wheels, *names):
    """Past uv's cache, which would serve an earlier run's wheel of the same name."""
    options = ["--no-cache", "--no-index", "--find-links", wheels]
    return support.Venv.create(folder / "venv").install(*options, *names)


def uploads(jobs, checkout):
    """The files that each publishing job of a workflow is handed, in the order of the jobs."""
    steps = [step for step in jobs["gate"]["steps"] if "upload-" in step.get("uses", "")]
    artifacts = {step["with"]["name"]: step["with"]["path"] for step in steps}
    job = "gate"
    while job := next((name for name, later in jobs.items() if later.get("needs") == job), None):
        yield sorted((checkout / artifacts[jobs[job]["steps"][0]["with"]["name"]]).glob("*"))
