"""Quantized: built from parts, changed behind its back, moved and pickled."""

import copy
import pickle
import sys
import warnings

import numpy as np
import pytest

import pkg

from .reference import assert_same, normal, round_trip

W = normal((5, 33), "float16")
CODES, SCALES = np.zeros(83, np.uint8), np.ones(3, np.float32)


def assert_holds_w(q, backend):
    assert (q.shape, q.format, q.block_size, q.dtype) == (W.shape, "fp4", 32, "float16")
    assert isinstance(q.codes, backend.kind)
    assert q.device == backend.device
    assert_same(backend.get(pkg.dequantize(q)), round_trip(W, "fp4", 32, "float16"))


def test_parts_are_shared_not_copied(backend):
    first = pkg.quantize(backend.put(W), "fp4", 32)
    q = pkg.Quantized(first.codes, first.scales, [5, np.int64(33)], "fp4", 32, np.float16)
    assert q.codes is first.codes
    assert q.scales is first.scales
    assert_holds_w(q, backend)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"codes": CODES[1:]}, ValueError, "needs 83 codes, not 82"),
        ({"scales": SCALES[1:]}, ValueError, "needs 3 scales, not 2"),
        ({"shape": (5, 34)}, ValueError, "needs 85 codes"),
        ({"block_size": 32}, ValueError, "needs 6 scales"),
        ({"codes": CODES.view(np.int8)}, TypeError, "codes must be uint8"),
        ({"scales": SCALES.astype("f2")}, TypeError, "scales must be float32"),
        ({"codes": bytes(83)}, TypeError, "codes must be a NumPy"),
        ({"scales": None}, TypeError, "scales must be a NumPy"),
        ({"shape": (-5, -33)}, ValueError, "negative"),
        ({"shape": (2**32, 2**32, 165)}, ValueError, "too large"),
        ({"shape": (0, 2**64)}, ValueError, "too large"),
        ({"shape": (5.0, 33)}, TypeError, "sequence of integers"),
        ({"shape": 165}, TypeError, "sequence of integers"),
        ({"format": "nf8"}, ValueError, "format"),
        ({"block_size": 65}, ValueError, "block_size"),
        ({"dtype": "uint8"}, TypeError, "dtype"),
    ],
)
def test_parts_that_do_not_fit(change, error, message):
    with pytest.raises(error, match=message):
        pkg.Quantized(**{"codes": CODES, "scales": SCALES, "shape": (5, 33)} | change)


@pytest.mark.parametrize("name", ["codes", "scales", "shape", "format", "block_size", "dtype"])
def test_attributes_are_read_only(name):
    q = pkg.quantize(W)
    with pytest.raises(AttributeError):
        setattr(q, name, getattr(q, name))


CHANGES = {
    "codes shrunk": lambda q: q.codes.resize(8, refcheck=False),
    "scales shrunk": lambda q: q.scales.resize(1, refcheck=False),
    "codes retyped": lambda q: setattr(q.codes, "dtype", np.int8),
    "scales retyped": lambda q: setattr(q.scales, "dtype", np.float16),
}


@pytest.mark.parametrize("change", CHANGES)
def test_arrays_changed_in_place_are_caught_at_every_use(change):
    q = pkg.quantize(W)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        CHANGES[change](q)
    for use in (pkg.dequantize, lambda q: pkg.linear(W, q)):
        with pytest.raises(ValueError, match="changed in place"):
            use(q)
    for use in (lambda q: q.to("cpu"), lambda q: q.to_bitsandbytes("w"), copy.deepcopy):
        with pytest.raises((TypeError, ValueError), match=r"needs|must be"):
            use(q)


def test_new_values_in_the_arrays_are_seen():
    q = pkg.quantize(W)
    q.scales[:] *= 2
    assert_same(pkg.dequantize(q, "float32"), round_trip(W) * 2)


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_pickle(backend, protocol):
    data = pickle.dumps(pkg.quantize(backend.put(W), "fp4", 32), protocol)
    assert b"_quantized" not in data  # a private module may be renamed
    q = pickle.loads(data)
    if backend.name == "jax-cpu":  # JAX unpickles onto its default device
        q = q.to("cpu")
    assert_holds_w(q, backend)


def test_the_first_pickle_format_stays_readable():
    state = {"version": 1, "codes": CODES, "scales": SCALES, "shape": (5, 33)}
    state |= {"format": "nf4", "block_size": 64, "dtype": "float16"}
    q = pkg.Quantized.__new__(pkg.Quantized)
    q.__setstate__(state)
    assert_same(pkg.dequantize(q), np.full((5, 33), -1, np.float16))
    with pytest.raises(ValueError, match=r"format 2.*upgrade pkg"):
        q.__setstate__(state | {"version": 2})
    with pytest.raises(ValueError, match="needs"):
        q.__setstate__(state | {"shape": (500, 33)})


def test_to_a_frameworks_device_and_back(backend):
    q = pkg.quantize(W, "fp4", 32).to(backend.handle)
    assert_holds_w(q, backend)
    for same in (backend.handle, backend.device):
        assert backend.address(q.to(same).codes) == backend.address(q.codes)
    home = q.to("cpu")
    assert home.device == "cpu"
    assert isinstance(home.codes, np.ndarray if backend.name == "cupy" else backend.kind)
    assert_same(np.asarray(pkg.dequantize(home)), round_trip(W, "fp4", 32, "float16"))
    if backend.gpu and backend.name != "cupy":
        assert_holds_w(home.to("cuda"), backend)


def test_empty_weights_move(backend):
    assert pkg.quantize(W[:0]).to(backend.handle).to("cpu").codes.shape == (0,)


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "cpu:0", "cuda:0\n", 0, None])
def test_bad_device(device):
    with pytest.raises((TypeError, ValueError), match="device must be 'cpu', 'cuda'"):
        pkg.quantize(W).to(device)


def test_numpy_needs_another_framework_to_reach_a_gpu(monkeypatch):
    for name in ("cupy", "torch", "jax"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(RuntimeError, match="install CuPy, PyTorch or JAX"):
        pkg.quantize(W).to("cuda")


def test_repr():
    assert repr(pkg.quantize(W)) == (
        "Quantized(shape=(5, 33), format='nf4', block_size=64, dtype='float16', device='cpu')"
    )
