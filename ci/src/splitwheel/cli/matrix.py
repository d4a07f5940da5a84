"""`splitwheel matrix`."""

import json
import sys
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table

from splitwheel import config, nvidia, plan
from splitwheel.cli.options import JsonOption, ProjectOption
from splitwheel.cli.output import out
from splitwheel.plan import Target
from splitwheel.templates.backend import facts
from splitwheel.templates.backend.naming import cuda_major


def matrix(project: ProjectOption = Path(), as_json: JsonOption = False) -> None:
    """List the pairs of wheels that the project builds, with their GPUs and driver floors."""
    loaded = config.load(project)
    rows = [_row(target) for target in plan.matrix(loaded)]
    if as_json:
        # One line and no other key, so that GitHub Actions takes it as a job's matrix.
        sys.stdout.write(json.dumps({"include": rows}) + "\n")
        return
    titles = ("Platform", "Variant", "Toolkit", "Driver", "Machine code", "PTX", "GPUs")
    table = Table(*titles, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(
            row["platform"],
            row["variant"],
            row["toolkit"] or "-",
            f">= {row['driver']}" if row["driver"] else "-",
            " ".join(row["sass"]) or "-",
            " ".join(row["ptx"]) or "-",
            _describe(row["gpus"]),
        )
    out.print(table)
    out.print(f"{loaded.library.name} and {loaded.thin.name} {loaded.version}: {len(rows)} pairs.")


def _row(target: Target) -> dict[str, Any]:
    architectures = target.settings.architectures
    sass, ptx = facts.split_architectures(architectures)
    major = cuda_major(target.variant)
    return {
        "variant": target.variant,
        "platform": target.platform.name,
        "runner": target.platform.github_runner,
        "library": target.library_name,
        "thin": target.thin_name,
        "toolkit": target.toolkit,
        "driver": nvidia.driver_floor(major, target.platform.system) if major else None,
        "sass": sass,
        "ptx": ptx,
        "gpus": [
            {"name": generation.name, "capability": generation.capability, "by": how}
            for generation in nvidia.GENERATIONS
            if (how := nvidia.coverage(architectures, generation.sm)) != "none"
        ],
    }


def _describe(gpus: list[dict[str, str]]) -> str:
    parts = []
    for how, label in (("native", ""), ("ptx", "by PTX: ")):
        if names := dict.fromkeys(gpu["name"] for gpu in gpus if gpu["by"] == how):
            parts.append(label + ", ".join(names))
    return "; ".join(parts) or "-"
