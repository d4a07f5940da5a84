from typing import final

VARIANT: str

@final
class View:
    dense: bool  # contiguous, aligned, and holding the values as they are
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str | None: ...  # None for a type that pkg has no use for
    @property
    def count(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def device(self) -> int: ...  # -1 for the CPU
    @property
    def address(self) -> int: ...
    def tobytes(self) -> bytes: ...

def from_buffer(array: object, dtype: str | None) -> View: ...
def from_dlpack(capsule: object, bfloat16: bool = False) -> View: ...
def table(format: str) -> bytes: ...
def sizes(count: int, block_size: int) -> tuple[int, int]: ...
def quantize(
    w: View, codes: View, scales: View, format: str, block_size: int, stream: int
) -> None: ...
def dequantize(
    codes: View, scales: View, out: View, format: str, block_size: int, stream: int
) -> None: ...
def workspace_size(
    x: View, rows: int, out_features: int, in_features: int, block_size: int
) -> int: ...
def linear(
    x: View,
    codes: View,
    scales: View,
    bias: View | None,
    y: View,
    workspace: View | None,
    rows: int,
    out_features: int,
    in_features: int,
    format: str,
    block_size: int,
    stream: int,
) -> None: ...
def unnest(indices: View, table: View, scales: View, block_size: int, offset: float) -> bytes: ...
