"""Host time of one call on tiny arrays, beside the same framework's `x @ w.T`.

Usage: python pkg/benchmarks/overhead.py [numpy torch-cpu jax-cpu torch-cuda cupy jax-cuda]

On a GPU the figure includes launching the kernel, and not waiting for it.
"""

import sys
import timeit
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

import pkg

CALLS, ROUNDS = 200, 25  # few enough calls that a GPU's launch queue never fills


def converter(kind: str) -> Callable[[Any], Any]:
    name, _, device = kind.partition("-")
    framework = import_module(name)
    if name == "torch":
        return lambda array: framework.from_numpy(array).to(device)
    if name == "jax":
        return lambda array: framework.device_put(array, framework.devices(device)[0])
    return lambda array: framework.asarray(array)


def measure(kind: str) -> dict[str, float]:
    """Microseconds a call in the best round, with the calls interleaved."""
    convert = converter(kind)
    w, x, bias = (convert(np.ones(shape, np.float32)) for shape in ((2, 64), (1, 64), (2,)))
    q = pkg.quantize(w)
    calls: dict[str, Callable[[], object]] = {
        "quantize": lambda: pkg.quantize(w),
        "dequantize": lambda: pkg.dequantize(q),
        "linear": lambda: pkg.linear(x, q),
        "linear with bias": lambda: pkg.linear(x, q, bias),
        "x @ w.T": lambda: x @ w.T,
    }
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            times[name].append(timeit.timeit(call, number=CALLS) / CALLS * 1e6)
            float(pkg.linear(x, q).sum())  # drains the GPU's queue
    return {name: min(values) for name, values in times.items()}


def main(kinds: list[str]) -> None:
    results = {kind: measure(kind) for kind in kinds or ["numpy"]}
    names = list(next(iter(results.values())))
    print(f"| µs | {' | '.join(names)} | linear / `x @ w.T` |\n|{'---|' * (len(names) + 2)}")
    for kind, row in results.items():
        cells = " | ".join(f"{value:.1f}" for value in row.values())
        print(f"| {kind} | {cells} | {row['linear'] / row['x @ w.T']:.2f} |")


if __name__ == "__main__":
    main(sys.argv[1:])
