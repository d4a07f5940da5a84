"""A bare `init`: adds [tool.splitwheel] to the project's own pyproject.toml."""

import tempfile
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit
from packaging.utils import canonicalize_name

from splitwheel.common.errors import InputError
from splitwheel.common.phrases import listed
from splitwheel.common.progress import Progress
from splitwheel.init import changes, cuda, layout, managed, options, package_data, python_project
from splitwheel.init.configure import assignment
from splitwheel.init.needs import EVERY_CUDA_VARIANT
from splitwheel.init.python_project import PythonProject
from splitwheel.init.report import Report
from splitwheel.init.request import Request
from splitwheel.init.targets import Targets, find_targets
from splitwheel.init.variants import Plan, Planner
from splitwheel_backend.install import dependencies
from splitwheel_backend.model import names, projects, pythons
from splitwheel_backend.model.needs import parse as parse_need
from splitwheel_backend.model.settings import Settings
from splitwheel_backend.model.version import VERSION

_LEFT_OVER = "If an earlier init left them, delete them. Otherwise move them away."


def adopt(request: Request, index_url: str, progress: Progress) -> Report:
    project = _project(request.out)
    existing = projects.load(project.root) if project.tool("splitwheel") else None
    before = existing.settings if existing else None
    if before and request.torch:
        raise InputError("The project is adopted already.", "Edit `torch` in [tool.splitwheel].")
    request = replace(
        request, torch=before.torch_of(next(iter(before.variants))) if before else request.torch
    )
    name = existing.thin.name if existing else _name(project, request.torch, progress)
    request = replace(request, name=canonicalize_name(name), project=project)
    named = project.root / before.cmake_source_dir if before and before.cmake_source_dir else None
    source = request.source or (named or project.cmake_folder).resolve()
    is_used = request.source or named or not project.compiles_otherwise
    given = {name for each in request.defines.values() for name in each} - {cuda.ARCHITECTURES}
    # An extension of PyTorch is built by its own backend alone, with the options that it has.
    if (source / "CMakeLists.txt").is_file() and is_used and not request.torch:
        request = replace(request, source=source)
    elif given and not (project.runs_cmake or request.source):
        raise InputError(
            f"-D gives {listed(sorted(given))} to CMake, which this project does not seem to run.",
            "If it does, name the folder of its CMakeLists.txt with --source. Otherwise drop -D, "
            "and give the variants `environment` or `config-settings` in [tool.splitwheel].",
        )
    if before:
        request = _only_new(request, before)
        had = dict.fromkeys(name for table in before.variants.values() for name in table.platforms)
        targets = Targets(list(had))
    else:
        layout.refuse_existing(managed.workflows_in(project.root, request.origin), _LEFT_OVER)
        targets = find_targets(project, request.name, index_url, progress)
    with tempfile.TemporaryDirectory(prefix="splitwheel-init-") as scratch:
        planner = Planner(request, targets, Path(scratch).resolve(), progress)
        return _write(planner, project, name, before)


def _project(folder: Path) -> PythonProject:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.", "Give --project the project's folder.")
    found, root = python_project.at(folder), projects.find_root(folder)
    if root and (pair := projects.find_workspace(root)) and pair.projects[0].dependency_file:
        raise InputError(
            f"{root} is a splitwheel project already, with a pair of packages.",
            "Add a variant in [tool.splitwheel], or refresh it with `splitwheel init --update`.",
        )
    if found is None:
        raise InputError(
            f"{folder} has no pyproject.toml, so there is no Python package to adopt.",
            "Run this in the package's folder. For a CMake library that has none, run:\n"
            "  splitwheel init NAME --source . --out .",
        )
    if "splitwheel" in found.pyproject.get("tool", {}) and not projects.has_root_settings(folder):
        raise InputError(
            f"[tool.splitwheel] in {folder / 'pyproject.toml'} has no default-variant.",
            "Remove the table, run init, and add your settings to the one that it writes.",
        )
    return found


def _name(project: PythonProject, torch: list[str], progress: Progress) -> str:
    name = project.metadata.get("name") or project.ask_backend(progress, torch).get("name")
    if not name or name == "UNKNOWN":
        raise InputError(
            f"{project.backend} does not tell the name of the project in {project.root}.",
            "Write it into pyproject.toml, as `name` in [project].",
        )
    if names.split_name(canonicalize_name(name))[1]:
        raise InputError(
            f"The name {name} ends in a variant, which the build adds.",
            "Take the suffix off. For users to go on installing that name, write `suffixed = true` "
            "in place of default-variant afterwards.",
        )
    return str(name)


def _only_new(asked: Request, before: Settings) -> Request:
    """A second run adds variants. A new CUDA variant starts from the options of one it has."""
    named = asked.variants or [scope for scope in asked.defines if scope not in ("", "cuda")]
    with_cuda = sorted(filter(names.cuda_major, before.variants))
    if EVERY_CUDA_VARIANT in asked.defines and not (named or with_cuda):
        named = list(cuda.DEFAULT_VARIANTS)
    if not (new := [name for name in named if name not in before.variants]):
        raise InputError(
            f"The project is adopted already, with the variants {', '.join(before.variants)}.",
            "To add one, name it with --variants. To change one, edit [tool.splitwheel]. To "
            "refresh the workflows, run `splitwheel init --update`.",
        )
    if changed := asked.defines.keys() & before.variants.keys():
        raise InputError(
            f"The project has {', '.join(sorted(changed))} already, and init changes no variant.",
            "Put that option into its cmake-defines in pyproject.toml.",
        )
    defines, general = dict(asked.defines), asked.defines.get("", {})
    defines[""] = before.cmake_defines | general
    if with_cuda:
        inherited = before.variants[with_cuda[-1]].cmake_defines
        kept = {key: value for key, value in inherited.items() if key not in general}
        defines[EVERY_CUDA_VARIANT] = kept | defines.get(EVERY_CUDA_VARIANT, {})
    needs = asked.needs.after(before)
    return replace(asked, variants=new, defines=defines, needs=needs, origin=before.source)


def _write(planner: Planner, project: PythonProject, name: str, before: Settings | None) -> Report:
    """Append the settings, so that the maintainer's own lines stay exactly as they are."""
    request, targets, root = planner.request, planner.targets, project.root
    plans, is_suffixed = planner.plans(), False
    notes = [*targets.warnings, *_warnings(planner, plans, project, before)]
    default = before.default_variant if before else plans[0].name
    if default and (why := _overlay(request, plans, default, before)):
        if before:
            raise InputError(why, dependencies.OVERLAY_CURE)
        example, is_suffixed = names.distribution_name(name, plans[-1].name), True
        notes.append(f"The layout is the suffixed one, in which users install {example}. {why}")

    file = root / "pyproject.toml"
    text = file.read_bytes().decode() if file.exists() else tomlkit.dumps(project.pyproject)
    lists = {
        "cuda-libraries": sorted({each for plan in plans for each in plan.cuda_libraries}),
        "exclude": request.exclude,
    }
    general = before.cmake_defines if before else dict(request.defines.get("", {}))
    general.pop(cuda.ARCHITECTURES, None)
    variants = tomlkit.table(is_super_table=True)
    variants.update({plan.name: plan.table(general) for plan in plans})
    files: dict[Path, bytes | None] = {}
    if before:
        document: Any = tomlkit.parse(text)
        table = document["tool"]["splitwheel"]
        for key, items in lists.items():
            if lacking := [item for item in items if item not in table.get(key, ())]:
                table[key] = [*table.get(key, ()), *lacking]
        text = _appended(document.as_string(), {"splitwheel": {"variants": variants}})
    else:
        source, configurer = request.source, planner.configurer
        is_beside = source and not source.is_relative_to(root)
        outside = (configurer and configurer.repository) or (source if is_beside else None)
        table = {
            "name": not project.metadata and name,
            **({"suffixed": True} if is_suffixed else {"default-variant": default}),
            "minimum-version": VERSION,
            "source": request.origin,
            "cmake-source-dir": source
            and source != project.cmake_folder
            and layout.relative(source, root),
            "extra-sources": outside and [layout.relative(outside, root)],
            "pythons": targets.pythons,
            "torch": request.torch,
            "needs": request.needs.general,
            **lists,
            "headers-only": all(plan.model and plan.model.is_headers_only for plan in plans),
            "cmake-defines": general,
            "variants": variants,
        }
        tools = {"splitwheel": {k: v for k, v in table.items() if v or k == "source"}}
        if data := package_data.undeclared(project, request.module):
            tools["setuptools"] = {"package-data": data}
            notes.append(
                f"setuptools would leave out {listed(f for each in data.values() for f in each)}, "
                "as the project declares no data. [tool.setuptools.package-data] now does. Remove "
                "from it what should not ship."
            )
        text = _appended(text, tools)
        files |= managed.workflows_in(root, request.origin)
        layout.refuse_existing(files, _LEFT_OVER)
    settings = projects.adopted_project(root, tomlkit.parse(text).unwrap()).settings
    changes.apply(files := {file: text.encode(), **files})
    facts = {
        "backend": project.backend,
        "default": settings.default_variant or "",
        "Pythons": ", ".join(settings.pythons),
        "PyTorch": ", ".join(settings.torch),
        "taken from": listed(targets.basis),
    }
    return Report(request, plans, list(files), facts, notes, [*_steps(request, plans, project)])


def _overlay(
    request: Request, plans: list[Plan], default: str, before: Settings | None
) -> str | None:
    texts = before.variants[default].needs if before else ()
    brought = [*request.needs.of(default), *(parse_need(text, default) for text in texts)]
    return dependencies.overlay(brought, (item for plan in plans for item in plan.needed))


def _appended(text: str, tools: dict[str, Any]) -> str:
    added = tomlkit.dumps({"tool": tools})
    added = ("" if not text else "\n" if text.endswith("\n") else "\n\n") + added
    text += added.replace("\n", "\r\n") if "\r\n" in text else added
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"Nothing can be appended to an inline table of pyproject.toml: {error}.",
            "Write that table under a [heading] of its own.",
        ) from error
    return text


def _warnings(
    planner: Planner, plans: list[Plan], project: PythonProject, before: Settings | None
) -> Iterator[str]:
    targets = planner.targets
    if failed := {plan.name: plan.error for plan in plans if plan.error}:
        assert planner.configurer
        # The error's own cure is to run init again, which changes no variant that it has written.
        yield (
            f"CMake could not be configured for {listed(failed)}, so init took no settings from "
            f"it. {next(iter(failed.values())).message}\nIf `build` fails in the same way, add the "
            "`cmake-defines` or `needs` that it lacks to [tool.splitwheel], or remove that "
            f"variant. The log is {planner.configurer.log}"
        )
    if before:
        return
    if project.extends_torch and not planner.request.torch:
        yield 'It seems to link PyTorch. Name the releases in [tool.splitwheel]: torch = ["2.11"].'
    if lacking := [p for p in targets.platforms if all(p not in plan.platforms for plan in plans)]:
        yield f"No variant is built for {listed(lacking)}. To serve it, add a cpu variant for it."
    if [plan.name for plan in plans] == [names.CPU]:
        switch = options.cuda_switch(model.cache) if (model := plans[0].model) else {}
        with_cuda = ",".join(targets.cuda_variants or cuda.DEFAULT_VARIANTS)
        command = f"`splitwheel init --variants {with_cuda}`"
        if targets.with_gpu_code:
            yield (
                "The published wheels have GPU code, which their users would lose. To keep it, "
                f"run {command}, and make one of those the default-variant."
            )
        elif switch and not planner.request.variants:
            yield f"{command} would add CUDA variants, with {assignment(*switch.popitem())}."
    if project.requires_python and f"3.{pythons.OLDEST.minor - 1}.99" in project.requires_python:
        yield (
            f"`build` starts at Python {pythons.OLDEST}, and requires-python admits older ones. "
            "Unless one wheel serves all, raise it, so that pip gives those an earlier release."
        )
    for extra in {*project.metadata.get("optional-dependencies", ())} & {p.name for p in plans}:
        yield f"The project has an extra [{extra}] already. It will bring the library wheel too."


def _steps(request: Request, plans: list[Plan], project: PythonProject) -> Iterator[str]:
    unknown = [plan.name for plan in plans if plan.architectures and not plan.model]
    if unknown and not request.torch:
        yield (
            f"The build of {listed(unknown)} finds its toolkit by CUDA_HOME and nvcc. If the "
            "project needs more to turn CUDA on, give the variant `environment` or "
            "`config-settings`, and list NVIDIA's math libraries in `cuda-libraries`."
        )
    if request.source and not project.runs_cmake:
        yield (
            f"{project.backend} does not seem to run CMake. splitwheel builds the library if the "
            f"package opens it as lib{request.module}.so, or by lib{request.module}.load_library()."
        )
