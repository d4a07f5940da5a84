"""Checkpoints: made by hand, damaged, and exchanged with bitsandbytes itself."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pkg

from . import backends, reference
from .reference import DTYPES, FORMATS, assert_same, normal

STATE = "w.quant_state.bitsandbytes__nf4"
W = normal((21, 96))


def encoded(state):
    return np.frombuffer(json.dumps(state).encode(), np.uint8)


def checkpoint(nested=False, format="nf4", **changes):
    """The tensors, and the scales that they stand for."""
    codes, scales = reference.quantize(W, format)
    state = {"quant_type": format, "blocksize": 64, "dtype": "bfloat16", "shape": W.shape}
    tensors = {"w": codes[:, None], "w.absmax": scales, "w.quant_map": reference.TABLES[format]}
    if nested:
        indices = np.random.default_rng(0).integers(256, size=len(scales), dtype=np.uint8)
        table, outer = normal(256, seed=1), normal(4, seed=2)
        scales = table[indices] * np.repeat(outer, 10)[: len(scales)] + np.float32(2.7)
        tensors |= {"w.absmax": indices, "w.nested_quant_map": table, "w.nested_absmax": outer}
        state |= {"nested_blocksize": 10, "nested_offset": 2.7, "nested_dtype": "float32"}
    state = {key: value for key, value in (state | changes).items() if value is not ...}
    return tensors | {f"w.quant_state.bitsandbytes__{format}": encoded(state)}, scales


@pytest.mark.parametrize("storage", [np.uint8, np.int8, *DTYPES.values()])
@pytest.mark.parametrize("nested", [False, True])
def test_reading(backend, nested, storage):
    tensors, scales = checkpoint(nested)
    codes = tensors["w"].reshape(-1).copy()
    codes[:4] = [0x81, 0x7F, 0x81, 0x7F]  # as floats, signalling NaNs
    tensors["w"] = codes.view(storage)[:, None]
    tensors = {key: backend.put(value) for key, value in tensors.items()}
    q = pkg.Quantized.from_bitsandbytes(tensors, "w")
    assert (q.shape, q.format, q.block_size, q.dtype) == (W.shape, "nf4", 64, "bfloat16")
    assert q.device == backend.device
    assert_same(backend.get(q.codes), codes)
    assert_same(backend.get(q.scales), scales)
    if backend.mutable:
        assert backend.address(q.codes) == backend.address(tensors["w"])


@pytest.mark.parametrize("format", FORMATS)
def test_writing(backend, format):
    q = pkg.quantize(backend.put(W), format)
    want = checkpoint(format=format, dtype="float32")[0]
    written = q.to_bitsandbytes("w")
    assert written.keys() == want.keys()
    for key, value in written.items():
        assert_same(backend.get(value), want[key])


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 11)])
def test_odd_shapes_come_back(backend, shape):
    w = normal(shape, "float16")
    written = pkg.quantize(backend.put(w), "fp4", 32).to_bitsandbytes("a.b")
    decoded = pkg.dequantize(pkg.Quantized.from_bitsandbytes(written, "a.b"))
    assert_same(backend.get(decoded), reference.round_trip(w, "fp4", 32, "float16"))


def test_the_codes_decide_where_the_weights_live(backend):
    tensors, scales = checkpoint()
    q = pkg.Quantized.from_bitsandbytes(tensors | {"w": backend.put(tensors["w"])}, "w")
    assert_same(backend.get(q.scales), scales)


@pytest.mark.parametrize("key", checkpoint(nested=True)[0])
def test_each_tensor_missing_or_cut_short(key):
    tensors = checkpoint(nested=True)[0]
    with pytest.raises(ValueError, match=f"'{key}'"):
        pkg.Quantized.from_bitsandbytes(tensors | {key: tensors[key][:-1]}, "w")
    del tensors[key]
    with pytest.raises(KeyError, match=f"has no '{key}'"):
        pkg.Quantized.from_bitsandbytes(tensors, "w")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": [22, 96]}, "holds 1008 bytes, but shape"),
        ({"shape": [-21, -96]}, "negative"),
        ({"shape": [2**40, 2**40]}, "too large"),
        ({"shape": None}, "sequence of integers"),
        ({"shape": ...}, "lacks 'shape'"),
        ({"blocksize": 32}, "must hold 63 values"),
        ({"blocksize": 0}, "power of two"),
        ({"dtype": "float64"}, "dtype must be"),
        ({"quant_type": "fp4"}, "quant_type"),
        ({"nested_blocksize": 0}, "nested_blocksize"),
        ({"nested_blocksize": 1}, "must hold 32 values"),
        ({"nested_blocksize": ...}, "nested_blocksize"),
        ({"nested_offset": "0"}, "nested_offset"),
        ({"nested_offset": float("nan")}, "nested_offset"),
        ({"nested_offset": 10**400}, "nested_offset"),
    ],
)
def test_a_state_that_does_not_fit(change, message):
    with pytest.raises(ValueError, match=message):
        pkg.Quantized.from_bitsandbytes(checkpoint(nested=True, **change)[0], "w")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"w.quant_map": reference.TABLES["fp4"]}, "not the NF4 table"),
        ({"w.quant_map": np.full(16, np.nan, "f4")}, "not the NF4 table"),
        ({"w.absmax": np.ones(32, "u1")}, "must be float32"),
        ({"w": np.zeros(126, object)}, "plain numbers"),
        ({STATE: np.full(9, 255, "u1")}, "not UTF-8 JSON"),
        ({STATE: np.full(10**5, ord("["), "u1")}, "not UTF-8 JSON"),
        ({STATE: encoded([])}, "quant_type"),
        ({STATE.replace("nf4", "fp4"): encoded({})}, "both"),
    ],
)
def test_tensors_that_do_not_fit(change, message):
    with pytest.raises(ValueError, match=message):
        pkg.Quantized.from_bitsandbytes(checkpoint()[0] | change, "w")


def test_a_wrong_name_lists_the_right_ones():
    with pytest.raises(KeyError, match=r"include \['w'\]"):
        pkg.Quantized.from_bitsandbytes(checkpoint()[0], "layer")
    with pytest.raises(KeyError, match="no 4-bit weights"):
        pkg.Quantized.from_bitsandbytes({"w": W}, "w")
    with pytest.raises(TypeError, match="load_file"):
        pkg.Quantized.from_bitsandbytes("model.safetensors", "w")


scalars = st.sampled_from([None, True, "", "float16", 0.5, float("inf"), 2**64, -1, 0, 21, 64, 96])
anything = scalars | st.integers() | st.lists(scalars | st.integers(), max_size=3)
fields = st.sampled_from(["blocksize", "dtype", "shape", "nested_blocksize", "nested_offset"])


@settings(max_examples=200)
@given(st.dictionaries(fields, anything, max_size=2))
def test_any_state_is_refused_or_decodes_whole(changes):
    try:
        q = pkg.Quantized.from_bitsandbytes(checkpoint(nested=True, **changes)[0], "w")
    except ValueError:
        return
    assert (pkg.dequantize(q).size + 1) // 2 == q.codes.size == W.size // 2


@pytest.mark.slow
@pytest.mark.parametrize("storage", ["uint8", "bfloat16", "float32"])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_reading_what_bitsandbytes_saved(tmp_path, format, nested, storage):
    import bitsandbytes as bnb
    import safetensors.numpy
    import safetensors.torch
    import torch

    layer = bnb.nn.Linear4bit(
        256,
        130,
        quant_type=format,
        compress_statistics=nested,
        quant_storage=getattr(torch, storage),
    )
    layer.load_state_dict({"weight": torch.tensor(normal((130, 256))), "bias": torch.zeros(130)})
    layer.to("cpu")
    want = bnb.functional.dequantize_4bit(layer.weight.data, layer.weight.quant_state).numpy()
    path = tmp_path / "model.safetensors"
    safetensors.torch.save_file(layer.state_dict(), path)
    for tensors in (safetensors.numpy.load_file(path), layer.state_dict()):
        assert ("weight.nested_absmax" in tensors) == nested
        assert str(tensors["weight"].dtype).endswith(storage)
        q = pkg.Quantized.from_bitsandbytes(tensors, "weight")
        np.testing.assert_array_equal(np.asarray(pkg.dequantize(q)), want)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("format", FORMATS)
def test_bitsandbytes_opens_what_we_saved(tmp_path, format, dtype):
    import bitsandbytes as bnb
    import safetensors.numpy
    import safetensors.torch

    q = pkg.quantize(normal((130, 256), dtype), format, 128)
    safetensors.numpy.save_file(q.to_bitsandbytes("weight"), tmp_path / "model.safetensors")
    tensors = safetensors.torch.load_file(tmp_path / "model.safetensors")
    weight = bnb.nn.Params4bit.from_prequantized(tensors.pop("weight"), tensors, device="cpu")
    theirs = bnb.functional.dequantize_4bit(weight.data, weight.quant_state)
    np.testing.assert_array_equal(backends.get("torch-cpu").get(theirs), pkg.dequantize(q))
