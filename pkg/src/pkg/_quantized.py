"""The quantised form of an array."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, final

from . import _arguments, _checks, _core
from ._core import View
from ._frameworks import Framework, framework_of

_PICKLE_VERSION = 1


@final
class Quantized:
    """4-bit codes and their scales, with what is needed to decode them.

    The attributes are read-only. The two arrays are shared with the caller, not copied, so they
    are checked again whenever they are used.

    Args:
        codes: uint8, two values to a byte, the first in the high nibble.
        scales: float32, one to a block, of the same framework and device as `codes`.
        shape: the shape of the array that they stand for.
        format: "nf4" or "fp4".
        block_size: a power of two from 32 to 4096.
        dtype: what `dequantize` gives by default.
    """

    __module__ = "pkg"  # pickles name the class by its public path
    __slots__ = (
        "__weakref__",
        "_block_size",
        "_codes",
        "_dtype",
        "_format",
        "_scales",
        "_shape",
    )

    def __init__(
        self,
        codes: Any,
        scales: Any,
        shape: Iterable[int],
        format: str = "nf4",
        block_size: int = 64,
        dtype: object = "float32",
    ) -> None:
        self._shape = _arguments.shape(shape)
        self._format = _arguments.format_name(format)
        self._block_size = _arguments.block_size(block_size)
        self._dtype = _arguments.dtype_name(dtype)
        framework = framework_of(codes, "codes")
        if framework_of(scales, "scales") is not framework:
            raise TypeError("codes and scales must be arrays of the same framework")
        if getattr(scales, "requires_grad", False):
            raise _checks.no_gradient()
        code_bytes, scale_count = _core.sizes(math.prod(self._shape), self._block_size)
        self._codes, device = self._adopt(framework, codes, "codes", "uint8", code_bytes)
        self._scales, other = self._adopt(framework, scales, "scales", "float32", scale_count)
        if device != other:
            raise ValueError(
                f"codes are on {_arguments.device_name(device)} but scales are on "
                f"{_arguments.device_name(other)}; move them to one device"
            )

    def _adopt(
        self, framework: Framework, array: Any, label: str, dtype: str, count: int
    ) -> tuple[Any, int]:
        view = framework.view(array)
        if view.dtype != dtype:
            raise TypeError(f"{label} must be {dtype}, not {array.dtype}")
        if view.count != count:
            raise ValueError(
                f"shape {self._shape} in blocks of {self._block_size} needs {count} {label}, "
                f"not {view.count}"
            )
        if not view.dense:
            array = framework.dense(array)
        return array if len(view.shape) == 1 else framework.flat(array), view.device

    @classmethod
    def _trusted(
        cls, codes: Any, scales: Any, shape: tuple[int, ...], format: str, size: int, dtype: str
    ) -> "Quantized":
        self = cls.__new__(cls)
        self._codes, self._scales, self._shape = codes, scales, shape
        self._format, self._block_size, self._dtype = format, size, dtype
        return self

    def _borrow(self) -> tuple[Framework, View, View]:
        framework = framework_of(self._codes, "codes")
        if getattr(self._scales, "requires_grad", False):
            raise _checks.no_gradient()
        return framework, framework.borrow(self._codes), framework.borrow(self._scales)

    def _checked(self) -> "Quantized":
        """The same, validated afresh: the arrays may have been changed in place."""
        return self._with(self._codes, self._scales)

    def _with(self, codes: Any, scales: Any) -> "Quantized":
        return Quantized(codes, scales, self._shape, self._format, self._block_size, self._dtype)

    @property
    def codes(self) -> Any:
        """One-dimensional uint8: two values to a byte, the first in the high nibble."""
        return self._codes

    @property
    def scales(self) -> Any:
        """One-dimensional float32: the largest magnitude in each block."""
        return self._scales

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the original array."""
        return self._shape

    @property
    def format(self) -> str:
        """Either "nf4" or "fp4"."""
        return self._format

    @property
    def block_size(self) -> int:
        """How many consecutive values share a scale."""
        return self._block_size

    @property
    def dtype(self) -> str:
        """The name of the original array's type: "float32", "float16" or "bfloat16"."""
        return self._dtype

    @property
    def nbytes(self) -> int:
        """The size of the codes and the scales together."""
        code_bytes, scale_count = _core.sizes(math.prod(self._shape), self._block_size)
        return code_bytes + 4 * scale_count

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda:N"."""
        return _arguments.device_name(framework_of(self._codes, "codes").view(self._codes).device)

    def to(self, device: object) -> "Quantized":
        """The same weights on `device`. Arrays that are already there are shared.

        "cpu", "cuda" and "cuda:N" keep the framework where they can: CuPy becomes NumPy on the
        CPU, and NumPy becomes CuPy, PyTorch or JAX on a GPU (the first that is imported, or else
        installed). A framework's own device object, as in `q.to(x.device)`, selects that framework.
        """
        from ._devices import resolve

        source = framework_of(self._codes, "codes")
        target, place = resolve(device, source)
        checked = self._checked()
        parts = ((checked._codes, "uint8"), (checked._scales, "float32"))
        if target is source:
            return self._with(*(source.move(part, place) for part, _ in parts))
        return self._with(
            *(target.from_bytes(source.to_bytes(part), dtype, place) for part, dtype in parts)
        )

    @classmethod
    def from_bitsandbytes(cls, tensors: Mapping[str, Any], name: str) -> "Quantized":
        """Open the 4-bit weight `name`, such as "layer.weight", of a bitsandbytes checkpoint.

        `tensors` is a mapping as safetensors loads it, or a state dict, of any framework. The codes
        are shared with it; nested scales are expanded to float32.
        """
        from ._bitsandbytes import read

        return read(tensors, name)

    def to_bitsandbytes(self, name: str) -> dict[str, Any]:
        """The four tensors that bitsandbytes stores for a weight called `name`."""
        from ._bitsandbytes import write

        return write(self._checked(), name)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": _PICKLE_VERSION,
            "codes": self._codes,
            "scales": self._scales,
            "shape": self._shape,
            "format": self._format,
            "block_size": self._block_size,
            "dtype": self._dtype,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = dict(state)
        version = fields.pop("version", None)
        if version != _PICKLE_VERSION:
            raise ValueError(
                f"this Quantized was pickled in format {version!r}, and this pkg reads format "
                f"{_PICKLE_VERSION}; upgrade pkg"
            )
        Quantized.__init__(self, **fields)

    def __repr__(self) -> str:
        try:
            device = f", device={self.device!r}"
        except (TypeError, ValueError):  # traced, sharded or freed arrays have no one device
            device = ""
        return (
            f"Quantized(shape={self._shape}, format={self._format!r}, "
            f"block_size={self._block_size}, dtype={self._dtype!r}{device})"
        )
