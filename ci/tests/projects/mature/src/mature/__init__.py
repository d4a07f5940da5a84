import ctypes
from importlib import resources

from ._built import VERSION
from ._version import __version__

path = resources.files(__name__) / "libmature.so"
if not path.is_file():
    raise ImportError(f"{path} is missing")
lib = ctypes.CDLL(str(path))


def main():
    print(__version__, VERSION, lib.mature_answer())
