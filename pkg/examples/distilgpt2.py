"""Quantise a real weight matrix. Needs: pip install numpy safetensors huggingface_hub"""

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open

import pkg

with safe_open(hf_hub_download("distilbert/distilgpt2", "model.safetensors"), "numpy") as file:
    w = file.get_tensor("transformer.h.0.mlp.c_fc.weight").T  # GPT-2 stores (in, out)

q = pkg.quantize(w, format="nf4", block_size=64)
error = np.linalg.norm(pkg.dequantize(q) - w) / np.linalg.norm(w)
print(f"{q.shape}: {w.nbytes / 1e6:.2f} MB -> {q.nbytes / 1e6:.2f} MB, error {error:.1%}")

y = pkg.linear(np.ones((1, 768), np.float32), q)  # x @ w.T, straight from the 4-bit codes
print(y.shape)
