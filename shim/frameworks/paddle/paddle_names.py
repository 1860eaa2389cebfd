"""Paddle's tensors, autograd graphs, layers and optimizers, for the agent."""

from __future__ import annotations

import sys
from typing import Any

from models import Namer
from objects import FRAMEWORK, from_module, is_a, members_of, table_in, tell
from tensors import Tensors


class Paddle(Tensors):
    child_table = "_sub_layers"
    is_tracked = False

    def __init__(self, paddle: Any) -> None:
        self.tensor = paddle.base.core.eager.Tensor
        self.kinds = (self.tensor,)
        self.modules = (paddle.nn.Layer,)
        self.parameters = (paddle.base.framework.EagerParamBase,)
        self.optimizers = (paddle.optimizer.Optimizer,)

    def address(self, tensor: Any) -> int:
        base = self.tensor
        if not is_a(tensor, base) or not base._is_initialized(tensor) or not base.is_dense(tensor):
            return 0
        place = base.place.__get__(tensor)
        return int(base.data_ptr(tensor)) if place.is_gpu_place() or place.is_custom_place() else 0

    def size(self, tensor: Any) -> int:
        return int(self.tensor._numel(tensor) * self.tensor.element_size(tensor))

    def name_all(self) -> None:
        version = from_module("paddle", "__version__")
        tell(FRAMEWORK, 0, "paddle", version if type(version) is str else "")
        PaddleNamer(self).run()

    def gradient(self, tensor: Any) -> Any:
        return self.tensor._grad_ivar(tensor) if is_a(tensor, self.parameters) else None

    def last_node(self, tensor: Any) -> Any:
        is_leaf = self.tensor.is_leaf.__get__(tensor)
        return None if is_leaf else self.tensor.grad_fn.__get__(tensor)

    def next_nodes(self, node: Any) -> list[Any]:
        return list(node.next_functions)


class PaddleNamer(Namer):
    def __init__(self, paddle: Paddle) -> None:
        super().__init__(paddle)
        self.tensor = paddle.tensor

    def is_trained(self, parameter: Any) -> bool:
        return not self.tensor.stop_gradient.__get__(parameter)

    def updated_by(self, optimizer: Any) -> list[tuple[Any, str]]:
        members = members_of(optimizer)
        found = []
        listed = dict.get(members, "_parameter_list")
        for each in listed if type(listed) is list else ():
            group = dict.get(each, "params") if is_a(each, dict) else [each]
            found += group if type(group) is list else []
        options = [key for key in ("amsgrad", "centered") if dict.get(members, f"_{key}") is True]
        return [(each, " ".join(options)) for each in found if is_a(each, self.tensor)]

    def state_of(self, optimizer: Any) -> list[tuple[Any, dict[Any, Any]]]:
        """State is filed under a parameter's own name, or under that of its float32 copy."""
        tables = table_in(optimizer, "_accumulators")
        found = []
        for parameter, _ in self.updated_by(optimizer):
            name = self.tensor.name.__get__(parameter)
            state = {"master_weight": dict.get(table_in(optimizer, "_master_weights"), name)}
            if is_a(state["master_weight"], self.tensor):
                name = self.tensor.name.__get__(state["master_weight"])
            state.update((key, dict.get(table, name)) for key, table in dict.items(tables))
            if any(value is not None for value in state.values()):
                found.append((parameter, state))
        return found


def find() -> Tensors | None:
    return Paddle(sys.modules["paddle"]) if from_module("paddle", "optimizer") else None
