"""Draws the JSON of gpu.py and cpu.py as a picture, one panel a file. Needs matplotlib.

python pkg/benchmarks/plot.py gpu.json --out docs/pkg/explanation/performance-gpu.svg
"""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

PEERS = {
    "pkg": ("pkg", "#0072b2"),
    "bitsandbytes": ("bitsandbytes", "#e69f00"),
    "dense": ("dense product", "#999999"),
}
MOST_ROWS = 512


def label(row: dict[str, Any]) -> str:
    rows = row["shape"][0]
    return str(row["operation"] if len(row["shape"]) == 2 else f"{rows} row{'s' * (rows > 1)}")


def draw(axes: Any, figures: dict[str, Any]) -> None:
    """The file's first matrix and type."""
    first = figures["rows"][0]
    rows = [
        row
        for row in figures["rows"]
        if (row["shape"][-2:], row["dtype"]) == (first["shape"], first["dtype"])
        and (len(row["shape"]) == 2 or row["shape"][0] <= MOST_ROWS)
    ]
    for slot, (peer, (name, colour)) in enumerate(PEERS.items()):
        times = {
            i: row["microseconds"][peer]
            for i, row in enumerate(rows)
            if peer in row["microseconds"]
        }
        places = [i + 0.27 * (slot - 1) for i in times]
        bars = axes.barh(places, list(times.values()), 0.27, label=name, color=colour)
        axes.bar_label(bars, fmt="{:,.0f}", padding=2, fontsize=8)
    axes.set_yticks(range(len(rows)), map(label, rows))
    axes.invert_yaxis()
    axes.set_xscale("log")
    axes.margins(x=0.15)
    axes.set_xlabel("µs, on a log scale; less is better")
    shape = " x ".join(map(str, first["shape"]))
    axes.set_title(f"{figures['hardware']}\n{shape} {first['dtype']}, NF4", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", metavar="JSON")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    options = parser.parse_args()
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "pkg"})
    count = len(options.files)
    figure, panels = plt.subplots(
        1, count, figsize=(5.5 * count, 4.6), squeeze=False, layout="constrained"
    )
    for axes, file in zip(panels[0], options.files, strict=True):
        draw(axes, json.loads(file.read_text(encoding="utf-8")))
    figure.legend(
        *panels[0][0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=3,
        frameon=False,
    )
    figure.savefig(options.out, metadata={"Date": None} if options.out.suffix == ".svg" else None)


if __name__ == "__main__":
    main()
