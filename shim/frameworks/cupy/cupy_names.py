"""CuPy's arrays. This gives shapes to those that the pool's hook has missed."""

from __future__ import annotations

from typing import Any

from objects import expected_in, is_a, is_imported
from tensors import Tensors, tell_refused, tell_shape


class Cupy(Tensors):
    def __init__(self, array: Any) -> None:
        self.array = array
        self.kinds = (array,)

    def read(self, tensor: Any, name: str) -> Any:
        """The job may have a subclass."""
        return getattr(self.array, name).__get__(tensor)

    def address(self, tensor: Any) -> int:
        memory = self.read(tensor, "data") if is_a(tensor, self.array) else None
        return int(memory.ptr) if memory is not None else 0

    def size(self, tensor: Any) -> int:
        return int(self.read(tensor, "nbytes"))

    def name_all(self) -> None:
        for array in self.living():
            if self.read(array, "data") is None:
                tell_refused(self.read(array, "dtype"), self.read(array, "shape"))
            elif self.read(array, "base") is None and (address := self.address(array)):
                tell_shape(address, self.read(array, "dtype"), self.read(array, "shape"))


def find() -> Tensors | None:
    return Cupy(expected_in("cupy", "ndarray")) if is_imported("cupy") else None
