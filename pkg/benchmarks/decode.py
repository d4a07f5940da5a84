"""Time decoding in eager transformers on a GPU, with and without pkg.torch.

Needs torch, transformers and bitsandbytes. The model has Llama-3-8B's shapes and random weights.
"""

import argparse
import copy
import statistics
import time
from importlib import import_module
from typing import Any

import bitsandbytes as bnb
import torch

import pkg.torch

transformers: Any = import_module("transformers")

BATCHES = (1, 16)
PROMPT, STEPS = 32, 16
WAYS = ("bitsandbytes", "accelerate_bitsandbytes", "quantize_model", "dense")


def dense_model(layers: int) -> Any:
    config = transformers.AutoConfig.for_model(
        "llama",
        vocab_size=128256,
        hidden_size=4096,
        intermediate_size=14336,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=8,
    )
    with torch.device("cuda"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def with_bitsandbytes(model: Any) -> Any:
    """As most published checkpoints are: NF4 with nested scales."""
    for path, dense in list(model.model.named_modules()):
        if isinstance(dense, torch.nn.Linear):
            w = dense.weight.data
            layer = bnb.nn.Linear4bit(*w.shape[::-1], False, w.dtype, device="meta")
            layer.weight = bnb.nn.Params4bit(w, quant_type="nf4").to("cuda")
            model.model.set_submodule(path, layer.eval())
    return model


def step_milliseconds(model: Any, batch: int) -> float:
    output = model(torch.randint(1000, (batch, PROMPT), device="cuda"))
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(STEPS):
        output = model(output.logits[:, -1:].argmax(-1), past_key_values=output.past_key_values)
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - start) / STEPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=8, help="of the real model's 32")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each way gets")
    options = parser.parse_args()
    dense = dense_model(options.layers)
    theirs = with_bitsandbytes(copy.deepcopy(dense))
    models = (theirs, theirs, pkg.torch.quantize_model(copy.deepcopy(dense)), dense)
    print(
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, transformers "
        f"{transformers.__version__}, bitsandbytes {bnb.__version__}, {options.layers} layers.\n"
    )
    print(f"| Batch | {' | '.join(WAYS)} |\n{'|---' * (len(WAYS) + 1)}|")
    for batch in BATCHES:
        samples: dict[str, list[float]] = {way: [] for way in WAYS}
        for _ in range(options.rounds):
            for way, model in zip(WAYS, models, strict=True):
                pkg.torch.accelerate_bitsandbytes(way == "accelerate_bitsandbytes")
                with torch.no_grad():
                    samples[way].append(step_milliseconds(model, batch))
        times = [statistics.median(samples[way]) for way in WAYS]
        print(f"| {batch} | {' | '.join(f'{ms:.1f} ms ({times[0] / ms:.2f}x)' for ms in times)} |")


if __name__ == "__main__":
    main()
