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
    "humming": ("Humming", "#009e73"),
    "bitsandbytes": ("bitsandbytes", "#e69f00"),
    "dense": ("dense product", "#999999"),
}
MOST_ROWS = 512


def label(row: dict[str, Any]) -> str:
    rows = row["shape"][0]
    return (
        f"{rows} row{'s' * (rows > 1)}" if row["operation"] == "linear" else str(row["operation"])
    )


def subject(row: dict[str, Any]) -> str:
    matrix = " x ".join(map(str, row["shape"][-2:]))
    return f"{row['model']} layer, {row['dtype']}" if row["model"] else f"{matrix} {row['dtype']}"


def draw(axes: Any, figures: dict[str, Any]) -> None:
    """The file's first matrix or layer, in its first type."""
    first = figures["rows"][0]
    rows = [
        row
        for row in figures["rows"]
        if subject(row) == subject(first)
        and (row["operation"] != "linear" or row["shape"][0] <= MOST_ROWS)
    ]
    peers = [peer for peer in PEERS if any(peer in row["microseconds"] for row in rows)]
    height = 0.81 / len(peers)
    for slot, peer in enumerate(peers):
        name, colour = PEERS[peer]
        times = {
            i: row["microseconds"][peer]
            for i, row in enumerate(rows)
            if peer in row["microseconds"]
        }
        places = [i + height * (slot - (len(peers) - 1) / 2) for i in times]
        bars = axes.barh(places, list(times.values()), height, label=name, color=colour)
        axes.bar_label(bars, fmt="{:,.0f}", padding=2, fontsize=7)
    axes.set_yticks(range(len(rows)), map(label, rows))
    axes.invert_yaxis()
    axes.set_xscale("log")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.margins(x=0.15)
    axes.set_xlabel("µs, on a log scale; less is better")
    axes.set_title(f"{figures['hardware']}\n{subject(first)}, NF4", fontsize=10)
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
        ncols=len(PEERS),
        frameon=False,
    )
    figure.savefig(options.out, metadata={"Date": None} if options.out.suffix == ".svg" else None)


if __name__ == "__main__":
    main()
