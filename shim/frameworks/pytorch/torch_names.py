"""PyTorch's tensors, autograd graphs, modules and optimizers, for the agent."""

from __future__ import annotations

import gc
import itertools
import sys
from types import GetSetDescriptorType
from typing import TYPE_CHECKING, Any

from models import Namer
from objects import (
    FRAMEWORK,
    PARAMETER,
    class_members,
    class_name,
    from_module,
    instances,
    is_a,
    members_of,
    table_in,
    tell,
)
from tensors import Tensors

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from models import Tree

# The buffers in which GPTQ, AWQ and the like keep a layer's weights.
QUANTISED_BUFFERS = ("qweight", "qzeros", "scales", "g_idx", "weight_packed", "weight_scale")


def ask_node(node: Any, name: str) -> Any:
    """The node of a custom function is of the job's class, so this asks PyTorch's base."""
    base = type.__dict__["__mro__"].__get__(type(node))[-2]
    getter = type.__dict__["__dict__"].__get__(base).get(name)
    return getter.__get__(node) if getter is not None else None


class Torch(Tensors):
    child_table = "_modules"
    backward_files = "/torch/autograd/"

    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.tensor = getattr(torch._C, "TensorBase", None) or torch._C._TensorBase
        self.kinds = (self.tensor,)
        self.modules = (torch.nn.Module,)
        self.parameters = (torch.nn.Parameter,)
        self.optimizers = (torch.optim.Optimizer,)
        self.nodes = (torch._C._FunctionBase,)
        saved = getattr(getattr(torch._C, "_autograd", None), "SavedTensor", None)
        self.reads_graphs = hasattr(saved, "data")
        self.wrapper_types: dict[int, bool] = {}
        self.getters: dict[int, list[Any]] = {}  # of a node's saved tensors, by the id of its type

    def is_wrapper(self, tensor: Any) -> bool:
        """Distributed, quantised and fake tensors have no memory of their own."""
        kind = type(tensor)
        if id(kind) not in self.wrapper_types:
            bases = type.__dict__["__mro__"].__get__(kind)
            self.wrapper_types[id(kind)] = any(
                "__torch_dispatch__" in type.__dict__["__dict__"].__get__(base)
                for base in itertools.takewhile(lambda base: base is not self.torch.Tensor, bases)
            )
        return self.wrapper_types[id(kind)]

    def address(self, tensor: Any) -> int:
        if not issubclass(type(tensor), self.tensor) or self.is_wrapper(tensor):
            return 0
        if not self.tensor.is_cuda.__get__(tensor) or self.tensor.is_sparse.__get__(tensor):
            return 0
        try:
            return int(self.tensor.data_ptr(tensor))
        except RuntimeError:  # it has no storage
            return 0

    def size(self, tensor: Any) -> int:
        return int(self.tensor.numel(tensor) * self.tensor.element_size(tensor))

    def name_all(self) -> None:
        version = from_module("torch.version", "__version__")
        tell(FRAMEWORK, 0, "torch", version if type(version) is str else "")
        TorchNamer(self).run()

    def ask(self, question: Callable[[Tensors], None]) -> None:
        # torch.compile would try to compile the frames below, because they hold tensors.
        compiler = getattr(getattr(self.torch._C, "_dynamo", None), "eval_frame", None)
        compile_frame = compiler.set_eval_frame(None) if compiler else None
        try:
            with self.torch._C.DisableTorchFunction():
                question(self)
        finally:
            if compiler:
                compiler.set_eval_frame(compile_frame)

    def gradient(self, tensor: Any) -> Any:
        try:
            return self.tensor.grad.__get__(tensor) if self.tensor.is_leaf.__get__(tensor) else None
        except RuntimeError:  # of a view whose base has changed
            return None

    def last_node(self, tensor: Any) -> Any:
        try:
            return self.tensor.grad_fn.__get__(tensor)
        except RuntimeError:  # likewise
            return None

    def next_nodes(self, node: Any) -> list[Any]:
        return [edge[0] for edge in ask_node(node, "next_functions") or ()]

    def number_of(self, node: Any) -> int:
        return int((ask_node(node, "_sequence_nr") or int)())

    def saved_by(self, node: Any) -> Iterator[Any]:
        """As they are stored: to unpack them would run the job's hooks."""
        if id(type(node)) not in self.getters:
            self.getters[id(type(node))] = [
                getter
                for name, getter in class_members(type(node))
                if type(getter) is GetSetDescriptorType and name.startswith("_raw_saved_")
            ]
        for getter in self.getters[id(type(node))]:
            try:
                saved = getter.__get__(node)
                for each in saved if type(saved) is tuple else [saved]:
                    if each is not None:
                        yield from (each.data, each.unpack_hook)
            except RuntimeError:  # a backward pass has freed them
                continue


def find_shards() -> dict[int, Any]:
    """While FSDP2 runs a module, a gathered copy stands in for each shard. By the copy's id."""
    shards = {}
    for package in ("fsdp._fully_shard", "_composable.fsdp"):
        if kind := from_module(f"torch.distributed.{package}._fsdp_param", "FSDPParam"):
            for members in map(members_of, instances(kind)):
                if "_unsharded_param" in members:
                    shards[id(members["_unsharded_param"])] = members.get("sharded_param")
    return shards


class TorchNamer(Namer):
    def __init__(self, torch: Torch) -> None:
        super().__init__(torch)
        self.torch = torch
        self.shards = find_shards()

    def is_trained(self, parameter: Any) -> bool:
        return bool(self.torch.tensor.requires_grad.__get__(parameter))

    def updated_by(self, optimizer: Any) -> Iterator[tuple[Any, str]]:
        groups = dict.get(members_of(optimizer), "param_groups")
        for group in groups if type(groups) is list else ():
            settings = dict(dict.items(group)) if issubclass(type(group), dict) else {}
            plain = {
                key: value for key, value in settings.items() if type(value) in (bool, int, float)
            }
            options = [
                key for key in ("momentum", "amsgrad", "centered", "fused") if plain.get(key)
            ]
            if plain.get("foreach") is False:
                options.append("single")
            parameters = settings.get("params")
            for parameter in parameters if type(parameters) is list else ():
                yield parameter, " ".join(options)

    def state_of(self, optimizer: Any) -> list[tuple[Any, dict[Any, Any]]]:
        states = dict.items(table_in(optimizer, "state"))
        return [(parameter, state if is_a(state, dict) else {}) for parameter, state in states]

    def parts(self, tensor: Any) -> list[tuple[str, Any]]:
        if not is_a(tensor, self.torch.tensor):
            return []
        members = members_of(tensor)
        if self.torch.is_wrapper(tensor):
            # DTensor has its shard in a slot.
            names = {id(value): f".{key}" for key, value in members.items() if type(key) is str}
            inner = [*gc.get_referents(tensor), *members.values()]
            found = list({id(each): (names.get(id(each), ""), each) for each in inner}.values())
        else:
            # bitsandbytes keeps scales beside a weight, and may quantise the scales too.
            state = members_of(members.get("quant_state"))
            found = [
                ("", tensor),
                (".SCB", members.get("SCB")),
                (".absmax", state.get("absmax")),
                (".code", state.get("code")),
                (".state2.absmax", members_of(state.get("state2")).get("absmax")),
                (".state2.code", members_of(state.get("state2")).get("code")),
            ]
        return [(name, part) for name, part in found if self.torch.address(part)]

    def weights(self, module: Any) -> list[tuple[str, Any]]:
        """Its own parameters that are on a GPU, and the buffers that stand for parameters."""
        found = self.members(module, "_parameters")
        buffers = self.members(module, "_buffers")
        found += [(name, buffer) for name, buffer in buffers if name in QUANTISED_BUFFERS]
        found = [(name, self.shards.get(id(weight), weight)) for name, weight in found]
        return [(name, weight) for name, weight in found if self.parts(weight)]

    def only_borrows(self, root: Any) -> bool:
        """torch.compile makes such graphs."""
        return "GraphModule" in class_name(root) or class_name(root) == "FakeRootModule"

    def options_of(self, tree: Tree) -> str:
        is_view = any(members_of(m).get("gradient_as_bucket_view") is True for _, m in tree)
        return " bucket_view" if is_view else ""

    def name_more(self, module: Any, prefix: str) -> None:
        # From its first call on, an 8-bit layer of bitsandbytes has its scales here.
        scales = members_of(members_of(module).get("state")).get("SCB")
        self.name(PARAMETER, scales, f"{prefix}weight.SCB", "", "frozen")


def find() -> Tensors | None:
    return Torch(sys.modules["torch"]) if from_module("torch", "optim") else None
