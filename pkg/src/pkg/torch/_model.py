"""Converts every linear layer of a model."""

from collections.abc import Iterable
from typing import Any, TypeVar

import torch

from .. import _arguments
from ._linear import Linear, dense_types

ModelT = TypeVar("ModelT")

_DEFAULT_SKIP = ("lm_head",)
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def quantize_model(
    model: ModelT,
    skip: Iterable[str] = _DEFAULT_SKIP,
    *,
    format: str = "nf4",
    block_size: int = 64,
) -> ModelT:
    """Replace the model's torch.nn.Linear and Conv1D layers with 4-bit ones, and return it.

    Args:
        model: it is changed in place. After an error it is as it was.
        skip: modules to leave dense, with all that they contain. A name is one or more whole parts
            of a module's dotted path, such as "lm_head", "layers.0" or "mlp.down_proj".
        format: "nf4" or "fp4".
        block_size: how many consecutive weights share a scale.

    Subclasses of those layers may compute something else, so they stay as they are.
    """
    root: Any = model
    if not isinstance(root, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(root).__name__}")
    if type(root) in dense_types():
        raise TypeError("a single layer cannot be replaced in place; use Linear.from_linear")
    format, block_size = _arguments.format_name(format), _arguments.block_size(block_size)
    modules = dict(root.named_modules(remove_duplicate=False))
    skipped = _skipped(modules, (skip,) if isinstance(skip, str) else tuple(skip))
    chosen = {
        path: layer
        for path, layer in modules.items()
        if type(layer) in dense_types() and id(layer) not in skipped
    }
    if not chosen and not any(isinstance(module, Linear) for module in modules.values()):
        raise ValueError(
            "the model has no torch.nn.Linear or Conv1D to quantise outside `skip`. If its layers "
            "are bitsandbytes', call pkg.torch.accelerate_bitsandbytes() instead"
        )

    converted: dict[int, Linear] = {}  # a layer that stands in two places stays one layer
    for path, layer in chosen.items():
        if id(layer) not in converted:
            converted[id(layer)] = _convert(path, layer, format, block_size)
    for path, layer in chosen.items():
        parent, _, name = path.rpartition(".")
        setattr(modules[parent], name, converted[id(layer)])
    _describe_to_transformers(root)
    return model


def _skipped(modules: dict[str, Any], names: tuple[str, ...]) -> set[int]:
    skipped = set()
    for name in names:
        matches = {id(module) for path, module in modules.items() if f".{name}." in f".{path}."}
        if not matches and name not in _DEFAULT_SKIP:
            raise ValueError(f"skip names {name!r}, which is not in model.named_modules()")
        skipped |= matches
    return skipped


def _convert(path: str, layer: Any, format: str, block_size: int) -> Linear:
    if "forward" in vars(layer) or any(getattr(layer, hooks, None) for hooks in _HOOKS):
        raise ValueError(
            f"{path!r} has hooks, which a new layer would lose. Quantise the model before you add "
            "hooks or spread it over devices, or name the layer in `skip`"
        )
    try:
        converted = Linear.from_linear(layer, format, block_size)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{path!r} cannot be quantised: {error}") from None
    converted.bias = layer.bias  # an optimiser or another module may hold it too
    return converted


def _describe_to_transformers(model: Any) -> None:
    """Lets from_pretrained open what save_pretrained writes, as a bitsandbytes model."""
    if not (hasattr(model, "save_pretrained") and hasattr(model, "config")):
        return
    modules = dict(model.named_modules(remove_duplicate=False))
    first = next(module for module in modules.values() if isinstance(module, Linear)).quantized
    model.config.quantization_config = {
        "quant_method": "bitsandbytes",
        "load_in_4bit": True,
        "bnb_4bit_quant_type": first.format,
        "bnb_4bit_compute_dtype": first.dtype,
        # Despite its name, this also serves 4-bit models.
        "llm_int8_skip_modules": [
            path for path, module in modules.items() if isinstance(module, dense_types())
        ],
    }
