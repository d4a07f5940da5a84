"""The content of nvidia.toml. A library wheel gets this module as a literal."""

import tomllib
from pathlib import Path
from typing import Any

NVIDIA: dict[str, Any] = tomllib.loads(Path(__file__).with_name("nvidia.toml").read_text("utf-8"))
