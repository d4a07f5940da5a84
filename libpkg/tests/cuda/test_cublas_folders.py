import re
import tomllib
from pathlib import Path

LIBRARY = Path(__file__).parents[2]


def test_the_library_looks_for_cublas_where_nvidias_wheels_put_it():
    facts = tomllib.loads((LIBRARY / "_backend/nvidia.toml").read_text())
    majors = facts["components"]["cublas"].values()
    folders = {major[system]["folder"] for major in majors for system in ("linux", "win32")}
    source = (LIBRARY / "src/cuda/cublas.cpp").read_text()
    assert set(re.findall(r'#define PKG_CUBLAS_FOLDER "\.\./\.\./(.*)/"', source)) == folders
