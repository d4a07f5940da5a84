"""Sums bytes in device memory that comes from RMM."""

import ctypes

import libscratchpad

_sum = libscratchpad.load_library().scratchpad_sum
_sum.argtypes, _sum.restype = (ctypes.c_size_t, ctypes.c_int), ctypes.c_long


def fill_and_sum(size: int, value: int) -> int:
    return int(_sum(size, value))
