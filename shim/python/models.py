"""Names the modules, parameters, gradients and optimizer state of a framework that has them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from objects import (
    BUFFER,
    GRADIENT,
    MODEL,
    MODULE,
    OPTIMIZER,
    PARAMETER,
    class_name,
    instances,
    labels,
    members_of,
    table_in,
    tell,
)

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from tensors import Tensors

    Tree = list[tuple[str, Any]]  # modules with their paths, the root first


class Namer:
    """A framework's subclass fills in the first three methods, and may refine the next five."""

    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors
        self.optimizers = instances(*tensors.optimizers)
        self.names: dict[int, str] = {}  # of the parameters, by id
        self.updaters: dict[int, tuple[str, str]] = {}

    def is_trained(self, parameter: Any) -> bool:
        raise NotImplementedError

    def updated_by(self, optimizer: Any) -> Iterable[tuple[Any, str]]:
        """Its parameters, each with the options that bear on its state."""
        raise NotImplementedError

    def state_of(self, optimizer: Any) -> list[tuple[Any, dict[Any, Any]]]:
        """For each parameter that has any."""
        raise NotImplementedError

    def parts(self, tensor: Any) -> list[tuple[str, Any]]:
        """What holds a tensor's values on the GPU, each with what it adds to the tensor's name."""
        return [("", tensor)] if self.tensors.address(tensor) else []

    def weights(self, module: Any) -> list[tuple[str, Any]]:
        return [each for each in self.members(module, "_parameters") if self.parts(each[1])]

    def only_borrows(self, root: Any) -> bool:
        """Whether it holds another model's modules under names of its own."""
        return False

    def options_of(self, tree: Tree) -> str:
        return ""

    def name_more(self, module: Any, prefix: str) -> None:
        pass

    def run(self) -> None:
        for optimizer in self.optimizers:
            for parameter, options in self.updated_by(optimizer):
                if self.parts(parameter) and self.is_trained(parameter):
                    self.updaters[id(parameter)] = (class_name(optimizer), options)
        self.name_models()
        self.name_optimizers()

    def bytes_of(self, tensor: Any) -> int:
        return sum(self.tensors.size(part) for _, part in self.parts(tensor))

    def name(self, kind: int, tensor: Any, name: str, *more: str) -> None:
        for suffix, part in self.parts(tensor):
            tell(kind, self.tensors.address(part), name + suffix, *more)

    def members(self, module: Any, table: str) -> list[tuple[str, Any]]:
        found = dict.items(table_in(module, table))
        return [(name, member) for name, member in found if member is not None]

    def children(self, module: Any) -> list[tuple[str, Any]]:
        return self.members(module, self.tensors.child_table)

    def walk(self, module: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
        if id(module) not in seen:
            seen.add(id(module))
            yield path, module
            for name, child in self.children(module):
                yield from self.walk(child, f"{path}.{name}" if path else name, seen)

    def find_models(self) -> list[Tree]:
        """Each tree of modules, the largest first. One that only borrows from another is cut."""
        modules = instances(*self.tensors.modules)
        children = {id(child) for module in modules for _, child in self.children(module)}
        roots = [module for module in modules if id(module) not in children]
        roots.sort(
            key=lambda root: (self.only_borrows(root), -sum(1 for _ in self.walk(root, "", set())))
        )
        seen: set[int] = set()
        return [list(self.walk(root, "", seen)) for root in roots]

    def name_models(self) -> None:
        def has_weights(tree: Tree) -> bool:
            return not self.only_borrows(tree[0][1]) and any(self.weights(m) for _, m in tree)

        trees = self.find_models()
        models = [tree[0][1] for tree in trees if has_weights(tree)]
        owners = dict(zip(map(id, models), labels(models))) if len(models) > 1 else {}
        for tree in trees:
            owner = owners.get(id(tree[0][1]), "")
            for path, module in tree:
                path = ".".join(filter(None, (owner, path)))
                tell(MODULE, id(module), path, class_name(module))
                self.name_tensors(module, f"{path}." if path else "")
            self.describe_model(tree, owner)

    def describe_model(self, tree: Tree, owner: str) -> None:
        root = tree[0][1]
        sizes = {id(p): self.bytes_of(p) for _, module in tree for _, p in self.weights(module)}
        updated = [key for key in sizes if key in self.updaters]
        optimizer, options = self.updaters[updated[0]] if updated else ("", "")
        for key in updated:
            del self.updaters[key]
        mode = "eval" if dict.get(members_of(root), "training") is False else "train"
        totals = map(str, (sum(sizes.values()), sum(sizes[key] for key in updated)))
        if sizes:
            name = owner or class_name(root)
            tell(MODEL, id(root), name, mode, *totals, optimizer, options + self.options_of(tree))

    def name_tensors(self, module: Any, prefix: str) -> None:
        for name, parameter in self.weights(module):
            if id(parameter) not in self.names:
                self.names[id(parameter)] = prefix + name
                self.name_parameter(parameter, prefix + name)
        for name, buffer in self.members(module, "_buffers"):
            self.name(BUFFER, buffer, prefix + name)
        self.name_more(module, prefix)

    def name_parameter(self, parameter: Any, name: str) -> None:
        self.name(PARAMETER, parameter, name, "", "" if self.is_trained(parameter) else "frozen")
        self.name(GRADIENT, self.tensors.gradient(parameter), f"{name}.grad")

    def name_optimizers(self) -> None:
        optimizers = [each for each in self.optimizers if self.state_of(each)]
        owners = labels(optimizers) if len(optimizers) > 1 else map(class_name, optimizers)
        for optimizer, owner in zip(optimizers, owners):
            for index, (parameter, state) in enumerate(self.state_of(optimizer)):
                name = self.names.get(id(parameter), f"parameters.{index}")
                if id(parameter) not in self.names and self.parts(parameter):
                    self.name_parameter(parameter, name)
                for key, value in dict.items(state):
                    if type(key) is str:
                        self.name(OPTIMIZER, value, f"{name}.{key}", owner)
