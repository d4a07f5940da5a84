import re
from pathlib import Path

import pytest

from .reference import assert_same, round_trip


@pytest.mark.slow
def test_the_manuals_code_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/pkg/reference/python.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert_same(names["pkg"].dequantize(names["q"]), round_trip(names["w"]))
    assert f"{names['w'].nbytes / 1e6:.1f} MB become {names['q'].nbytes / 1e6:.1f} MB" in page
    assert (tmp_path / "model.safetensors").exists()
