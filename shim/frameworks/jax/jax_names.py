"""JAX's arrays, for the search for what keeps them."""

from __future__ import annotations

from typing import Any

from native import last_handle
from objects import expected_in, is_a, is_imported
from tensors import Tensors


class Jax(Tensors):
    files_called = ("/jax/_src/array.py",)

    def __init__(self, array: Any) -> None:
        self.array = array
        self.kinds = (array,)

    def address(self, tensor: Any) -> int:
        """The question goes to the plugin, and the shim notes the buffer that it is about."""
        last_handle()
        return 0 if self.array.is_deleted(tensor) else last_handle()

    def addresses(self, tensor: Any) -> list[int]:
        if not is_a(tensor, self.array) or not self.address(tensor):
            return []
        return list(filter(None, map(self.address, tensor._arrays)))


def find() -> Tensors | None:
    return Jax(expected_in("jax._src.array", "ArrayImpl")) if is_imported("jax") else None
