import ctypes

__version__: str
VARIANT: str

def load() -> ctypes.CDLL: ...
