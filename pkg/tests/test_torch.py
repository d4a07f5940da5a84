"""What only PyTorch has: autograd, lazy views, tracing and compiling."""

import io
import subprocess
import sys
import warnings

import pytest

import pkg

from . import programs
from .reference import assert_same, normal, round_trip

W, X, BIAS = normal((24, 96), seed=1), normal((2, 3, 96)), normal(24, seed=2)


@pytest.fixture
def torch(on_torch):
    import torch

    return torch


@pytest.fixture
def q(on_torch):
    return pkg.quantize(on_torch.put(W))


@pytest.fixture
def x(on_torch):
    return on_torch.put(X)


@pytest.mark.parametrize("wanted", ["x", "bias", "x and bias"])
@pytest.mark.parametrize("index", [(), (0, 0)])
def test_gradients_are_those_of_the_dense_layer(torch, on_torch, q, wanted, index):
    def gradients(layer):
        x = on_torch.put(X[index]).requires_grad_("x" in wanted)
        bias = on_torch.put(BIAS).requires_grad_("bias" in wanted)
        inputs = [tensor for tensor in (x, bias) if tensor.requires_grad]
        first = torch.autograd.grad(layer(x, bias).square().mean(), inputs, create_graph=True)
        return first, torch.autograd.grad(sum(g.square().sum() for g in first), inputs)

    dense = pkg.dequantize(q)
    torch.testing.assert_close(
        gradients(lambda x, bias: pkg.linear(x, q, bias)),
        gradients(lambda x, bias: x @ dense.T + bias),
        rtol=1e-3,
        atol=1e-3,
    )


def test_no_graph_is_built_when_none_is_wanted(torch, q, x):
    assert not pkg.linear(x, q).requires_grad
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert not pkg.linear(torch.nn.Parameter(x), q).requires_grad
            assert pkg.dequantize(q, out=x.new_empty(q.shape)).any()


def test_a_parameter_quantises_to_a_constant(torch, on_torch):
    decoded = pkg.dequantize(pkg.quantize(torch.nn.Parameter(on_torch.put(W))))
    assert not decoded.requires_grad
    assert_same(on_torch.get(decoded), round_trip(W))


def test_gradients_that_cannot_be_given_are_refused(torch, q, x):
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(x, x.clone())
        with pytest.raises(NotImplementedError, match="forward-mode"):
            pkg.linear(dual, q)
    with pytest.raises(NotImplementedError, match=r"torch\.func"):
        torch.func.grad(lambda x: pkg.linear(x, q).sum())(x)
    with pytest.raises(ValueError, match=r"torch\.no_grad"):
        pkg.dequantize(q, out=x.new_empty(q.shape).requires_grad_())
    with pytest.raises(TypeError, match=r"q\.to\(x\.device\)"):
        pkg.linear(x.clone().requires_grad_(), pkg.quantize(W))
    q.scales.requires_grad_()
    for use in (pkg.dequantize, lambda q: pkg.linear(x, q), lambda q: q.to("cpu")):
        with pytest.raises(ValueError, match="no gradient for scales"):
            use(q)


def test_autograd_notices_changes_before_the_backward_pass(torch, q, x):
    x.requires_grad_()
    w = pkg.dequantize(q)
    losses = (x @ w.T).sum(), pkg.linear(x, q).sum()
    pkg.dequantize(q, out=w)
    q.scales.mul_(2)
    for loss in losses:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_a_lazily_negated_view(torch, on_torch, q):
    negated = torch._neg_view(on_torch.put(W))
    conjugated = torch.complex(on_torch.put(W), on_torch.put(W)).conj().imag
    for view in (negated, conjugated):
        assert view.is_neg()
        assert_same(on_torch.get(pkg.dequantize(pkg.quantize(view))), round_trip(-W))
    with pytest.raises(ValueError, match="out must be contiguous"):
        pkg.dequantize(q, out=negated)


def test_an_unaligned_tensor(torch):
    tensor = torch.frombuffer(bytearray(b"\0" + W.tobytes()), dtype=torch.float32, offset=1)
    assert tensor.data_ptr() % 4
    assert_same(pkg.dequantize(pkg.quantize(tensor)).numpy(), round_trip(W.reshape(-1)))


def test_tensors_with_no_plain_memory(torch, q, x):
    with pytest.raises(ValueError, match="on meta"):
        pkg.quantize(x.to("meta"))
    with pytest.raises(ValueError, match="bias is on meta"):
        pkg.linear(x, q, torch.nn.Parameter(torch.empty(24, device="meta")))
    with warnings.catch_warnings(action="ignore"):
        odd = [x.to_sparse(), torch.nested.nested_tensor([x[0], x[1, :1]], layout=torch.jagged)]
    odd.append(torch._subclasses.FakeTensorMode().from_tensor(x[1]))
    for tensor in odd:
        with pytest.raises(ValueError, match="no plain memory"):
            pkg.quantize(tensor)
    with pytest.raises(ValueError, match="no plain memory"):
        torch.vmap(lambda row: pkg.linear(row, q))(x)


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.resize_(3),
        lambda t: t.set_(t[:3].clone()),
        lambda t: t.untyped_storage().resize_(0),
        lambda t: t.untyped_storage().resize_(4),
        lambda t: setattr(t, "data", t.double()),
    ],
)
@pytest.mark.parametrize("part", ["codes", "scales"])
def test_tensors_changed_in_place_are_caught(q, x, part, change):
    change(getattr(q, part))
    for use in (pkg.dequantize, lambda q: pkg.linear(x, q)):
        with pytest.raises(ValueError, match=r"changed in place|freed or shrunk"):
            use(q)


def test_a_strided_tensor_over_shrunk_storage_is_caught(x):
    transposed = x[0].T
    x.untyped_storage().resize_(16)
    with pytest.raises(RuntimeError, match="out of bounds"):
        pkg.quantize(transposed)


def test_the_capsule_route_of_older_releases(on_torch, q, x, monkeypatch):
    from pkg._frameworks import _torch

    want = on_torch.get(pkg.linear(x, q))
    monkeypatch.setattr(_torch, "_export", _torch._through_capsule)
    assert_same(on_torch.get(pkg.linear(x, q)), want)


def test_torch_load_with_weights_only(torch, on_torch, q):
    file = io.BytesIO()
    torch.save(q, file)
    file.seek(0)
    with torch.serialization.safe_globals([pkg.Quantized]):
        loaded = torch.load(file, map_location="cpu", weights_only=True)
    assert_same(pkg.dequantize(loaded).numpy(), round_trip(W))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tracer", ["jit", "make_fx", "compile", "export"])
def test_traced_code_computes_afresh(torch, q, x, tracer):
    from torch.fx.experimental.proxy_tensor import make_fx

    class Model(torch.nn.Module):
        def forward(self, x):
            return pkg.linear(x, q), pkg.dequantize(pkg.quantize(x, "fp4"), "float16")

    traced = {
        "jit": lambda: torch.jit.trace(Model(), x),
        "make_fx": lambda: make_fx(Model())(x),
        "compile": lambda: torch.compile(Model(), backend="aot_eager", fullgraph=True),
        "export": lambda: torch.export.export(Model(), (x,)).module(),
    }[tracer]()
    for fresh in (x + 1, x * 3):
        torch.testing.assert_close(traced(fresh), Model()(fresh), rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore")
def test_a_saved_trace_loads_in_a_new_process(torch, q, x, tmp_path):
    torch.jit.trace(lambda x: pkg.linear(x, q), x).save(str(tmp_path / "trace.pt"))
    script = "import sys, torch, pkg; print(torch.jit.load(sys.argv[1]).graph)"
    assert b"pkg::linear" in subprocess.check_output(
        [sys.executable, "-c", script, "trace.pt"], cwd=tmp_path
    )


def test_compiled_training_step(torch, q, x):
    def loss(x, bias):
        return pkg.linear(x, q, bias).square().sum()

    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True, dynamic=True)
    inputs = (torch.nn.Parameter(x), torch.nn.Parameter(x.new_ones(24)))
    torch.testing.assert_close(*(torch.autograd.grad(f(*inputs), inputs) for f in (compiled, loss)))


@pytest.mark.slow
def test_numpy_is_not_needed():
    assert programs.run(programs.torch_without_numpy) == "[64.0, 64.0]"
