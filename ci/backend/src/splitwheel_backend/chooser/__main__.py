import runpy

from . import _package

if __name__ == "__main__":
    runpy.run_module(_package.__name__, run_name="__main__")
