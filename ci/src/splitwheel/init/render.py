"""The files of a new pair that the maintainer will keep, written once from templates/project."""

import io
import json
import re
from dataclasses import dataclass
from pathlib import Path

import jinja2
import tomlkit

from splitwheel.common import build_system
from splitwheel.common.errors import InputError
from splitwheel.init import migrate
from splitwheel.init.backend import Route
from splitwheel.init.codemodel import Codemodel
from splitwheel.init.layout import Layout, relative
from splitwheel.init.options import CYTHON
from splitwheel.init.package import PythonPackage
from splitwheel.init.request import Request
from splitwheel.init.variants import Plan
from splitwheel_backend.model import files
from splitwheel_backend.model.names import cuda_major
from splitwheel_backend.model.version import VERSION


@dataclass(frozen=True)
class Draft:
    """All that is known of the pair that is about to be written."""

    request: Request
    source: Path
    plans: list[Plan]
    models: dict[str, Codemodel]  # of the variants that this machine can configure
    version: str
    layout: Layout
    package: PythonPackage | None
    repository: Path | None  # if the library cannot be configured without all of it
    build_requirements: list[str]  # of the library's CMake project
    has_modules: bool  # whether that project builds the thin package's extension modules too

    @property
    def is_headers_only(self) -> bool:
        return all(model.is_headers_only for model in self.models.values())

    @property
    def has_thin(self) -> bool:
        return self.request.has_thin and bool(self.package or not self.is_headers_only)

    @property
    def is_starter(self) -> bool:
        """Whether init writes the Python side, as the project has none."""
        return self.has_thin and not (self.package or self.has_modules)

    @property
    def has_cython(self) -> bool:
        """Whether the thin package gets a CMake project, for the starter or for its own .pyx."""
        has_own = self.package and self.package.extensions and not self.has_modules
        return self.is_starter or bool(has_own)


def pair(draft: Draft, route: Route) -> dict[Path, bytes]:
    layout, module = draft.layout, draft.request.module
    names = {
        layout.root / "dependencies.yaml": "dependencies.yaml",
        layout.readme: "README.md",
        layout.library / "pyproject.toml": "library/pyproject.toml",
    }
    thin = ["pyproject.toml"] * draft.has_thin + ["CMakeLists.txt"] * draft.has_cython
    names |= {layout.thin / name: f"thin/{name}" for name in thin}
    if draft.is_starter:
        for name in ("__init__.py", "_core.pyx", "_smoke.py"):
            names[layout.thin / "src" / module / name] = f"thin/{name}"
    templates, context = _environment(), _context(draft) | {"build_system": route.build_system}
    texts = {
        file: templates.get_template(f"{name}.jinja").render(context)
        for file, name in names.items()
    }
    if layout.first:
        file = layout.root / "dependencies.yaml"
        texts[file] = _joined(file, texts[file])
    if layout.version is None:
        texts[layout.root / "VERSION"] = f"{draft.version}\n"
    return {file: text.encode() for file, text in texts.items()}


def _joined(file: Path, added: str) -> str:
    """Add a further project's lists to dependencies.yaml. Its comments and layout stay."""
    yaml, text = migrate.round_trip_yaml(), files.read(file).decode()
    document, new = yaml.load(text.replace("\r\n", "\n")), yaml.load(added)
    for table in ("files", "dependencies"):
        if taken := document[table].keys() & new[table].keys():
            raise InputError(f"{file} has {table}.{min(taken)} already.", "Rename that list.")
        document[table].update(new[table])
    yaml.dump(document, stream := io.StringIO())
    return stream.getvalue().replace("\n", "\r\n" if "\r\n" in text else "\n")


def _environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("splitwheel", "templates/project"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "toml": lambda value: tomlkit.item(value).as_string(),
        "key": lambda name: tomlkit.key(name).as_string(),
        "yaml": lambda value: json.dumps(value, ensure_ascii=False),
        "cmake": lambda text: re.sub(r'([\\"$;])', r"\\\1", text),
        "relative_to": relative,
    }
    return templates


def _context(draft: Draft) -> dict[str, object]:
    request, package, plans, models = draft.request, draft.package, draft.plans, draft.models
    common = {
        k: v for k, v in plans[0].defines.items() if all(p.defines.get(k) == v for p in plans)
    }
    variants = {plan.name: plan.table(common) for plan in plans}
    links = {variant: _link(model, request.name) for variant, model in models.items()}
    described = max(model.variable("CMAKE_PROJECT_DESCRIPTION") for model in models.values())
    languages = {language for model in models.values() for language in model.languages}
    cxx = "CXX" in languages or "C" not in languages  # a C library's header may lack extern "C"
    wheel = request.project.scikit_build.get("wheel", {}) if request.project else {}
    uses_numpy = bool(package and package.cimports_numpy)
    return {
        "name": request.name,
        "module": request.module,
        "request": request,
        "draft": draft,
        "layout": draft.layout,
        "package": package,
        "prefix": f"{request.module}_" if draft.layout.first else "",
        "description": " ".join(((package and package.description) or described).split()),
        "common": common,
        "variants": variants,
        "cuda_libraries": sorted({name for plan in plans for name in plan.cuda_libraries}),
        "nvidia": {major: p.dependencies for p in plans if (major := cuda_major(p.name))},
        "inner_backend": build_system.INNER,
        "splitwheel_version": VERSION,
        "thin_requires": draft.build_requirements
        if draft.has_modules
        else [CYTHON] * draft.has_cython + ["numpy>=2"] * uses_numpy,
        "wheel_layout": {key: wheel[key] for key in ("install-dir", "py-api") if key in wheel},
        "extensions": [(each.path, each.is_cxx) for each in package.extensions]
        if package
        else [(f"{request.module}/_core.pyx", cxx)],
        "links": links if len(set(links.values())) > 1 else {"": max(links.values())},
    }


def _link(model: Codemodel, name: str) -> tuple[str, tuple[str, ...]]:
    """Choose the package to find and the targets to link. A config without targets gives none."""
    if not (packages := model.packages):
        return name, (f"{name}::{name}",)  # the backend writes this one
    ours = {library.name.lower() for library in model.libraries}
    matching = {
        package: tuple(each for each in targets if each.rpartition(":")[2].lower() in ours)
        for package, targets in packages.items()
    }
    package = max(packages, key=lambda each: (len(matching[each]), len(packages[each])))
    return package, matching[package] or tuple(packages[package][:1])
