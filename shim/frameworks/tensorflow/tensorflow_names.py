"""TensorFlow's eager tensors, for the search for what keeps them."""

from __future__ import annotations

from typing import Any

from native import dlpack_address
from objects import expected_in, from_module, is_imported, members_of
from tensors import Tensors, bytes_of


class TensorFlow(Tensors):
    raises_late = True

    def __init__(self, tensor: Any, to_dlpack: Any) -> None:
        self.tensor = tensor
        self.kinds = (tensor,)
        self.to_dlpack = to_dlpack

    def address(self, tensor: Any) -> int:
        if type(tensor) is not self.tensor or "/device:GPU:" not in tensor.backing_device:
            return 0
        try:
            return dlpack_address(self.to_dlpack(tensor))
        except Exception as error:  # a variable's handle, or another type that DLPack lacks
            # One from a deeper frame is from a signal handler of the job's, which must get it.
            if error.__traceback__ and error.__traceback__.tb_next:
                raise
            return 0

    def size(self, tensor: Any) -> int:
        return bytes_of(tensor._shape_tuple(), 1)


def find() -> Tensors | None:
    # In asynchronous mode, a tensor may still be waiting for a thread that needs the GIL.
    context = members_of(from_module("tensorflow.python.eager.context", "_context"))
    if not is_imported("tensorflow") or context.get("_default_is_async"):
        return None
    tensor = expected_in("tensorflow.python.framework.ops", "EagerTensor")
    return TensorFlow(tensor, expected_in("tensorflow.python._pywrap_tfe", "TFE_ToDlpackCapsule"))
