"""pkg.torch.accelerate_bitsandbytes."""

import copy
import gc
import math
import time

import pytest

import pkg

from .prose import TEXT
from .reference import normal
from .test_free_threading import together


@pytest.fixture
def torch():
    import torch

    import pkg.torch

    torch.manual_seed(0)
    yield torch
    pkg.torch.accelerate_bitsandbytes(False)


@pytest.fixture
def calls(torch, monkeypatch):
    """The weights of every product that our kernels make."""
    seen, linear = [], pkg._direct.linear
    spy = lambda home, x, q, bias: (seen.append(q), linear(home, x, q, bias))[1]  # noqa: E731
    monkeypatch.setattr(pkg._direct, "linear", spy)
    return seen


@pytest.fixture
def make(torch, on_torch):
    import bitsandbytes as bnb

    def make(**options):
        layer = bnb.nn.Linear4bit(320, 96, **{"quant_type": "nf4", **options})
        return layer.to(on_torch.handle)

    return make


@pytest.fixture
def x(on_torch):
    return on_torch.put(normal((3, 320)))


@pytest.mark.parametrize(
    ("format", "nested", "storage", "dtype"),
    [
        ("nf4", True, "uint8", "float32"),
        ("fp4", False, "uint8", "float16"),
        ("nf4", True, "bfloat16", "bfloat16"),
    ],
)
def test_outputs_and_gradients_match(torch, make, x, calls, format, nested, storage, dtype):
    types = {"quant_storage": getattr(torch, storage), "compute_dtype": getattr(torch, dtype)}
    layer = make(quant_type=format, compress_statistics=nested, **types)

    def results():
        y = layer(x.requires_grad_())
        return y, *torch.autograd.grad(y.square().sum(), (x, layer.bias))

    theirs = results()
    assert not calls  # importing pkg.torch has changed nothing
    pkg.torch.accelerate_bitsandbytes()
    tolerance = 1e-5 if dtype == "float32" else 0.04
    torch.testing.assert_close(results(), theirs, atol=tolerance, rtol=tolerance)
    assert len(calls) == 1


def test_it_can_be_repeated_and_undone(torch, make, x, calls):
    layer = make()
    before = layer(x)
    for _ in range(2):
        pkg.torch.accelerate_bitsandbytes()
    layer(x)
    pkg.torch.accelerate_bitsandbytes(False)
    assert torch.equal(layer(x), before)
    assert len(calls) == 1
    assert not pkg.torch._accelerate._expanded


def test_layers_whose_forward_a_hook_has_captured_follow_too(torch, make, x, calls):
    early, late = make(compute_dtype=x.dtype), make(compute_dtype=x.dtype)
    early.forward = early.forward  # as accelerate does for a model on several devices
    pkg.torch.accelerate_bitsandbytes()
    late.forward = late.forward
    ours = early(x), late(x)
    assert len(calls) == 2
    pkg.torch.accelerate_bitsandbytes(False)
    torch.testing.assert_close((early(x), late(x)), ours)
    assert len(calls) == 2


def test_an_unknown_version_is_refused(torch, make, x, calls, monkeypatch):
    monkeypatch.setattr("bitsandbytes.__version__", "0.51.0")
    with pytest.raises(RuntimeError, match=r"bitsandbytes 0\.50, not 0\.51\.0"):
        pkg.torch.accelerate_bitsandbytes()
    make()(x)
    assert not calls


def test_nested_scales_are_expanded_once_until_they_change(torch, make, x, calls):
    pkg.torch.accelerate_bitsandbytes()
    layer = make(bias=False, compute_dtype=x.dtype)
    keys = set(layer.state_dict())
    with torch.inference_mode():
        first = layer(x)
    layer(x.requires_grad_()).sum().backward()
    assert calls[1].scales is calls[0].scales
    assert set(layer.state_dict()) == keys

    layer.weight.quant_state.state2.absmax.mul_(2)
    layer.weight.quant_state.offset.mul_(2)
    torch.testing.assert_close(layer(x), 2 * first)
    del layer
    calls.clear()
    gc.collect()
    assert not pkg.torch._accelerate._expanded


def test_nested_scales_that_are_replaced_between_calls_are_noticed(torch, make, x):
    pkg.torch.accelerate_bitsandbytes()
    layer = make(bias=False, compute_dtype=x.dtype)
    state = layer.weight.quant_state
    for _ in range(10):
        ours = layer(x)
        offset, state.offset = state.offset.item(), None  # frees its address for the next tensor
        state.offset = x.new_tensor(offset + 1)
        assert not torch.equal(layer(x), ours)


def test_threads_share_one_expansion_of_nested_scales(torch, make, x, calls, monkeypatch):
    expand = pkg.torch._accelerate._expand
    slowly = lambda state: (time.sleep(0.05), expand(state))[1]  # noqa: E731
    monkeypatch.setattr(pkg.torch._accelerate, "_expand", slowly)
    layer = make(compute_dtype=x.dtype)
    want = layer(x)
    for y in together(lambda _: (pkg.torch.accelerate_bitsandbytes(), layer(x))[1]):
        torch.testing.assert_close(y, want)
    assert len({id(q.scales) for q in calls}) == 1


def test_a_layer_made_under_inference_mode_works(torch, make, x, calls):
    with torch.inference_mode():
        layer = make()
        want = layer(x)
        pkg.torch.accelerate_bitsandbytes()
        torch.testing.assert_close([layer(x), layer(x)], [want, want])
    assert calls[1].scales is calls[0].scales


@pytest.mark.slow
def test_weights_are_not_repacked_for_avx512_bf16(torch, calls):
    import bitsandbytes as bnb

    layer = bnb.nn.Linear4bit(64, 32, quant_type="nf4").to("cpu").eval()
    layer.support_avx512bf16_for_cpu = True
    before = copy.deepcopy(layer.state_dict())
    pkg.torch.accelerate_bitsandbytes()
    layer(torch.ones(1, 64))
    assert len(calls) == 1
    torch.testing.assert_close(layer.state_dict(), before, atol=0, rtol=0)


def test_what_we_do_not_do_stays_with_bitsandbytes(torch, make, x, calls):
    import bitsandbytes as bnb

    w, out = make().weight, x.new_empty(3, 96)
    pkg.torch.accelerate_bitsandbytes()
    assert bnb.matmul_4bit(x, w, w.quant_state, out=out) is out
    with pytest.deprecated_call():
        assert bnb.matmul_4bit(out, w, w.quant_state).shape == x.shape
    assert not calls
    torch.testing.assert_close(bnb.matmul_4bit(x, w.t(), w.quant_state), out)
    assert len(calls) == 1


@pytest.mark.parametrize("nested", [False, True])
def test_it_compiles_as_one_graph(torch, make, x, calls, nested):
    layer = make(compress_statistics=nested, compute_dtype=x.dtype)
    want = layer(x)
    pkg.torch.accelerate_bitsandbytes()
    torch.testing.assert_close(torch.compile(layer, fullgraph=True, backend="aot_eager")(x), want)
    assert calls


@pytest.mark.gpu
def test_a_first_call_can_be_captured(torch):
    import bitsandbytes as bnb

    layer, x = bnb.nn.Linear4bit(320, 96).cuda(), torch.randn(3, 320, device="cuda")
    want, graph = layer(x), torch.cuda.CUDAGraph()
    pkg.torch.accelerate_bitsandbytes()
    with torch.no_grad(), torch.cuda.graph(graph):
        y = layer(x)
    torch.testing.assert_close(layer(x), want)
    graph.replay()
    torch.testing.assert_close(y, want)


@pytest.mark.slow
def test_our_layer_and_theirs_open_each_others_state(torch):
    import bitsandbytes as bnb

    theirs, x = bnb.nn.Linear4bit(320, 96).to("cpu"), torch.randn(3, 320)
    ours = pkg.torch.Linear(320, 96)
    ours.load_state_dict(theirs.state_dict())
    torch.testing.assert_close(ours(x), theirs(x))
    state = {key: value for key, value in ours.state_dict().items() if key != "bias"}
    theirs.weight = bnb.nn.Params4bit.from_prequantized(state.pop("weight"), state, device="cpu")
    torch.testing.assert_close(theirs(x), ours(x))
    with pytest.raises(TypeError, match="already quantised"):
        pkg.torch.Linear.from_linear(theirs)


@pytest.mark.slow
@pytest.mark.usefixtures("one_torch_thread")
def test_smollm_keeps_its_perplexity_and_trains_an_adapter(torch, calls):
    import peft
    import transformers

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    config = transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(
        name, quantization_config=config, dtype=torch.float32, device_map="cpu"
    )
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids

    @torch.no_grad()
    def perplexity():
        return math.exp(model(tokens, labels=tokens).loss)

    model.train()  # or bitsandbytes may repack the weights. The model has no dropout
    theirs = perplexity()
    pkg.torch.accelerate_bitsandbytes()
    model.eval()
    ours = perplexity()
    assert len(calls) == 30 * 7
    assert ours == pytest.approx(theirs, rel=0.005)

    lora = peft.LoraConfig(r=4, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
    model = peft.get_peft_model(model, lora).train()
    optimiser = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=3e-3)
    losses = []
    for _ in range(4):
        loss = model(tokens[:, :24], labels=tokens[:, :24]).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
    print(f"perplexity: {ours=:.4f} {theirs=:.4f}; {losses=}")
    assert len(calls) == 5 * 30 * 7
    assert losses[-1] < 0.9 * losses[0]
