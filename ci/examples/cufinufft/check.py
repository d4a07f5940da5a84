"""Compares the installed cufinufft's type 1 and type 2 transforms with direct sums. Needs CuPy."""

import argparse
import sys
from typing import Any

import cufinufft
import cupy
import libcufinufft
import numpy as np

POINTS = 500
SHAPES = ((64,), (24, 20), (16, 20, 18))
# The accuracy asked for. The error may be ten times that.
PRECISIONS = ((np.float32, np.complex64, 1e-4), (np.float64, np.complex128, 1e-10))


def transform(
    kind: int, shape: tuple[int, ...], points: Any, data: Any, eps: float, **options: Any
) -> Any:
    plan = cufinufft.Plan(kind, shape, eps=eps, isign=1, dtype=data.dtype, **options)
    plan.setpts(*map(cupy.asarray, points))
    return plan.execute(cupy.asarray(data)).get()


def without_cufft(kind: int, shape: tuple[int, ...], points: Any, data: Any, eps: float) -> Any:
    """The same transform from the library's spreading kernels and NumPy's FFT."""
    fine = tuple(2 * n for n in shape)
    modes = np.ix_(*(np.arange(n) - n // 2 for n in shape))

    def on_grid(kind: int, points: Any, values: Any) -> Any:
        options = {"gpu_spreadinterponly": 1, "upsampfac": 2.0}
        return transform(kind, fine, points, values.astype(data.dtype), eps, **options)

    kernel = np.fft.ifftn(on_grid(1, np.zeros_like(points[:, :1]), np.ones(1)))[modes]
    if kind == 1:
        return np.fft.ifftn(on_grid(1, points, data))[modes] / kernel
    padded = np.zeros(fine, complex)
    padded[modes] = data / kernel
    return on_grid(2, points, np.ascontiguousarray(np.fft.ifftn(padded)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--without-cufft",
        action="store_true",
        help="for CUDA_FORCE_PTX_JIT=1, which would also demand PTX of cuFFT",
    )
    compute = without_cufft if parser.parse_args().without_cufft else transform
    print(libcufinufft.load_library())
    random = np.random.default_rng(0)
    failed = False
    for real, complex_, eps in PRECISIONS:
        for shape in SHAPES:
            points = random.uniform(-np.pi, np.pi, (len(shape), POINTS)).astype(real)
            modes = np.indices(shape).reshape(len(shape), -1) - np.array(shape)[:, None] // 2
            matrix = np.exp(1j * modes.T @ points.astype(np.float64))
            for kind, size, direct in ((1, (POINTS,), matrix), (2, shape, matrix.T)):
                data = (random.normal(size=size) + 1j * random.normal(size=size)).astype(complex_)
                expected = direct @ data.ravel()
                result = compute(kind, shape, points, data, eps).ravel()
                error = np.linalg.norm(result - expected) / np.linalg.norm(expected)
                verdict = "ok" if error < 10 * eps else "WRONG"
                failed |= verdict != "ok"
                print(f"{len(shape)}D type {kind} {data.dtype!s:<10} {error:.1e} {verdict}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
