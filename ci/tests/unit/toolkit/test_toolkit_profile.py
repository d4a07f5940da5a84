"""The reader of nvcc.profile, against the real nvcc and on any text."""

import re
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

import support
from splitwheel.toolkit import nvcc, provision
from splitwheel_backend.model import platforms
from support import toolkits as fake

NAMES = st.sampled_from(["ONE", "TWO"])
WORDS = st.sampled_from(["a", "b/c", "-I", "$(ONE)", "$(TWO)x", "$(_SPACE_)", '"q r"'])
ASSIGNMENTS = st.tuples(NAMES, st.sampled_from(["=", "?=", "+=", "=+"]), WORDS).map(" ".join)


def test_operators_agree_with_nvcc(tmp_path):
    real = provision.toolkit("12.9", platforms.native(), ()).path
    (tmp_path / "nvcc").symlink_to(real)

    @given(st.lists(ASSIGNMENTS, max_size=6))
    def check(lines):
        text = "\n".join(["ONE = 1", "# ONE = comment", "TWO ?= 2", *lines, ""])
        fake.write(tmp_path / "nvcc.profile", text)
        said = support.run(tmp_path / "nvcc", "-v", "x", check=False).stderr
        theirs = dict(re.findall(r"^#\$ (ONE|TWO)=(.*)$", said, re.MULTILINE))
        assert nvcc.evaluate(text, {"_SPACE_": " "}) == {"_SPACE_": " ", **theirs}

    check()


@given(
    text=st.text() | st.lists(WORDS | st.sampled_from(["\nINCLUDES =", " ", '"', "/"])).map("".join)
)
def test_any_text_gives_only_absolute_folders(tmp_path_factory, text):
    home = tmp_path_factory.getbasetemp() / "profile"
    fake.write(home / "nvcc.profile", text)
    profile = nvcc.profile(home, platforms.named("linux-x86_64"))
    assert all(Path(each).is_absolute() for found in vars(profile).values() for each in found)
