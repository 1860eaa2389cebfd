"""Numba's arrays. Each is one block from the driver, whose shape this gives if it has none."""

from __future__ import annotations

from typing import Any

from objects import expected_in, from_module, is_a, is_imported, members_of
from tensors import Tensors, bytes_of, tell_shape


def layout_of(array: Any) -> tuple[Any, tuple[int, ...]]:
    """Its type and its shape. A managed or a mapped array has them from NumPy's class."""
    host = from_module("numpy", "ndarray")
    if is_a(array, host):
        return host.dtype.__get__(array), host.shape.__get__(array)
    return members_of(array)["dtype"], members_of(array)["shape"]


class Numba(Tensors):
    files_called = ("/cudadrv/driver.py",)
    raises_late = True

    def __init__(self, array: type) -> None:
        self.kinds = (array,)

    def address(self, tensor: Any) -> int:
        memory = members_of(tensor).get("gpu_data") if is_a(tensor, self.kinds) else None
        return int(memory.device_ctypes_pointer.value or 0) if memory is not None else 0

    def size(self, tensor: Any) -> int:
        dtype, shape = layout_of(tensor)
        return bytes_of(shape, dtype.itemsize)

    def name_all(self) -> None:
        # A block takes the first shape that it is given, and a slice is smaller than its array.
        arrays = sorted(filter(self.address, self.living()), key=self.size, reverse=True)
        for array in arrays:
            tell_shape(self.address(array), *layout_of(array))


def find() -> Tensors | None:
    if not is_imported("numba.cuda"):
        return None
    return Numba(expected_in("numba.cuda.cudadrv.devicearray", "DeviceNDArrayBase"))
