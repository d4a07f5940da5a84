"""Gathers the report. Its JSON form is public: keys may be added, but not changed or removed."""

import platform
from dataclasses import asdict
from typing import Any

from splitwheel_backend.model import names

from .. import _loader
from .._explain import messages as explain
from .._explain import repair
from .._explain.problem import Problem, problem_of
from .._install import Install, LoadError, is_overlaid
from . import child, gpu, inventory, privacy

Report = dict[str, Any]
_SEVERITIES = ("error", "warning", "note")


def examine(timeout: float) -> Report:
    report: Report = {
        "schema": 1,
        "ok": False,
        "package": None,
        "system": {"python": platform.python_version(), "platform": platform.platform()},
        "distributions": [],
        "libraries": [],
        "damaged_files": [],
        "driver": None,
        "gpus": [],
        "torch": None,
        "best_variant": None,
        "environment": {},
    }
    try:
        install = _loader.installed()
    except LoadError as error:
        problems = [problem_of(error)]
    else:
        keys = ("name", "distribution", "version", "variant")
        manifest: dict[str, Any] = dict(install.manifest)
        report["package"] = {**{key: manifest[key] for key in keys}, "folder": install.root}
        report["environment"] = privacy.environment(install.switch)
        problems = _libraries(install, report, timeout)
        # What the loader met comes first; the same cause found again adds nothing.
        known = [(each.code, each.commands) for each in problems]
        problems += [
            one for one in _files(install, report) if (one.code, one.commands) not in known
        ]
        problems += _machine(install, report, timeout)
    problems.sort(key=lambda problem: _SEVERITIES.index(problem.severity))
    report["ok"] = all(problem.severity != "error" for problem in problems)
    report["findings"] = [asdict(problem) for problem in problems]
    return report


def _libraries(install: Install, report: Report, timeout: float) -> list[Problem]:
    outcome = child.run("load", timeout)
    opened = outcome.facts.get("opened", {})
    wanted: dict[str, str | None] = {}
    for library in install.manifest["nvidia"]:
        wanted.setdefault(library["name"], library["extra"])
    wanted.update((library["name"], None) for library in install.manifest["libraries"])
    for name, extra in wanted.items():
        path, source = opened.get(name, (None, None))
        report["libraries"].append({"name": name, "path": path, "source": source, "extra": extra})
    if outcome.failure is None:
        return [Problem(**each) for each in outcome.facts["problems"]]
    culprit = outcome.facts.get("opening", install.root)
    return [explain.crashed(install, culprit, outcome.failure)]


def _files(install: Install, report: Report) -> list[Problem]:
    found = inventory.distributions(install)
    report["distributions"] = [
        {"name": each.name, "version": each.version, "folder": each.folder} for each in found
    ]
    problems = inventory.disagreements(install, found)
    if is_overlaid(install) or any(each.code == "variant-clash" for each in problems):
        return problems  # overwritten files are a symptom
    for distribution in inventory.in_use(found):
        if faults := inventory.damaged_files(install, distribution):
            report["damaged_files"] += faults
            problems.append(inventory.damage(install, distribution, faults))
    return problems


def _machine(install: Install, report: Report, timeout: float) -> list[Problem]:
    name, variants = install.manifest["variant"], install.manifest["variants"]
    if set(variants) <= {names.CPU} or name not in variants:
        report["best_variant"] = name
        return []
    outcome = child.run("driver", timeout)
    driver, trouble = gpu.read_driver(outcome)
    gpus = [
        {**each, "code": gpu.code_for(variants[name], each["capability"])}
        for each in outcome.facts.get("gpus", [])
    ]
    torch = inventory.torch(install)
    cuda = torch["cuda"] if torch else None
    torch_variant = names.cuda_variant(cuda.partition(".")[0]) if cuda else None
    best = gpu.best_variant(install, driver, [each["capability"] for each in gpus], torch_variant)
    report.update(driver=asdict(driver), gpus=gpus, torch=torch, best_variant=best)

    problems = gpu.fit(install, driver, gpus, best)
    if name == names.CPU:
        return problems
    if torch_variant not in (None, name):
        matching = torch_variant in variants and (best == torch_variant or not gpus)
        problems.append(
            Problem(
                "torch-cuda-major",
                f"PyTorch is built for another CUDA major ({torch_variant}) than "
                f"{install.manifest['distribution']}.",
                "They can share a process, which then holds two sets of NVIDIA's libraries."
                + (" For one set:" if matching else ""),
                repair.switch_to(install, str(torch_variant)) if matching else [],
                "note",
            )
        )
    return [trouble, *problems] if trouble else problems
