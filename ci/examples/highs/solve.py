"""Solves a linear program by the simplex method and by PDLP, which CUDA variants run on a GPU."""

import argparse
import sys

import highspy
import libhighspy
import numpy as np

SOURCES, SINKS = 40, 60
TOLERANCE = 1e-4


def cheapest_transport(solver: str) -> float:
    random = np.random.default_rng(0)
    model = highspy.Highs()
    model.setOptionValue("solver", solver)
    model.setOptionValue("output_flag", solver == "pdlp")  # its log names the device
    sent = model.addVariables(SOURCES, SINKS)
    model.addConstrs(sent.sum(axis=1) <= random.uniform(2, 4, SOURCES))
    model.addConstrs(sent.sum(axis=0) >= random.uniform(0.5, 1.5, SINKS))
    model.minimize((random.uniform(1, 10, (SOURCES, SINKS)) * sent).sum())
    if model.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        sys.exit(f"{solver} ended with {model.getModelStatus()}")
    return float(model.getObjectiveValue())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without-gpu", action="store_true")
    if libhighspy.variant() == "cpu" and not parser.parse_args().without_gpu:
        sys.exit("The cpu variant was chosen. `python -m libhighspy` says why.")
    exact, found = map(cheapest_transport, ("simplex", "pdlp"))
    print(f"On {libhighspy.variant()}: simplex {exact:.6f}, PDLP {found:.6f}")
    return int(abs(found - exact) > TOLERANCE * exact)


if __name__ == "__main__":
    sys.exit(main())
