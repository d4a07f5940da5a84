"""Time the installed pkg on a GPU, on whole transformer layers, as a server runs them.

The peers are Humming, bitsandbytes, the dense product, and kernels that only read our bytes. Needs
torch, bitsandbytes and humming-kernels. Prints the tables of
docs/pkg/explanation/performance-gpu.md.
"""

import argparse
import itertools
import os
import statistics
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import bitsandbytes as bnb
import torch
import triton
import triton.language as tl
from figures import Call, Row, save

import libpkg
import pkg

# out_features x in_features of a layer's products: q, k and v; o; gate and up; down.
MODELS = {
    "Llama-3-8B": ((6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336)),
    "Qwen2.5-7B": ((4608, 3584), (3584, 3584), (37888, 3584), (3584, 18944)),
}
DTYPES = ("float16", "bfloat16")
ROWS = (1, 8, 16, 32, 64, 128, 512, 2048)
CODEC_SHAPE = (14336, 8192)
LAYERS = 4  # with weights of their own, which together are far more than any cache holds
ROUNDS, CALLS = 5, 3
READ_WORDS = 4096  # for each block of the read-only kernel

Product = Callable[[Any], Any]


def captured(work: Call) -> Call:
    work()  # Compiling and loading kernels must be over before the capture.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return lambda: graph.replay()


def race(peers: dict[str, Call]) -> dict[str, float]:
    """Each peer's median microseconds for one of the LAYERS in a call. Peers take turns."""
    samples: dict[str, list[float]] = {name: [] for name in peers}
    for _, (name, call) in itertools.product(range(ROUNDS), peers.items()):
        events = [torch.cuda.Event(enable_timing=True) for _ in range(CALLS + 1)]
        for event in events:
            call()  # The first is not timed: it hides the host's time to launch the others.
            event.record()
        torch.cuda.synchronize()
        samples[name] += [start.elapsed_time(end) for start, end in itertools.pairwise(events)]
    return {name: round(statistics.median(ms) * 1e3 / LAYERS, 1) for name, ms in samples.items()}


def with_pkg(w: Any) -> Product:
    q = pkg.quantize(w, format="nf4", block_size=64)
    return lambda x: pkg.linear(x, q)


def with_humming(w: Any) -> Product:
    """Humming has no NF4, so it gets 4-bit integers in groups of the same size. It repacks them."""
    from humming.layer import HummingLayer

    config = {"dtype": "int4", "weight_scale_group_size": 64}
    layer = HummingLayer(*w.shape, weight_config=config, torch_dtype=w.dtype).cuda()
    layer.load_from_unquantized(w)
    layer.transform()
    return lambda x: layer(x)


def with_bitsandbytes(w: Any) -> Product:
    codes, state = bnb.functional.quantize_4bit(w, quant_type="nf4", blocksize=64)
    return lambda x: bnb.matmul_4bit(x, codes.t(), state)


def with_dense(w: Any) -> Product:
    return lambda x: x @ w.T


def read(words: tl.tensor, maxima: tl.tensor, count: tl.tensor, size: tl.constexpr) -> None:
    offsets = tl.program_id(0) * size + tl.arange(0, size)
    tl.store(maxima + tl.program_id(0), tl.max(tl.load(words + offsets, offsets < count, 0)))


def with_read_only(w: Any) -> Product:
    """No product: one kernel that reads as many bytes as our codes and scales take."""
    count = pkg.quantize(w).nbytes // 4
    words = torch.randint(1 << 30, (count,), dtype=torch.int32, device="cuda")
    maxima = words.new_empty(triton.cdiv(count, READ_WORDS))
    kernel = triton.jit(read)[(len(maxima),)]
    return lambda _: kernel(words, maxima, count, READ_WORDS)


PEERS = {
    "pkg": with_pkg,
    "humming": with_humming,
    "bitsandbytes": with_bitsandbytes,
    "dense": with_dense,
    "read-only": with_read_only,
}


def time_layers(model: str, dtype: str, options: argparse.Namespace) -> Iterator[Row]:
    random = partial(torch.randn, dtype=getattr(torch, dtype), device="cuda")
    weights = [random(shape) * 0.02 for shape in MODELS[model] * LAYERS]
    peers = {name: list(map(PEERS[name], weights)) for name in ("pkg", *options.peers)}
    small = random(4096)

    def run(products: list[Product], inputs: list[Any]) -> None:
        for product, x in zip(products, itertools.cycle(inputs)):
            product(x)
            if options.separate:
                small.neg_()

    for rows in options.rows:
        inputs = [random(rows, depth) for _, depth in MODELS[model]]
        for product, x, w in zip(peers["pkg"], inputs, weights, strict=False):
            expected = (x @ pkg.dequantize(pkg.quantize(w)).T).float()
            if not (product(x) - expected).norm() < 0.01 * expected.norm():
                raise SystemExit(f"pkg.linear is wrong for {rows} rows of {list(w.shape)} {dtype}")
        graphs = {name: captured(partial(run, peers[name], inputs)) for name in peers}
        yield Row("linear", [rows], dtype, race(graphs), model)


def time_codec(dtype: str) -> Iterator[Row]:
    """Without a graph, as bitsandbytes quantises on the default stream. These kernels are long."""
    random = partial(torch.randn, dtype=getattr(torch, dtype), device="cuda")
    dense = [random(CODEC_SHAPE) for _ in range(LAYERS)]
    ours = [(pkg.quantize(w), w) for w in dense]
    states = [(*bnb.functional.quantize_4bit(w, quant_type="nf4"), w) for w in dense]
    # It reads and writes as many bytes in all as the operations do.
    copies = [random(2, (w.nbytes + q.nbytes) // 2 // w.element_size()) for q, w in ours]
    operations: dict[str, dict[str, Call]] = {
        "quantize": {
            "pkg": lambda: list(map(pkg.quantize, dense)),
            # Its function of this name also waits for a copy from the host.
            "bitsandbytes": lambda: [
                torch.ops.bitsandbytes.quantize_4bit(w, 64, "nf4", torch.uint8) for w in dense
            ],
        },
        "dequantize": {
            "pkg": lambda: [pkg.dequantize(q, out=w) for q, w in ours],
            "bitsandbytes": lambda: [
                bnb.functional.dequantize_4bit(codes, state, out=w) for codes, state, w in states
            ],
        },
    }
    for name, peers in operations.items():
        peers["copy"] = lambda: [target.copy_(source) for source, target in copies]
        yield Row(name, list(CODEC_SHAPE), dtype, race(peers))


def overhead() -> dict[str, dict[str, float]]:
    """Host microseconds to enqueue a call on tiny tensors, in runs too short to fill the queue."""
    w = torch.randn(64, 64, dtype=torch.bfloat16, device="cuda")
    x, q = w[:1], pkg.quantize(w)
    codes, state = bnb.functional.quantize_4bit(w, quant_type="nf4")

    def time(call: Call) -> float:
        runs = timeit.repeat(call, setup=torch.cuda.synchronize, number=100, repeat=15)
        return round(1e4 * statistics.median(runs), 1)

    return {
        "quantize": {
            "pkg": time(lambda: pkg.quantize(w)),
            "bitsandbytes": time(lambda: bnb.functional.quantize_4bit(w, quant_type="nf4")),
        },
        "dequantize": {
            "pkg": time(lambda: pkg.dequantize(q)),
            "bitsandbytes": time(lambda: bnb.functional.dequantize_4bit(codes, state)),
        },
        "linear": {
            "pkg": time(lambda: pkg.linear(x, q)),
            "bitsandbytes": time(lambda: bnb.matmul_4bit(x, codes, state)),
            "dense": time(lambda: torch.nn.functional.linear(x, w)),
        },
    }


def print_table(title: str, lines: dict[str, dict[str, float]]) -> None:
    """A bracket says how many times as fast pkg is."""
    peers = dict.fromkeys(peer for times in lines.values() for peer in times if peer != "pkg")
    print(f"\n| {title}, µs | pkg | {' | '.join(peers)} |\n" + "|---" * (len(peers) + 2) + "|")
    for label, times in lines.items():
        cells = (
            f"{times[peer]:.1f} ({times[peer] / times['pkg']:.2f})" if peer in times else ""
            for peer in peers
        )
        print(f"| {label} | {times['pkg']:.1f} | {' | '.join(cells)} |", flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    others = list(PEERS)[1:]
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--rows", nargs="+", type=int, default=ROWS)
    parser.add_argument("--peers", nargs="*", choices=others, default=others)
    parser.add_argument(
        "--separate", action="store_true", help="run a small kernel after every product"
    )
    options = parser.parse_args()
    if min(options.rows) < 1:
        parser.error("--rows must be positive")
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU")
    return options


def main() -> None:
    options = parse_options()
    torch.manual_seed(0)
    hardware = torch.cuda.get_device_name()
    packages = ["torch", "bitsandbytes", *["humming-kernels"] * ("humming" in options.peers)]
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    switches = [f"{key}={value}" for key, value in os.environ.items() if key.startswith("PKG_")]
    cublas = "available" if libpkg.load_optional("cublas") else "absent"
    print(f"{hardware}; NF4, block 64; pkg {pkg.__version__}, {versions}.")
    print(" ".join([f"Variant {pkg._core.VARIANT}, cuBLAS {cublas}.", *switches]))

    calls = overhead()
    rows: list[Row] = []
    for model, dtype in itertools.product(options.models, options.dtypes):
        layers = list(time_layers(model, dtype, options))
        print_table(f"{model} layer, {dtype}", {row.label: row.microseconds for row in layers})
        rows += layers
    codec = list(time_codec(options.dtypes[0]))
    title = f"{CODEC_SHAPE[0]} x {CODEC_SHAPE[1]} {options.dtypes[0]}"
    print_table(title, {row.label: row.microseconds for row in codec})
    print_table("Host time of a call", calls)
    if options.json:
        save(options.json, hardware, rows + codec, calls)


if __name__ == "__main__":
    main()
