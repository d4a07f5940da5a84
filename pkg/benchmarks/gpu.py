"""Time the installed pkg on a GPU, beside bitsandbytes, the dense product and a plain copy.

Needs torch and bitsandbytes. Prints the tables of docs/pkg/explanation/performance-gpu.md.
"""

import argparse
import itertools
import os
import statistics
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import bitsandbytes as bnb
import torch
from figures import COLD_BYTES, Call, Row, ring, save
from torch.profiler import ProfilerActivity, profile

import libpkg
import pkg
from pkg import _core

SHAPES = ((14336, 8192), (4096, 4096))
DTYPES = ("bfloat16", "float16")
ROWS = (1, 8, 32, 128, 512, 2048)
ROUNDS, CALLS, WARM_UP = 3, 12, 2


def race(peers: dict[str, Call]) -> dict[str, float]:
    """Each peer's median device microseconds, over all kernels of a call. Peers take turns."""
    # A kernel that no peer uses marks the end of each call in the profile.
    marker = torch.zeros(1, dtype=torch.int16, device="cuda")
    for call in peers.values():
        call()
    order = [(name, i) for _ in range(ROUNDS) for name in peers for i in range(CALLS)]
    torch.cuda.synchronize()
    with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as session:
        for name, _ in order:
            peers[name]()
            marker.bitwise_not_()
        torch.cuda.synchronize()

    events = [event for event in session.events() if event.device_type.name == "CUDA"]
    totals = [0.0]
    for event in sorted(events, key=lambda event: event.time_range.start):
        if "bitwise_not" in event.name:
            totals.append(0.0)
        else:
            totals[-1] += event.time_range.elapsed_us()
    samples: dict[str, list[float]] = {name: [] for name in peers}
    for (name, i), total in zip(order, totals[:-1], strict=True):
        if i >= WARM_UP:
            samples[name].append(total)
    return {name: statistics.median(times) for name, times in samples.items()}


def copy_rate() -> float:
    """Bytes read and written per microsecond, by a copy large enough to reach the full rate."""
    source = torch.randn(COLD_BYTES // 4, device="cuda")
    target = torch.empty_like(source)
    return float(2 * source.nbytes / race({"copy": partial(target.copy_, source)})["copy"])


class Bench:
    """Random matrices of one shape and type, in every library's form."""

    def __init__(self, shape: tuple[int, int], dtype: str, rate: float) -> None:
        self.shape, self.dtype, self.rate = list(shape), dtype, rate
        self.random = partial(torch.randn, dtype=getattr(torch, dtype), device="cuda")
        self.w = self.random(shape)
        q = pkg.quantize(self.w)
        self.packed_bytes = q.nbytes
        self.dense = ring(lambda: self.random(shape), self.w.nbytes)
        self.outputs = ring(self.w.clone, self.w.nbytes)
        self.ours = ring(self.quantize_ours, self.packed_bytes)
        self.theirs = ring(self.quantize_theirs, self.packed_bytes)

    def quantize_ours(self) -> pkg.Quantized:
        return pkg.quantize(next(self.dense), format="nf4", block_size=64)

    def quantize_theirs(self) -> Any:
        return bnb.functional.quantize_4bit(next(self.dense), quant_type="nf4", blocksize=64)

    def row(self, name: str, shape: list[int], moved: int, **peers: Call) -> Row:
        times = race(peers) | {"copy": moved / self.rate}
        return Row(name, shape, self.dtype, {peer: round(us, 1) for peer, us in times.items()})

    def quantize(self) -> Row:
        moved = self.w.nbytes + self.packed_bytes
        return self.row(
            "quantize", self.shape, moved, pkg=self.quantize_ours, bitsandbytes=self.quantize_theirs
        )

    def dequantize(self) -> Row:
        def theirs() -> object:
            return bnb.functional.dequantize_4bit(*next(self.theirs), out=next(self.outputs))

        return self.row(
            "dequantize",
            self.shape,
            self.w.nbytes + self.packed_bytes,
            pkg=lambda: pkg.dequantize(next(self.ours), out=next(self.outputs)),
            bitsandbytes=theirs,
        )

    def linear(self, rows: int) -> Row:
        x, q = self.random((rows, self.shape[1])), next(self.ours)
        y, expected = pkg.linear(x, q), (x @ pkg.dequantize(q).T).float()
        if not (y - expected).norm() < 0.01 * expected.norm():
            raise SystemExit(f"pkg.linear is wrong for {rows} rows of {self.shape} {self.dtype}")

        def theirs() -> object:
            codes, state = next(self.theirs)
            return bnb.matmul_4bit(x, codes.t(), state)

        return self.row(
            "linear",
            [rows, *self.shape],
            self.packed_bytes + x.nbytes + y.nbytes,
            pkg=lambda: pkg.linear(x, next(self.ours)),
            bitsandbytes=theirs,
            dense=lambda: x @ next(self.dense).T,
        )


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


def cells(label: str, times: dict[str, float]) -> str:
    ours = times["pkg"]
    peers = (
        f"{times[peer]:.1f} ({times[peer] / ours:.2f}x)" if peer in times else ""
        for peer in ("bitsandbytes", "dense")
    )
    return f"| {label} | {ours:.1f} | {' | '.join(peers)} |"


def report(rows: list[Row], calls: dict[str, dict[str, float]]) -> Iterator[str]:
    columns = "| pkg | bitsandbytes | Dense product |"
    for (shape, dtype), group in itertools.groupby(rows, lambda row: (row.shape[-2:], row.dtype)):
        yield f"\n| {shape[0]} x {shape[1]} {dtype}, µs {columns} Share of copy bandwidth |"
        yield "|---" * 5 + "|"
        for row in group:
            times = row.microseconds
            yield f"{cells(row.label, times)} {times['copy'] / times['pkg']:.0%} |"
    yield f"\n| Host time of a call, µs {columns}"
    yield "|---" * 4 + "|"
    yield from itertools.starmap(cells, calls.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--shape", type=int, nargs=2, metavar=("OUT", "IN"), help="only this one")
    parser.add_argument("--dtype", choices=(*DTYPES, "float32"), help="only this one")
    options = parser.parse_args()
    if options.shape and min(options.shape) < 512:
        parser.error("each side of --shape must be at least 512")
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU")
    torch.manual_seed(0)

    # First, as the profiler leaves its hooks in every later launch.
    calls = overhead()
    rate = copy_rate()
    rows: list[Row] = []
    for shape in [options.shape] if options.shape else SHAPES:
        for dtype in [options.dtype] if options.dtype else DTYPES:
            bench = Bench(shape, dtype, rate)
            rows += [bench.quantize(), bench.dequantize(), *map(bench.linear, ROWS)]

    hardware = torch.cuda.get_device_name()
    print(f"{hardware}; a copy moves {rate / 1e3:.0f} GB/s; NF4, block 64.")
    print(f"pkg {pkg.__version__}, bitsandbytes {bnb.__version__}, PyTorch {torch.__version__}.")
    switches = [f"{key}={value}" for key, value in os.environ.items() if key.startswith("PKG_")]
    has_cublas = "available" if libpkg.load_optional("cublas") else "absent"
    print(" ".join([f"Variant {_core.VARIANT}, cuBLAS {has_cublas}.", *switches]))
    print("\n".join(report(rows, calls)))
    if options.json:
        save(options.json, hardware, rows, calls)


if __name__ == "__main__":
    main()
