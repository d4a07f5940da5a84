import re
from pathlib import Path

import pytest

from .reference import assert_same, round_trip


def run_page(name, folder, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/pkg" / name).read_text(encoding="utf-8")
    monkeypatch.chdir(folder)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    return page, names


@pytest.mark.slow
def test_the_manuals_code_runs(tmp_path, monkeypatch):
    page, names = run_page("reference/python.md", tmp_path, monkeypatch)
    assert_same(names["pkg"].dequantize(names["q"]), round_trip(names["w"]))
    assert f"{names['w'].nbytes / 1e6:.1f} MB become {names['q'].nbytes / 1e6:.1f} MB" in page
    assert (tmp_path / "model.safetensors").exists()


@pytest.mark.slow
def test_the_pytorch_guides_code_runs(tmp_path, monkeypatch):
    names = run_page("how-to/pytorch.md", tmp_path, monkeypatch)[1]
    tokens, torch = names["tokens"], names["torch"]
    assert torch.equal(names["loaded"].eval()(tokens).logits, names["logits"])
    assert torch.equal(names["empty"].weight, names["layer"].weight)
