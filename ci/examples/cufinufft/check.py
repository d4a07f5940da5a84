"""Compares the installed cufinufft's type 1 and type 2 transforms with direct sums, on a GPU.

It needs CuPy. With CUDA_FORCE_PTX_JIT=1 it checks the wheel's PTX.
"""

import sys
from typing import Any

import cufinufft
import cupy
import libcufinufft
import numpy as np

POINTS = 500
SHAPES = ((64,), (24, 20), (12, 10, 14))
# The accuracy asked for. The error may be ten times that.
PRECISIONS = ((np.float32, np.complex64, 1e-5), (np.float64, np.complex128, 1e-10))


def errors(shape: tuple[int, ...], real: Any, complex_: Any, eps: float) -> list[float]:
    """The relative error of type 1, then of type 2."""
    random = np.random.default_rng(0)
    points = random.uniform(-np.pi, np.pi, (len(shape), POINTS)).astype(real)
    modes = np.indices(shape).reshape(len(shape), -1) - np.array(shape)[:, None] // 2
    matrix = np.exp(1j * modes.T @ points.astype(np.float64))
    found = []
    for kind, size, direct in ((1, (POINTS,), matrix), (2, shape, matrix.T)):
        data = (random.normal(size=size) + 1j * random.normal(size=size)).astype(complex_)
        plan = cufinufft.Plan(kind, shape, eps=eps, isign=1, dtype=complex_)
        plan.setpts(*map(cupy.asarray, points))
        result = plan.execute(cupy.asarray(data)).get().ravel()
        expected = direct @ data.ravel()
        found.append(float(np.linalg.norm(result - expected) / np.linalg.norm(expected)))
    return found


def main() -> int:
    print(libcufinufft.load_library())
    failed = False
    for real, complex_, eps in PRECISIONS:
        for shape in SHAPES:
            for kind, error in enumerate(errors(shape, real, complex_, eps), start=1):
                good = error < 10 * eps
                failed |= not good
                verdict = "ok" if good else "WRONG"
                print(f"{len(shape)}D type {kind} {complex_.__name__:<10} {error:.1e} {verdict}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
