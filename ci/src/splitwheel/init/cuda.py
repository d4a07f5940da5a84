"""What a new project gets for each CUDA major: GPU architectures, and NVIDIA's wheels."""

import re
from collections.abc import Iterable
from pathlib import PurePath

from splitwheel.toolkit import pins
from splitwheel_backend.model import gpus, nvidia, providers, variants
from splitwheel_backend.model.names import cuda_major

DEFAULT_VARIANTS = ("cu12", "cu13")

_OLDEST_GPU = 70
# The newest PTX that every major makes. Later GPUs compile it, and an H100 can test it.
_PTX = 90


def architectures(variant: str) -> list[str]:
    """Machine code for the first GPU of each major, which runs on the rest, and for Turing."""
    buildable = nvidia.toolkit_targets(variants.named(variant).toolkit or "")
    chosen: list[str] = []
    for gpu in gpus.GENERATIONS:
        wanted = (
            gpu.name == "Turing"
            or gpus.coverage(*gpus.split_architectures(chosen), gpu.sm) != "native"
        )
        if wanted and gpu.sm >= _OLDEST_GPU and str(gpu.sm) in buildable:
            chosen.append(f"{gpu.sm}-real")
    return [*chosen, f"{_PTX}-virtual"]


def component_of(library: str) -> str | None:
    """For "-lcublas", "CUDA::cublasLt" or a path to libcublas.so.12, "cublas"."""
    name = re.sub(r"^(-l|lib|CUDA::)", "", PurePath(library).name).lower()
    matches = [each for each in providers.COMPONENTS if name.startswith(each)]
    return max(matches, key=len, default=None)


def is_cuda_library(library: str) -> bool:
    """One of the toolkit's, shared or static, or the driver's."""
    is_driver = re.fullmatch(r"(-l|lib)?(cuda|nvidia-ml)(\.so.*|\.lib)?", PurePath(library).name)
    return bool(is_driver or component_of(library))


def requirements(variant: str, components: Iterable[str]) -> list[str]:
    """The run-time wheels, within their majors.

    A math library must be no older than at build time. The runtime may be, and its floor is low
    because PyTorch pins it exactly; `verify` runs the wheels at that floor.
    """
    major = cuda_major(variant)
    assert major
    built_with = pins.WHEELS[nvidia.MAJORS[major].toolkit] | pins.SEPARATE_WHEELS[str(major)]
    found = []
    for component in sorted(built_with.keys() & set(components)):
        distribution, version = built_with[component][0].split("==")
        floor = version.split(".")[:3]
        if component == providers.RUNTIME:
            floor = floor[:2] if major == 11 else [str(major), "0"]
        found.append(f"{distribution}>={'.'.join(floor)},<{int(floor[0]) + 1}")
    return sorted(found)
