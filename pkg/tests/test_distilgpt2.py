"""A real model's weights."""

import functools
import math
import runpy
from pathlib import Path

import numpy as np
import pytest

import pkg

from . import reference
from .prose import TEXT

pytestmark = pytest.mark.slow


def test_the_example(capsys):
    names = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "distilgpt2.py"))
    w, decoded = names["w"], reference.round_trip(names["w"])
    reference.assert_same(pkg.dequantize(names["q"]), decoded)
    reference.assert_product(names["y"], np.ones((1, 768), np.float32), decoded)
    error = np.linalg.norm(decoded - w) / np.linalg.norm(w)
    assert 0.08 < error < 0.11
    printed = capsys.readouterr().out
    assert printed == f"(3072, 768): 9.44 MB -> 1.33 MB, error {error:.1%}\n(1, 3072)\n"
    assert printed in (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")


def test_perplexity_equals_that_with_bitsandbytes():
    import bitsandbytes as bnb
    import torch
    import transformers

    name = "distilbert/distilgpt2"
    dense = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    layers = [layer for layer in dense.modules() if type(layer).__name__ == "Conv1D"]
    assert len(layers) == 24

    def ours(w, bias):
        return functools.partial(pkg.linear, q=pkg.quantize(w), bias=bias)

    def theirs(w, bias):
        codes, state = bnb.functional.quantize_4bit(w.contiguous(), blocksize=64, quant_type="nf4")
        return lambda x: bnb.matmul_4bit(x, codes.t(), state, bias=bias)

    @torch.no_grad()
    def perplexity(replace=None):
        for layer in layers if replace else ():
            layer.forward = replace(layer.weight.T, layer.bias)
        return math.exp(dense(tokens, labels=tokens).loss)

    unquantised, with_pkg, with_bitsandbytes = perplexity(), perplexity(ours), perplexity(theirs)
    print(f"perplexity: {unquantised=:.3f} {with_pkg=:.3f} {with_bitsandbytes=:.3f}")
    assert with_pkg == pytest.approx(with_bitsandbytes, rel=0.005)
    assert with_pkg != pytest.approx(unquantised, rel=0.005)  # so the test can tell them apart
