"""Calls from many threads at once, on any Python.

This file needs only NumPy and pytest, so it also runs alone: `pytest --noconftest FILE`.
"""

import os
import pickle
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

THREADS = 8


def together(work):
    """The results of `work(index)` in threads that start at the same moment."""
    barrier = threading.Barrier(THREADS)

    def start(index):
        barrier.wait()
        return work(index)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(start, range(THREADS)))


def normal(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def everything(pkg, w, rows):
    """The bytes that each public operation gives."""
    q = pkg.quantize(w)
    stored = pkg.Quantized.from_bitsandbytes(q.to_bitsandbytes("w"), "w")
    copied = pickle.loads(pickle.dumps(stored.to("cpu")))
    arrays = q.codes, q.scales, pkg.dequantize(copied), pkg.linear(w[:rows], q, w[:, 0])
    return [array.tobytes() for array in arrays]


@pytest.fixture
def pkg():
    """Imported late, so that this file as a program can leave the import to its threads."""
    import pkg

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)  # with a GIL, threads then change places within a call
    yield pkg
    sys.setswitchinterval(interval)
    pkg.set_num_threads(None)


def test_threads_may_import_and_make_the_first_calls_and_the_gil_stays_as_it_was():
    # PYTHON_GIL=0 would keep the GIL off even for a module that asks for it.
    environment = {key: value for key, value in os.environ.items() if key != "PYTHON_GIL"}
    result = subprocess.run(
        [sys.executable, __file__], env=environment, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr
    gil = "off" if sysconfig.get_config_var("Py_GIL_DISABLED") else "on"
    assert result.stdout.strip() == f"{THREADS} threads agree, and the GIL is {gil}", result.stderr


def test_threads_may_share_weights_and_inputs(pkg):
    """The rows reach each CPU kernel, and the weights are large enough for the thread pool."""
    q, x, bias = pkg.quantize(normal((384, 1024))), normal((36, 1024), seed=1), normal(384)

    def work(index):
        return pkg.linear(x[: 1 + 5 * index], q, bias).tobytes(), pkg.dequantize(q).tobytes()

    serial = [{work(index)} for index in range(THREADS)]
    assert together(lambda index: {work(index) for _ in range(5)}) == serial


def test_short_calls_do_not_mix_their_results(pkg):
    """These spend nearly all their time in Python and the extension."""
    weights = [normal((2 + index, 64), seed=index) for index in range(THREADS)]
    serial = [everything(pkg, w, rows=2) for w in weights]

    def work(_):
        for _ in range(10):
            assert [everything(pkg, w, rows=2) for w in weights] == serial

    together(work)


def test_threads_may_be_the_first_to_export_an_array(pkg):
    w = normal((2, 64))
    want = pkg.quantize(w).codes.tobytes()
    barrier = threading.Barrier(THREADS, action=lambda: shared.append(w.copy()), timeout=120)
    shared = []

    def work(_):
        results = set()
        for turn in range(200):
            barrier.wait()
            results.add(pkg.quantize(shared[turn]).codes.tobytes())
        return results

    assert together(work) == [{want}] * THREADS
    # Every view has let go of its array, so each has as many references as one never exported.
    shared.append(w.copy())
    assert len({sys.getrefcount(array) for array in shared}) == 1


def test_threads_may_fill_parts_of_one_array(pkg):
    parts = [pkg.quantize(normal((64, 1024), seed=index)) for index in range(THREADS)]
    out = np.full((THREADS, 64, 1024), np.nan, np.float32)
    together(lambda index: pkg.dequantize(parts[index], out=out[index]))
    np.testing.assert_array_equal(out, [pkg.dequantize(q) for q in parts])


def test_the_thread_count_may_change_under_running_calls(pkg):
    w = normal((384, 1024))
    want, counts = everything(pkg, w, rows=12), (1, 2, 3, 5)

    def work(index):
        for turn in range(4):
            pkg.set_num_threads(counts[(index + turn) % len(counts)])
            assert everything(pkg, w, rows=12) == want
            assert pkg.get_num_threads() in counts

    together(work)


def test_each_thread_gets_the_librarys_message_for_its_own_error(pkg):
    def work(index):
        for _ in range(500):
            with pytest.raises(ValueError, match=f"count is -{index + 1};"):
                pkg._core.set_threads(-index - 1)  # the public functions refuse it before C can

    together(work)


def first_calls():
    w = normal((384, 1024))

    def work(_):
        import pkg

        return everything(pkg, w, rows=3)

    agreeing = together(work).count(work(None))
    gil = "on" if getattr(sys, "_is_gil_enabled", lambda: True)() else "off"
    print(f"{agreeing} threads agree, and the GIL is {gil}")


if __name__ == "__main__":
    first_calls()
