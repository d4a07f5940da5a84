"""Trains the installed lightgbm on the CPU and on a GPU, and compares their accuracy."""

import argparse
import sys

import liblightgbm
import lightgbm
import numpy as np

ROWS, FEATURES = 40_000, 20
TOLERANCE = 0.005


def accuracy(device: str) -> float:
    random = np.random.default_rng(0)
    x = random.normal(size=(ROWS, FEATURES))
    y = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + 0.3 * random.normal(size=ROWS) > 0
    half = ROWS // 2
    settings = {"objective": "binary", "device": device, "seed": 0, "verbose": -1}
    model = lightgbm.train(settings, lightgbm.Dataset(x[:half], y[:half]), num_boost_round=100)
    return float(np.mean((model.predict(x[half:]) > 0.5) == y[half:]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without-gpu", action="store_true")
    devices = ["cpu"] if parser.parse_args().without_gpu else ["cpu", "cuda"]
    scores = {device: accuracy(device) for device in devices}
    print(f"lightgbm {lightgbm.__version__} on {liblightgbm.variant()}: {scores}")
    return int(scores["cpu"] < 0.85 or abs(scores[devices[-1]] - scores["cpu"]) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
