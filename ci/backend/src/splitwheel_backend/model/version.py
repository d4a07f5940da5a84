"""The version of splitwheel and of its backend, which are released together."""

from pathlib import Path

FILE = "VERSION"

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel or a copy has the file inside the package. A checkout has it at its root.
_FOLDER = _PACKAGE if (_PACKAGE / FILE).is_file() else _PACKAGE.parents[3]

VERSION = (_FOLDER / FILE).read_text(encoding="utf-8").strip()
