"""Sends bitsandbytes' 4-bit layers through our kernels.

Python's time decides how fast a model decodes, so Linear4bit gets a short forward for the usual
case. Every other case takes the original, and reaches us through `bitsandbytes.matmul_4bit`; so
does a layer whose forward a hook had already captured. Overriding bitsandbytes' operators instead
would add the dispatcher's time to every call, and would miss its repacked CPU path.
"""

import threading
import weakref
from importlib import import_module
from typing import Any

import torch

from .._frameworks._torch_ops import NAMES
from .._operations import linear
from .._quantized import Quantized

_KNOWN_SERIES = "0.50"
_NVIDIA = not torch.version.hip
_compiling = torch.compiler.is_compiling

_originals: dict[str, Any] = {}
_enabled = False
# By the id of the nested scales' tensor. An entry goes when that does.
_expanded: dict[int, tuple[Any, ...]] = {}
_lock = threading.RLock()  # for changing those three; the usual call only reads them


def accelerate_bitsandbytes(enabled: bool = True) -> None:
    """From now on, run bitsandbytes' Linear4bit layers on pkg's kernels. False undoes it.

    The layers, their weights and their checkpoints stay bitsandbytes' own.
    """
    global _enabled
    if not enabled and not _enabled:
        return
    bitsandbytes = import_module("bitsandbytes")
    if enabled and not bitsandbytes.__version__.startswith(f"{_KNOWN_SERIES}."):
        raise RuntimeError(
            f"pkg knows the insides of bitsandbytes {_KNOWN_SERIES}, not {bitsandbytes.__version__}"
            f"; install 'bitsandbytes=={_KNOWN_SERIES}.*', or use pkg.torch.quantize_model"
        )
    with _lock:
        for module, name, replacement in (
            (bitsandbytes.nn.Linear4bit, "forward", _forward),
            (bitsandbytes, "matmul_4bit", _matmul_4bit),
            (bitsandbytes.nn.modules, "_convert_weight_packed_for_cpu", _keep_layout),
        ):
            _originals.setdefault(name, getattr(module, name))
            setattr(module, name, replacement if enabled else _originals[name])
        _enabled = bool(enabled)
        if not enabled:
            _expanded.clear()


def _keep_layout(codes: Any, state: Any) -> tuple[Any, Any]:
    """On a CPU with AVX512-BF16, a layer would repack its weights for bitsandbytes' own kernel."""
    return codes, state


def _forward(self: Any, x: Any) -> Any:
    parameters = self._parameters  # quicker than the attributes
    # A hook may have captured this function while it was in place.
    if _enabled and x.dtype is self.compute_dtype and "bias" in parameters:
        weight = parameters.get("weight")
        y = _product(x, weight, getattr(weight, "quant_state", None), parameters["bias"])
        if y is not None:
            return y
    return _originals["forward"](self, x)


def _matmul_4bit(A: Any, B: Any, quant_state: Any, out: Any = None, bias: Any = None) -> Any:
    y = _product(A, B, quant_state, bias) if out is None else None
    return _originals["matmul_4bit"](A, B, quant_state, out, bias) if y is None else y


def _product(x: Any, weight: Any, state: Any, bias: Any) -> Any:
    """None for a call that is better left to bitsandbytes."""
    if state is None or not ((x.is_cuda and _NVIDIA) or x.is_cpu):
        return None
    fields, dtype = state.__dict__, x.dtype  # QuantState's __getattr__ slows every attribute
    shape = tuple(fields["shape"])
    if (
        dtype not in NAMES
        or (bias is not None and bias.dtype is not dtype)
        or len(shape) != 2
        or x.shape[-1] != shape[1]
        or fields.get("packing_format_for_cpu")  # repacked before we were called
    ):
        return None
    scales = fields["absmax"]
    if _compiling():
        codes = weight.view(-1)
        scales = _expand(state) if fields["nested"] else scales
    else:
        codes = weight.as_subclass(torch.Tensor)  # every method of a Params4bit runs Python code
        if fields["nested"]:
            scales = _expand_once(state, scales, fields["state2"].absmax, fields["offset"])
    if codes.dtype is not torch.uint8:
        codes = codes.reshape(-1).view(torch.uint8)
    format, block_size = fields["quant_type"], fields["blocksize"]
    return linear(x, Quantized._trusted(codes, scales, shape, format, block_size, "float32"), bias)


def _expand_once(state: Any, indices: Any, factors: Any, offset: Any) -> Any:
    try:
        versions = indices._version, factors._version, offset._version
    except RuntimeError:  # tensors made under inference_mode do not count their changes
        versions = (0, 0, 0)
    key, stamp = id(indices), (id(factors), id(offset), versions)
    known = _expanded.get(key)
    if known is not None and known[0] == stamp:
        return known[1]
    if indices.is_cuda and torch.cuda.is_current_stream_capturing():
        return _expand(state)  # these hold nothing until the graph is replayed
    with _lock:
        # Replacing another thread's entry would free scales that a kernel may still be reading.
        known = _expanded.get(key)
        if known is not None and known[0] == stamp:
            return known[1]
        with torch.inference_mode(False):  # a later call may have to save them for its gradient
            scales = _expand(state)
        if scales.is_cuda:  # a later call may be on another stream
            torch.cuda.current_stream(scales.device).synchronize()
        watcher = weakref.ref(indices, lambda _: _expanded.pop(key, None))
        # Holding the other two keeps their ids from passing to new tensors.
        _expanded[key] = stamp, scales, watcher, factors, offset
    return scales


def _expand(state: Any) -> Any:
    nested = state.state2
    scales = torch.ops.bitsandbytes.dequantize_blockwise(
        state.absmax, nested.absmax, nested.code, nested.blocksize, torch.float32
    )
    return scales + state.offset
