"""Chooses a project's variants, and the settings of each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from splitwheel.common import sources
from splitwheel.common.errors import InputError, SplitwheelError
from splitwheel.common.progress import Progress
from splitwheel.common.wheelhouse import Fetched, Unavailable
from splitwheel.init import cuda, options
from splitwheel.init.codemodel import Codemodel
from splitwheel.init.configure import NO_TOOLKIT, Configurer, assignment
from splitwheel.init.needs import EVERY_CUDA_VARIANT
from splitwheel.init.options import Configured, NeedsCudaError
from splitwheel.init.request import Request
from splitwheel.init.targets import Targets
from splitwheel_backend.model import gpus, platforms, variants
from splitwheel_backend.model.names import CPU, cuda_major, split_name
from splitwheel_backend.model.providers import WheelProvider
from splitwheel_backend.model.settings import Defines


@dataclass
class Plan:
    """What init writes for one variant."""

    name: str
    platforms: list[str]
    defines: Defines
    needs: list[str]
    needed: list[WheelProvider]
    model: Codemodel | None = None  # if a CMake project was configured
    error: SplitwheelError | None = None  # if that failed
    libraries: list[str] = field(default_factory=list)
    architectures: list[str] = field(default_factory=list)
    extra_architectures: dict[str, list[str]] = field(default_factory=dict)
    dependencies: list[str] = field(default_factory=list)
    cuda_libraries: set[str] = field(default_factory=set)  # those that only the configure needs
    warnings: list[str] = field(default_factory=list)

    def table(self, general: Defines) -> dict[str, object]:
        values = {
            "platforms": self.platforms,
            "architectures": self.architectures,
            "extra-architectures": self.extra_architectures,
            "dependencies": self.dependencies,
            "needs": self.needs,
            "cmake-defines": {k: v for k, v in self.defines.items() if general.get(k) != v},
        }
        return {key: value for key, value in values.items() if value}

    def facts(self) -> dict[str, str]:
        return {
            "platforms": ", ".join(self.platforms),
            "libraries": ", ".join(self.libraries),
            "needs": " ".join(provider.requirement for provider in self.needed),
            "NVIDIA": ", ".join(self.dependencies),
            "GPUs": " ".join(self.architectures),
            "options": " ".join(assignment(*item) for item in self.defines.items()),
        }


class Planner:
    def __init__(
        self, request: Request, targets: Targets, scratch: Path, progress: Progress
    ) -> None:
        self.request, self.targets = request, targets
        self.scratch, self.progress = scratch, progress
        source = request.source
        self.configurer = Configurer(request, source, scratch, progress) if source else None
        self._needed: dict[str, list[WheelProvider]] = {}
        self._configured: dict[str, Configured | SplitwheelError] = {}
        self._cpu_platforms = targets.platforms

    def plans(self) -> list[Plan]:
        """Return those asked for, or else what the project can build. The default comes first."""
        chosen = self.request.variants or self._choose()
        self.request.needs.check(chosen)
        # Users of the published wheel have its GPU code today.
        ordered = sorted(chosen, key=lambda name: name == CPU and bool(self.targets.with_gpu_code))
        return [self._plan(name, chosen) for name in ordered]

    def _choose(self) -> list[str]:
        request, published = self.request, self.targets.cuda_variants
        named = [name for name in variants.NAMES if cuda_major(name) and name in request.defines]
        named = named or request.needs.cuda_variants() or published
        with_cuda = named or list(cuda.DEFAULT_VARIANTS)
        if request.torch:  # PyPI has each release for one CUDA major, and the build names any other
            has_kernels = any(each.path.suffix == ".cu" for each in sources.listed(request.out))
            return [CPU, *(named or with_cuda[-1:]) * has_kernels]
        try:
            plain = self._configure(CPU)
            needs_cuda = isinstance(plain, NeedsCudaError) or (plain is None and bool(published))
            needs_cuda |= isinstance(plain, InputError) and request.needs.explains(
                is_unavailable=False
            )
        except Unavailable:
            if not (needs_cuda := request.needs.explains(is_unavailable=True)):
                raise
        if needs_cuda and CPU not in request.defines:
            # Where its published wheel has no GPU code, it evidently builds without.
            others = [p for p in self.targets.platforms if p not in self.targets.with_gpu_code]
            self._cpu_platforms = others if published else []
            return [*[CPU] * bool(self._cpu_platforms), *with_cuda]
        if named or EVERY_CUDA_VARIANT in (*request.defines, *request.needs.by_scope):
            return [CPU, *with_cuda]
        if isinstance(plain := self._configure(CPU), Configured) and NO_TOOLKIT in plain.added:
            found = self._configure(with_cuda[-1])
            if isinstance(found, Configured) and cuda.is_used(found.model):
                return [CPU, *with_cuda]
        return [CPU]

    def _fetch(self, variant: str) -> list[WheelProvider]:
        if variant not in self._needed:
            needs, into = self.request.needs, Fetched(self.scratch / f"needs-{variant}")
            self._needed[variant] = needs.wheelhouse.fetch(
                needs.of(variant), platforms.native(), into, self.progress
            )
        return self._needed[variant]

    def _configure(self, variant: str) -> Configured | SplitwheelError | None:
        """Return None if there is no CMake project, or no CUDA for this machine."""
        if cuda_major(variant) and platforms.native().system == "darwin":
            return None
        needed = self._fetch(variant)
        if self.configurer and variant not in self._configured:
            try:
                with self.progress.step(f"Configuring {self.request.name} for {variant}"):
                    self._configured[variant] = options.find(self.configurer, variant, needed)
            except SplitwheelError as error:
                self._configured[variant] = error
        return self._configured.get(variant)

    def _plan(self, name: str, chosen: list[str]) -> Plan:
        request = self.request

        def inputs(variant: str) -> object:
            return variant == CPU, request.defines_for(variant), request.needs.of(variant)

        # CUDA variants with the same options share a configure, so that one toolkit is enough.
        # A project that sets its own architectures may choose them by toolkit, though.
        peer = max(other for other in chosen if inputs(other) == inputs(name))
        found = self._configure(peer)
        if isinstance(found, Configured) and self._forced(peer, found.model):
            found = self._configure(name)
        where = self.targets.cuda_platforms if cuda_major(name) else self._cpu_platforms
        needed = self._needed.get(name) or self._needed.get(peer, [])
        plan = Plan(name, where, request.defines_for(name), request.needs.only_for(name), needed)
        if isinstance(found, Configured):
            plan.model, plan.defines = found.model, found.added | plan.defines
            plan.libraries = sorted(str(each.nameOnDisk) for each in found.model.libraries)
            plan.warnings += _warnings(found.model)
        elif not (name == CPU and platforms.native().name not in where):
            plan.error = found
        if cuda_major(name):
            self._add_cuda(plan, found.nvidia if isinstance(found, Configured) else set())
        plan.defines.pop(cuda.ARCHITECTURES, None)
        return plan

    def _asked_gpus(self, variant: str) -> list[str]:
        given = self.request.defines_for(variant).get(cuda.ARCHITECTURES, "")
        return re.findall(r"[^;,\s]+", str(given))

    def _forced(self, variant: str, model: Codemodel) -> list[str]:
        """List the architectures that the project compiles for, if it ignores those asked for."""
        if not (cuda_major(variant) and (compiled := cuda.compiled_for(model.compile_flags))):
            return []
        asked = gpus.split_architectures(self._asked_gpus(variant) or cuda.architectures(variant))
        is_same = [*map(set, asked)] == [*map(set, gpus.split_architectures(compiled))]
        return [] if is_same else compiled

    def _add_cuda(self, plan: Plan, looked_for: set[str]) -> None:
        name, model, given = plan.name, plan.model, self._asked_gpus(plan.name)
        forced = self._forced(name, model) if model else []
        plan.architectures = forced or given or cuda.architectures(name)
        try:
            variants.parse(name, None, plan.architectures)
        except ValueError as error:
            raise InputError(
                f"{cuda.ARCHITECTURES} cannot be used: {error}.",
                "Correct it, or the project's own option for GPUs.",
            ) from error
        plan.extra_architectures = {} if forced or given else cuda.EXTRA_ARCHITECTURES
        if model is None:  # the build requires the NVIDIA wheels that its binaries link
            return
        linked = {cuda.component_of(item) or "" for item in model.linked if "_static" not in item}
        plan.dependencies = cuda.requirements(name, linked, cuda.names_in(model.source_files))
        plan.cuda_libraries = looked_for - linked
        if forced and given:
            plan.warnings.append(
                f"The project ignores {cuda.ARCHITECTURES}, and compiles for {' '.join(forced)}. "
                "For other GPUs, set its own option and list them in `architectures`."
            )
        if model.separable and not options.is_on(plan.defines.get("SPLITWHEEL_WHOLE_PROGRAM")):
            machine_code = [each for each in plan.architectures if "-virtual" not in each]
            plan.architectures = machine_code or plan.architectures
            plan.warnings.append(
                f"Separable compilation ({', '.join(model.separable)}) stores the GPU code twice, "
                "and leaves no PTX for later GPUs. Try SPLITWHEEL_WHOLE_PROGRAM = true in "
                "cmake-defines, which compiles a target's CUDA files as one, and add 90-virtual to "
                "`architectures`."
            )
        stands_on_cuda = any(cuda_major(split_name(each.distribution)[1]) for each in plan.needed)
        if not (cuda.is_used(model) or stands_on_cuda or model.is_headers_only):
            plan.warnings.append(
                f"CMake shows no use of CUDA in {name}, which is right if the library opens CUDA "
                "with dlopen. If not, put the option that turns it on into that variant's "
                "cmake-defines."
            )


def _warnings(model: Codemodel) -> Iterator[str]:
    for path in model.missing:
        yield (
            f"An install rule names {path}, which is missing, empty or ignored by git. Unless the "
            "build makes it, the build will fail at its end."
        )
    for flag in sorted(model.compile_flags):
        if re.search(r"-m(arch|cpu)=native|^-arch=native", flag):
            yield f"{flag} makes a wheel for this machine only. Turn it off in cmake-defines."
    linked, static = model.with_needed(model.modules), ("STATIC_LIBRARY", "OBJECT_LIBRARY")
    if not model.libraries and (names := [t.name for t in model.of_type(*static) if t in linked]):
        yield (
            f"The extension modules link {', '.join(names)} statically, so each Python's wheel "
            f"holds that code again. To share it, write add_library({names[0]} ...) without STATIC "
            "or OBJECT, so that it follows BUILD_SHARED_LIBS, and export its symbols."
        )
