"""bitsandbytes' checkpoint layout. A checkpoint is untrusted: nothing in it is used unchecked."""

import json
import math
from collections.abc import Mapping
from typing import Any

from . import _arguments, _core
from ._frameworks import framework_of
from ._quantized import Quantized

_STATE = "{}.quant_state.bitsandbytes__{}"
# Writers may round the table differently. A foreign table differs by far more.
_TABLE_TOLERANCE = 1e-4
_LARGEST_FLOAT32 = 3.4e38


def keys(name: str) -> set[str]:
    """Every key that may belong to the weight `name`."""
    parts = ("absmax", "quant_map", "nested_absmax", "nested_quant_map")
    states = (_STATE.format(name, format) for format in _arguments.FORMATS)
    return {name, *(f"{name}.{part}" for part in parts), *states}


def read(tensors: Mapping[str, Any], name: str) -> Quantized:
    if not isinstance(tensors, Mapping):
        raise TypeError(
            f"tensors must be a mapping, not {type(tensors).__name__}; "
            "load the file with safetensors' load_file"
        )
    format, state = _state(tensors, name)
    try:
        shape = _arguments.shape(state["shape"])
        block_size = _arguments.block_size(state["blocksize"])
        dtype = _arguments.dtype_name(state["dtype"])
    except KeyError as error:
        raise ValueError(f"the quant_state of {name!r} lacks {error}; it is damaged") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"the quant_state of {name!r} cannot be used: {error}") from None
    _check_table(tensors, name, format)
    code_bytes, scale_count = _core.sizes(math.prod(shape), block_size)

    packed = _tensor(tensors, name)
    framework = framework_of(packed, repr(name))
    view = framework.view(packed)
    if getattr(packed.dtype, "hasobject", False):
        raise ValueError(f"{name!r} must hold plain numbers, not Python objects")
    if view.nbytes != code_bytes:
        raise ValueError(
            f"{name!r} holds {view.nbytes} bytes, but shape {shape} needs {code_bytes}; "
            "is it damaged, or one shard of the weight?"
        )
    codes = framework.as_uint8(packed if view.dense else framework.dense(packed))

    key, place = f"{name}.absmax", framework.place_of(codes)
    if f"{name}.nested_absmax" in tensors or "nested_blocksize" in state:
        scales = framework.from_bytes(_unnest(tensors, name, state, scale_count), "float32", place)
    else:
        scales = _tensor(tensors, key, "float32", scale_count)
        if framework_of(scales, key) is not framework or framework.place_of(scales) != place:
            scales = framework.from_bytes(_host(tensors, key, "float32"), "float32", place)
    return Quantized(codes, framework.flat(scales), shape, format, block_size, dtype)


def write(q: Quantized, name: str) -> dict[str, Any]:
    framework = framework_of(q.codes, "codes")
    place = framework.place_of(q.codes)
    state = {"quant_type": q.format, "blocksize": q.block_size, "dtype": q.dtype, "shape": q.shape}
    return {
        name: q.codes.reshape(q.codes.shape[0], 1),
        f"{name}.absmax": q.scales,
        f"{name}.quant_map": framework.from_bytes(_core.table(q.format), "float32", place),
        _STATE.format(name, q.format): framework.from_bytes(
            json.dumps(state).encode(), "uint8", place
        ),
    }


def _tensor(
    tensors: Mapping[str, Any], key: str, dtype: str | None = None, count: int | None = None
) -> Any:
    if key not in tensors:
        raise KeyError(f"the checkpoint has no {key!r}; is it in another of the model's files?")
    array = tensors[key]
    view = framework_of(array, repr(key)).view(array)
    if dtype is not None and view.dtype != dtype:
        raise ValueError(f"{key!r} must be {dtype}, not {array.dtype}; load it without converting")
    if count is not None and view.count != count:
        raise ValueError(f"{key!r} must hold {count} values, not {view.count}; it is damaged")
    return array


def _host(tensors: Mapping[str, Any], key: str, dtype: str, count: int | None = None) -> bytes:
    array = _tensor(tensors, key, dtype, count)
    framework = framework_of(array, key)
    return framework.to_bytes(array if framework.view(array).dense else framework.dense(array))


def _state(tensors: Mapping[str, Any], name: str) -> tuple[str, dict[str, Any]]:
    formats = [format for format in _arguments.FORMATS if _STATE.format(name, format) in tensors]
    if not formats:
        marker = _STATE.format("", "")
        names = sorted(str(key).partition(marker)[0] for key in tensors if marker in str(key))
        hint = f"its 4-bit weights include {names[:3]}" if names else "it has no 4-bit weights"
        raise KeyError(f"the checkpoint has no {_STATE.format(name, 'nf4')!r} or '__fp4'; {hint}")
    if len(formats) > 1:
        raise ValueError(f"{name!r} has both an NF4 and an FP4 quant_state; remove the stale one")
    key = _STATE.format(name, formats[0])
    text = _host(tensors, key, "uint8")
    try:
        state = json.loads(text.decode())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{key!r} is not UTF-8 JSON ({error}); it is damaged") from None
    if not isinstance(state, dict) or state.get("quant_type") != formats[0]:
        raise ValueError(f"{key!r} does not give quant_type {formats[0]!r}; it is damaged")
    return formats[0], state


def _check_table(tensors: Mapping[str, Any], name: str, format: str) -> None:
    key = f"{name}.quant_map"
    theirs = memoryview(_host(tensors, key, "float32", 16)).cast("f")
    ours = memoryview(_core.table(format)).cast("f")
    if not all(abs(a - b) <= _TABLE_TOLERANCE for a, b in zip(theirs, ours, strict=True)):
        raise ValueError(
            f"{key!r} is not the {format.upper()} table, and pkg decodes no other; "
            "dequantise it with the tool that wrote it, and quantise it again"
        )


def _unnest(tensors: Mapping[str, Any], name: str, state: dict[str, Any], count: int) -> bytes:
    block_size: Any = state.get("nested_blocksize")
    offset: Any = state.get("nested_offset")
    if type(block_size) is not int or not 0 < block_size < 2**31:
        raise ValueError(f"{name!r} needs a positive nested_blocksize, not {block_size!r}")
    if type(offset) not in (int, float) or not abs(offset) <= _LARGEST_FLOAT32:
        raise ValueError(f"{name!r} needs a finite nested_offset, not {offset!r}")

    def load(suffix: str, dtype: str, length: int) -> _core.View:
        data = memoryview(_host(tensors, f"{name}.{suffix}", dtype, length))
        return _core.from_buffer(data.cast("f") if dtype == "float32" else data, dtype)

    return _core.unnest(
        load("absmax", "uint8", count),
        load("nested_quant_map", "float32", 256),
        load("nested_absmax", "float32", -(-count // block_size)),
        block_size,
        offset,
    )
