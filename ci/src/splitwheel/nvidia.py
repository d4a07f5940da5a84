"""What NVIDIA's toolkits can build. Facts that the build backend shares are in its nvidia.toml."""

import re
from collections.abc import Sequence

from splitwheel.templates.backend import facts
from splitwheel.templates.backend.naming import cuda_major


def variant_names() -> list[str]:
    return ["cpu", *(f"cu{major}" for major in facts.majors())]


def default_toolkit(variant: str) -> str:
    return facts.majors()[cuda_major(variant) or 0].toolkit


def check_variant(name: str, toolkit: str | None, architectures: Sequence[str]) -> None:
    """Raise ValueError unless a variant's name, toolkit and architectures go together."""
    if name not in variant_names():
        raise ValueError(f"unknown variant {name!r}; valid ones: {', '.join(variant_names())}")
    major = cuda_major(name)
    if major is None:
        if toolkit or architectures:
            raise ValueError("the cpu variant takes no toolkit and no architectures")
    elif toolkit and not re.fullmatch(rf"{major}\.\d+", toolkit):
        raise ValueError(
            f"{name} cannot be built with toolkit {toolkit!r}; "
            f"write a CUDA {major} release such as {default_toolkit(name)!r}"
        )
    elif not architectures:
        raise ValueError(f'{name} needs architectures, such as ["75-real", "80-real", "90"]')


def check_component(name: str) -> None:
    if name not in facts.component_names():
        valid = ", ".join(facts.component_names())
        raise ValueError(f"unknown CUDA library {name!r}; valid ones: {valid}")
