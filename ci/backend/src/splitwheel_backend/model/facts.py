"""The content of nvidia.toml. A library wheel gets this module as a literal."""

from pathlib import Path
from typing import Any

from splitwheel_backend.model import files

NVIDIA: dict[str, Any] = files.toml(Path(__file__).with_name("nvidia.toml"))
