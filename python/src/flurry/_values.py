"""One tensor of the user's model, whichever library holds it, and NumPy's kind of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flurry._library import InvalidError

# NumPy and PyTorch agree on the names on the left. Those on the right are safetensors'.
TYPES = {"float16": "F16", "bfloat16": "BF16", "float32": "F32", "float64": "F64", "bool": "BOOL"} | {
    f"{word}{bits}": f"{word[0].upper()}{bits}" for word in ("int", "uint") for bits in (8, 16, 32, 64)
}

Reader = Callable[[int, int], None]  # fills the bytes at this address, of this number


class Span(NamedTuple):
    """The memory from a tensor's first byte to past its last."""

    device: str
    start: int
    end: int
    full: bool  # the tensor has no gaps
    strides: tuple[int, ...]


class Packed(NamedTuple):
    """Row-major values in main memory, which last as long as `owner` does."""

    address: int
    size: int
    owner: object


def find_span(
    device: str, address: int, shape: tuple[int, ...], strides: tuple[int, ...], width: int
) -> Span | None:
    """The strides are in bytes."""
    if address == 0 or 0 in shape:
        return None
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    start = address + sum(reach for reach in reaches if reach < 0)
    end = address + sum(reach for reach in reaches if reach > 0) + width
    return Span(device, start, end, end - start == width * int(np.prod(shape)), strides)


class Value(ABC):
    """`dtype` is a key of TYPES: the job's type, which a tensor that the user has replaced may have lost."""

    dtype: str
    shape: tuple[int, ...]
    device = "cpu"
    learns = False

    @abstractmethod
    def span(self) -> Span | None: ...

    @abstractmethod
    def load(self, dtype: str, read: Reader) -> None: ...

    @abstractmethod
    def pack(self, dtype: str) -> Packed: ...

    def stamp(self) -> Hashable | None:
        """Something that changes when the values do, if there is such a thing and loading costs enough."""
        return None


class Array(Value):
    def __init__(self, name: str, value: object, replace: Callable[[NDArray[Any]], None]) -> None:
        if not isinstance(value, np.ndarray | np.generic | int | float):
            raise InvalidError(f"{name} is a {type(value).__name__}, not an array or a tensor")
        self._array: NDArray[Any] = np.asarray(value)
        self._writable = isinstance(value, np.ndarray) and value.flags.writeable
        self._replace = replace
        self.dtype, self.shape = self._array.dtype.name, self._array.shape

    def span(self) -> Span | None:
        array = self._array
        if not self._writable:  # it is about to be replaced, and then shares nothing
            return None
        return find_span(self.device, array.ctypes.data, self.shape, array.strides, array.itemsize)

    def load(self, dtype: str, read: Reader) -> None:
        array = self._array
        if self._writable and array.flags.c_contiguous and array.dtype == dtype:
            read(array.ctypes.data, array.nbytes)
            return
        packed = np.empty(self.shape, dtype)
        read(packed.ctypes.data, packed.nbytes)
        if self._writable:
            np.copyto(array, packed, casting="unsafe")
        else:  # such as the NumPy scalar that arithmetic makes of a 0-d array
            self._replace(packed)

    def pack(self, dtype: str) -> Packed:
        packed = np.asarray(self._array, dtype, order="C")
        return Packed(packed.ctypes.data, packed.nbytes, packed)
