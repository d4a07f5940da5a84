"""Writes the parts of the manual that follow from the code. `ci/test --fix` runs it."""

import json
import re
from pathlib import Path

from splitwheel.audit.rules import Rule
from splitwheel_backend.model import settings

REFERENCE = Path(__file__).resolve().parents[1] / "docs" / "splitwheel" / "reference"


def generated() -> dict[Path, str]:
    """What each file should hold."""
    rows = [f"| `{rule.code}` | {rule.when} | {rule.others} | {rule.own} |\n" for rule in Rule]
    table = "| Code | When | Other people's wheels | Your own |\n|---|---|---|---|\n" + "".join(
        rows
    )
    audit = (REFERENCE / "audit.md").read_text(encoding="utf-8")
    audit, count = re.subn(r"(?m)^\| Code \| When \|.*\n(\|.*\n)+", lambda _: table, audit)
    if count != 1:
        raise SystemExit("audit.md needs exactly one table whose first columns are Code and When.")
    schema = json.dumps(settings.json_schema(), indent=2) + "\n"
    return {REFERENCE / "audit.md": audit, REFERENCE / "splitwheel.schema.json": schema}


if __name__ == "__main__":
    for file, text in generated().items():
        file.write_text(text, encoding="utf-8", newline="\n")
