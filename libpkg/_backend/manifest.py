"""The manifest that drives the loader and the doctor. docs/loader.md describes it."""

from collections.abc import Collection, Iterable
from dataclasses import asdict
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from . import facts
from .naming import cuda_major, distribution_name
from .project import Job, Project

# Carries the plan from the hook, through CMake, to finish.py.
VARIABLE = "SPLITWHEEL_PLAN"


def plan(project: Project, job: Job, metadata: dict[str, Any]) -> dict[str, Any]:
    """All that is known before the libraries exist."""
    variants = {
        name: _variant(project, job, name)
        for name, table in project.settings["variants"].items()
        if name == job.variant or job.platform in table.get("platforms", ["linux-x86_64"])
    }
    lists = {**metadata.get("optional-dependencies", {}), None: metadata.get("dependencies", [])}
    declared = {
        component.name: {**asdict(component), "requirement": requirement, "extra": extra}
        for extra, requirements in lists.items()
        for component, requirement in declared_components(requirements, job.variant, job.system)
    }
    return {
        "system": job.system,
        "declared": declared,
        "manifest": {
            "schema": 1,
            "name": project.name.replace("-", "_"),
            "distribution": metadata["name"],
            "version": project.version,
            "variant": job.variant,
            "version_function": project.settings.get("version-function"),
            "thin": {
                "name": project.thin_name,
                "distribution": distribution_name(project.thin_name, job.variant),
            },
            "variants": variants,
        },
    }


def _variant(project: Project, job: Job, name: str) -> dict[str, Any]:
    configured = project.settings["variants"][name].get("architectures", [])
    sass, ptx = facts.split_architectures(job.architectures if name == job.variant else configured)
    major = cuda_major(name)
    return {
        "distribution": distribution_name(project.name, name),
        "thin": distribution_name(project.thin_name, name),
        "sass": sass,
        "ptx": ptx,
        "driver": facts.majors()[major].driver.get(job.system) if major else None,
    }


def declared_components(
    requirements: Iterable[str], variant: str, system: str
) -> list[tuple[facts.Component, str]]:
    """NVIDIA's wheels that `requirements` install, in load order, each with its requirement."""
    major = cuda_major(variant)
    known = facts.components(major, system) if major else {}
    found: dict[str, str] = {}

    def add(name: str, requirement: str) -> None:
        for needed in known[name].needs:
            add(needed, requirement)
        found.setdefault(name, requirement)

    for text in requirements:
        requirement = Requirement(text)
        requirement.marker = None
        distribution = canonicalize_name(requirement.name)
        for name, component in known.items():
            by_extra = distribution == "cuda-toolkit" and name in requirement.extras
            if by_extra or distribution == component.distribution:
                add(name, str(requirement))
                found[name] = str(requirement)
    return [(known[name], requirement) for name, requirement in found.items()]


def nvidia_entries(declared: dict[str, Any], needed: Collection[str]) -> list[dict[str, Any]]:
    """The manifest's list of NVIDIA libraries, given all that the wheel's binaries link."""
    entries = []
    for component in _in_load_order(declared):
        names = component["libraries"]
        # A component's libraries need only those before them. If none is linked, the project
        # opens them by name.
        last = max((i for i, name in enumerate(names) if name in needed), default=len(names))
        shared = {key: component[key] for key in ("folder", "distribution", "requirement", "extra")}
        entries += [{"name": name, **shared} for name in names[: last + 1]]
    return entries


def _in_load_order(declared: dict[str, Any]) -> list[dict[str, Any]]:
    ordered: dict[str, Any] = {}

    def add(name: str) -> None:
        for needed in declared[name]["needs"]:
            add(needed)
        ordered.setdefault(name, declared[name])

    for name in sorted(declared, key=lambda name: (name != "cudart", name)):
        add(name)
    return list(ordered.values())
