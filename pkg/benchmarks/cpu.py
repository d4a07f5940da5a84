"""Time the installed pkg on the CPU, beside bitsandbytes, the dense product and a plain copy.

Needs numpy, torch and bitsandbytes. Prints the figures of docs/pkg/explanation/performance-cpu.md.
"""

import argparse
import ctypes
import os
import platform
import statistics
import sys
import time
import timeit
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from figures import Call, Row, ring, save

THREADS = 2
# Each library reads its variable once, so these come before the imports.
for _prefix in ("PKG", "OMP", "OPENBLAS", "MKL"):
    os.environ[f"{_prefix}_NUM_THREADS"] = str(THREADS)

import bitsandbytes as bnb  # noqa: E402
import numpy as np  # noqa: E402
import torch  # noqa: E402

import libpkg  # noqa: E402
import pkg  # noqa: E402

ROWS = (1, 8, 32, 512)
TURN_SECONDS = 0.12
SETTLE_SECONDS = 0.15  # for the previous library's threads to stop spinning


def race(peers: dict[str, Sequence[Call]], rounds: int) -> dict[str, float]:
    """Each peer's median microseconds by its fastest way. Peers take turns, to share any noise."""
    samples: dict[Call, list[float]] = {call: [] for ways in peers.values() for call in ways}
    for _ in range(rounds):
        for call, times in samples.items():
            time.sleep(SETTLE_SECONDS)
            end = time.perf_counter() + TURN_SECONDS
            while (start := time.perf_counter()) < end:
                call()
                times.append(time.perf_counter() - start)
    return {
        name: 1e6 * min(statistics.median(samples[call]) for call in ways)
        for name, ways in peers.items()
    }


class Bench:
    """One weight matrix in every library's form, each in many copies."""

    def __init__(self, out_features: int, in_features: int, rounds: int) -> None:
        self.shape, self.rounds = [out_features, in_features], rounds
        self.random = np.random.default_rng(0)
        self.w = self.random.standard_normal(self.shape, dtype=np.float32)
        q = pkg.quantize(self.w)
        self.packed_bytes = q.nbytes
        self.dense = ring(self.w.copy, self.w.nbytes)
        self.outputs = ring(self.w.copy, self.w.nbytes)
        self.ours = ring(lambda: pkg.quantize(self.w), self.packed_bytes)
        self.theirs = ring(lambda: self.parameter(q), self.packed_bytes)
        self.layers = ring(lambda: self.layer(q), self.packed_bytes)
        self.copier = ThreadPoolExecutor(THREADS)

    @staticmethod
    def parameter(q: pkg.Quantized) -> Any:
        tensors = q.to_bitsandbytes("w")
        state = {key: torch.from_numpy(np.array(value)) for key, value in tensors.items()}
        codes = state.pop("w")
        stats = {key.removeprefix("w."): value for key, value in state.items()}
        return bnb.nn.Params4bit.from_prequantized(codes, stats, device="cpu")

    def layer(self, q: pkg.Quantized) -> Any:
        """With bfloat16 input on an AVX512-BF16 CPU, this is bitsandbytes' repacked path."""
        layer = bnb.nn.Linear4bit(
            *reversed(self.shape), False, torch.bfloat16, quant_type="nf4", device="meta"
        )
        layer.weight = self.parameter(q)
        layer.eval()
        if bnb.functional.has_avx512bf16():  # The first call repacks.
            layer(torch.zeros(1, self.shape[1], dtype=torch.bfloat16))
        return layer

    def copy_by_numpy(self) -> None:
        parts = (np.array_split(next(side), THREADS) for side in (self.outputs, self.dense))
        list(self.copier.map(np.copyto, *parts))

    def copy_by_torch(self) -> None:
        torch.from_numpy(next(self.outputs)).copy_(torch.from_numpy(next(self.dense)))

    def row(self, name: str, shape: list[int], moved: int, **peers: Sequence[Call]) -> Row:
        times = race({**peers, "copy": [self.copy_by_numpy, self.copy_by_torch]}, self.rounds)
        times["copy"] *= moved / (2 * self.w.nbytes)
        return Row(name, shape, "float32", {peer: round(us, 1) for peer, us in times.items()})

    def quantize(self) -> Row:
        def theirs() -> object:
            w = torch.from_numpy(next(self.dense))
            return bnb.functional.quantize_4bit(w, blocksize=64, quant_type="nf4")

        return self.row(
            "quantize",
            self.shape,
            self.w.nbytes + self.packed_bytes,
            pkg=[lambda: pkg.quantize(next(self.dense))],
            bitsandbytes=[theirs],
        )

    def dequantize(self) -> Row:
        def theirs() -> object:  # It has no out= on the CPU.
            w = next(self.theirs)
            return bnb.functional.dequantize_4bit(w.data, w.quant_state)

        return self.row(
            "dequantize",
            self.shape,
            self.w.nbytes + self.packed_bytes,
            pkg=[lambda: pkg.dequantize(next(self.ours), out=next(self.outputs))],
            bitsandbytes=[theirs],
        )

    def linear(self, rows: int) -> Row:
        x = self.random.standard_normal((rows, self.shape[1]), dtype=np.float32)
        tensor = torch.from_numpy(x)
        halves, scratch = tensor.bfloat16(), self.w.copy()
        y = pkg.linear(x, next(self.ours))
        np.testing.assert_allclose(y, x @ pkg.dequantize(next(self.ours)).T, atol=0.01)

        def theirs() -> object:
            w = next(self.theirs)
            return bnb.matmul_4bit(tensor, w.data.t(), w.quant_state)

        # Without AVX512-BF16 nothing is repacked, and many bfloat16 rows take seconds.
        ways: list[Call] = [theirs]
        if rows == 1 or bnb.functional.has_avx512bf16():
            ways.append(lambda: next(self.layers)(halves))
        return self.row(
            "linear",
            [rows, *self.shape],
            self.packed_bytes + x.nbytes + y.nbytes,
            pkg=[lambda: pkg.linear(x, next(self.ours))],
            bitsandbytes=ways,
            dense=[
                lambda: x @ next(self.dense).T,
                lambda: tensor @ torch.from_numpy(next(self.dense)).T,
            ],
            dequantize_numpy=[lambda: x @ pkg.dequantize(next(self.ours), out=scratch).T],
        )


def overhead() -> dict[str, float]:
    """Microseconds for a call on one block of NumPy data, which is nearly all Python's time."""
    x = np.ones((1, 64), np.float32)
    q, out = pkg.quantize(x), np.empty_like(x)
    calls: dict[str, Call] = {
        "quantize": lambda: pkg.quantize(x),
        "dequantize": lambda: pkg.dequantize(q, out=out),
        "linear": lambda: pkg.linear(x, q),
    }
    return {
        name: round(1e3 * statistics.median(timeit.repeat(call, number=1000, repeat=9)), 1)
        for name, call in calls.items()
    }


def hardware() -> str:
    name = platform.processor() or platform.machine()
    if (info := Path("/proc/cpuinfo")).exists():
        lines = (line for line in info.read_text().splitlines() if line.startswith("model name"))
        name = next(lines, name).rpartition(": ")[2]
    path = ctypes.c_char_p()
    libpkg.load_library().pkg_cpu_path(ctypes.byref(path))
    return f"{name}, {THREADS} threads, {(path.value or b'').decode()} path"


def report(rows: list[Row], calls: dict[str, float]) -> str:
    peers = {
        "bitsandbytes": "bitsandbytes",
        "dense": "Dense product",
        "dequantize_numpy": "Dequantise, then NumPy",
    }
    lines = [
        f"| Operation | pkg | {' | '.join(peers.values())} | Share of copy bandwidth |",
        "|---" * (len(peers) + 3) + "|",
    ]
    for row in rows:
        times, ours = row.microseconds, row.microseconds["pkg"]
        cells = [
            f"{times[peer] / 1e3:.2f} ms ({times[peer] / ours:.2f}x)" if peer in times else ""
            for peer in peers
        ]
        cells = [row.label, f"{ours / 1e3:.2f} ms", *cells, f"{times['copy'] / ours:.0%}"]
        lines.append(f"| {' | '.join(cells)} |")
    load = f" Load average {os.getloadavg()[0]:.1f}." if hasattr(os, "getloadavg") else ""
    repacked = "used" if bnb.functional.has_avx512bf16() else "not available on this CPU"
    return "\n".join(
        [
            f"{hardware()}; {' x '.join(map(str, rows[0].shape))} float32, NF4, block 64.{load}",
            f"bitsandbytes {bnb.__version__} (repacked bfloat16 path {repacked}), "
            f"NumPy {np.__version__}, PyTorch {torch.__version__}.",
            "",
            *lines,
            "",
            f"Python overhead of a call: {', '.join(f'{k} {v} µs' for k, v in calls.items())}.",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--shape", type=int, nargs=2, default=(4096, 4096), metavar=("OUT", "IN"))
    parser.add_argument("--rounds", type=int, default=5, help="turns that each peer gets")
    options = parser.parse_args()
    if options.rounds < 1 or min(options.shape) < 512:
        parser.error("--rounds must be at least 1, and each side of --shape at least 512")
    print("Measuring. This takes a minute or two.", file=sys.stderr)
    with torch.no_grad():
        bench = Bench(options.shape[0], options.shape[1], options.rounds)
        rows = [bench.quantize(), bench.dequantize(), *map(bench.linear, ROWS)]
    calls = overhead()
    print(report(rows, calls))
    if options.json:
        save(options.json, hardware(), rows, calls)


if __name__ == "__main__":
    main()
