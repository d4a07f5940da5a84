"""How a variant shows in a distribution's name. Wheel variants (PEP 817) would change only this."""

import re

_VARIANT = r"cpu|cu\d{2}"


def distribution_name(name: str, variant: str) -> str:
    return f"{name}-{variant}"


def split_name(distribution: str) -> tuple[str, str | None]:
    """The reverse of `distribution_name`. The variant is None if the name carries none."""
    match = re.fullmatch(rf"(.+)[-_]({_VARIANT})", distribution)
    return (match[1], match[2]) if match else (distribution, None)


def cuda_major(variant: str) -> int | None:
    return None if variant == "cpu" else int(variant.removeprefix("cu"))


def matrix_entry(toolkit: str | None, platform: str) -> dict[str, str]:
    """The keys by which dependencies.yaml tells variants and platforms apart."""
    arch = "aarch64" if platform.endswith(("aarch64", "arm64")) else "x86_64"
    return {"cuda": toolkit or "none", "arch": arch}
