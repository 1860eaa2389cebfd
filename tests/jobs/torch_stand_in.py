"""As much of PyTorch as the agent reads, for the versions of Python that have none installed."""

import contextlib
import sys
from types import ModuleType, SimpleNamespace

from gpu import start

cuda = start()


class Tensor:
    __slots__ = ("address", "size")
    is_cuda = is_leaf = property(lambda _: True)
    is_sparse = property(lambda _: False)
    grad_fn = grad = property(lambda _: None)

    def __init__(self, size):
        self.address, self.size = cuda.get("cuMemAlloc_v2", size), size

    def data_ptr(self):
        return self.address

    def numel(self):
        return self.size

    def element_size(self):
        return 1


torch = sys.modules["torch"] = ModuleType("torch")
torch.Tensor = Tensor
torch._C = SimpleNamespace(TensorBase=Tensor, DisableTorchFunction=contextlib.nullcontext)
torch._C._FunctionBase = type("_FunctionBase", (), {})
torch.nn = SimpleNamespace(Module=type("Module", (), {}), Parameter=type("Parameter", (), {}))
torch.optim = SimpleNamespace(Optimizer=type("Optimizer", (), {}))
