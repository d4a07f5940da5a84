"""What init tells the maintainer: what it found, what needs their attention, and what is next."""

import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePath

from splitwheel import process
from splitwheel.init import backend, cuda
from splitwheel.init.render import UNKNOWN_VERSION, Draft
from splitwheel.init.trial import Trial, assignment
from splitwheel_backend.model.names import CPU

# The manylinux policy, the driver and NVIDIA's static archives supply these.
_SUPPLIED = re.compile(
    r"(-l|lib)(c|m|dl|rt|pthread|util|z|stdc\+\+|cuda|cudadevrt|culibos|nvidia-ml)(\.so.*)?|.*\.a"
)


def found(draft: Draft) -> Iterator[tuple[str, dict[str, str]]]:
    """For each variant, labelled facts."""
    name = draft.request.name
    for variant, trial in draft.findings.trials.items():
        survey = trial.survey
        given = draft.request.defines_for(variant)
        facts = {
            "libraries": ", ".join(each.file for each in survey.libraries),
            "programs": ", ".join(survey.programs),
            "headers": str(survey.headers),
            "CMake": ", ".join(survey.configs) or f"none, so the wheel gets {name}::{name}",
            "pkg-config": ", ".join(survey.pc_files) or f"none, so the wheel gets {name}.pc",
            "NVIDIA": " ".join(draft.nvidia(variant)),
            "GPUs": " ".join(draft.architectures(variant)),
            "options set": " ".join(
                assignment(option, value)
                for option, value in trial.adjusted.items()
                if option not in given
            ),
        }
        yield variant, {label: text for label, text in facts.items() if text}


def warnings(draft: Draft) -> list[str]:
    each_variant = [
        text
        for variant, trial in draft.findings.trials.items()
        for text in _about_the_build(draft, variant, trial)
    ]
    return list(dict.fromkeys([*each_variant, *_about_the_project(draft)]))


def _about_the_build(draft: Draft, variant: str, trial: Trial) -> Iterator[str]:
    survey = trial.survey
    if survey.cuda_options and not draft.request.variants and [*draft.findings.trials] == [CPU]:
        yield f"With -Dcuda:{survey.cuda_options[0]}=ON, init would add CUDA variants."
    for path in survey.missing:
        yield (
            f"An install rule names {draft.request.source / path}, which is missing, empty or "
            "ignored by git. Unless the build makes it, the build will fail at its end."
        )
    for place in survey.absolute:
        yield f"An install rule writes to {place}, outside the wheel. Make that path relative."
    for flag in sorted(survey.compile_flags):
        if re.search(r"-m(arch|cpu)=native|^-arch=native", flag):
            yield f"{flag} makes a wheel for this machine only. Turn it off in cmake-defines."
    if draft.loses_ptx(variant):
        yield (
            f"Separable compilation ({', '.join(survey.separable)}) stores the GPU code twice, and "
            "leaves no PTX for later GPUs. Try SPLITWHEEL_WHOLE_PROGRAM = true in cmake-defines, "
            "which compiles a target's CUDA files as one, and add 90-virtual to `architectures`."
        )
    compiled = set(re.findall(r"arch=compute_(\w+)", " ".join(survey.compile_flags)))
    asked = {each.partition("-")[0] for each in draft.architectures(variant)}
    if compiled and variant == max(draft.findings.trials) and compiled != asked:
        yield (
            f"The project chooses its own GPU architectures ({' '.join(sorted(compiled))}). "
            "Make it follow CMAKE_CUDA_ARCHITECTURES, or list the same ones in `architectures`."
        )
    for item in survey.link_items:
        name = PurePath(item).name
        if not (_SUPPLIED.fullmatch(name) or cuda.component_of(item)):
            yield f"{name} is linked from this machine, so the build will copy it into the wheel."


def _about_the_project(draft: Draft) -> Iterator[str]:
    request, layout = draft.request, draft.layout
    if draft.version == UNKNOWN_VERSION:
        yield "No version was found. Write it in VERSION."
    if not layout.licences:
        yield "No licence file was found. Add one to wheel.force-include in both pyproject.toml."
    if not request.origin:
        yield (
            f"The workflows{'' if request.vendor else ' and plain pip'} stop until they know where "
            "to get splitwheel. Run `splitwheel init --update --splitwheel-from URL`."
        )
    elif not backend.Choice(request.origin, request.vendor).serves_pip:
        yield (
            f"Plain pip cannot get the backend from {request.origin}. Give a URL with "
            "--splitwheel-from, or keep a copy: `splitwheel init --update --vendor`."
        )
    elif "file://" in request.origin:
        yield f"Only this machine can get splitwheel from {request.origin}. Others need a URL."
    if not request.source.is_relative_to(layout.root):
        yield (
            f"{request.source} is outside the project, so the workflows will not have it. "
            "For them, move it inside (a submodule will do) and correct cmake.source-dir."
        )
    if draft.package and draft.package.left_behind:
        yield (
            f"Of the package's [project] table, {', '.join(draft.package.left_behind)} stayed "
            f"behind. Copy what you need to {shown(layout.thin / 'pyproject.toml')}."
        )
    if not (layout.root / ".git").exists() and any(
        (p / ".git").exists() for p in layout.root.parents
    ):
        yield "GitHub reads workflows only at the top of a repository, so it will not run these."
    if shutil.which("git"):
        folders = [f"{layout.library.name}/", f"{layout.thin.name}/", *draft.route.files]
        command = ["git", "check-ignore", "--", "dependencies.yaml", *folders]
        ignored = process.run(command, cwd=layout.root, check=False).stdout.split()
        # A project that git ignores whole is staged whole.
        for name in () if "dependencies.yaml" in ignored else ignored:
            yield f"git ignores {name}, so builds will miss it. Add !/{name} to .gitignore."


def next_steps(draft: Draft) -> Iterator[str]:
    package, library = draft.package, draft.request.library_module
    if package is None:
        core = draft.layout.thin / "src" / draft.request.module / "_core.pyx"
        yield f"Wrap the library's functions in {shown(core)}. The starter builds as it is."
    elif not package.already_loads and package.opens and not package.extensions:
        first, *others = package.opens
        yield (
            f"{shown(first.file)}:{first.number} opens a library itself:\n"
            f"    {first.text}\n"
            f"Add `import {library}`, and take the handle from `{library}.load_library()` instead."
            + "".join(f"\nAnother is opened at {shown(e.file)}:{e.number}." for e in others)
        )
    elif not package.already_loads:
        line = package.first_statement
        yield (
            f"Insert at {shown(line.file)}:{line.number}, before anything uses the library:\n"
            f"    import {library}\n    {library}.load_library()"
        )
    yield f"splitwheel build --verify --project {shlex.quote(shown(draft.layout.root))}"


def shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
