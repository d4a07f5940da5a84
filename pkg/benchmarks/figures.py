"""What cpu.py and gpu.py share: cold inputs, a row of figures, and the JSON that plot.py reads."""

import itertools
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

COLD_BYTES = 512 << 20  # every input comes round again only after this much other data

Call = Callable[[], object]


@dataclass(frozen=True)
class Row:
    operation: str
    shape: list[int]
    dtype: str
    # "copy" is the time in which a plain copy moves the bytes that the operation must move.
    microseconds: dict[str, float]
    model: str = ""  # if set, the row is a whole layer of this model, and `shape` is only the rows

    @property
    def label(self) -> str:
        if self.operation != "linear":
            return self.operation
        return f"linear, {self.shape[0]} row{'s' * (self.shape[0] > 1)}"


def ring(make: Callable[[], Any], size: int) -> Iterator[Any]:
    """Endless turns through separate objects of `size` bytes, too many for any cache."""
    return itertools.cycle([make() for _ in range(max(2, -(-COLD_BYTES // size)))])


def save(file: Path, hardware: str, rows: list[Row], overhead: object) -> None:
    figures = {
        "hardware": hardware,
        "rows": [asdict(row) for row in rows],
        "overhead_microseconds": overhead,
    }
    file.write_text(json.dumps(figures, indent=2) + "\n")
