"""Writes down how the search of keepers.py came to an object: meter.history['pred']."""

from __future__ import annotations

from collections import deque
from types import CellType, FrameType, FunctionType, GeneratorType, MemberDescriptorType
from typing import TYPE_CHECKING, Any, NamedTuple

from native import dict_of
from objects import class_members, is_a
from variables import locals_of

if TYPE_CHECKING:
    from tensors import Tensors

MOST_ITEMS = 100_000  # of one container
FEW_ITEMS = 16  # the items of a larger container are all written [*]
LONGEST_KEY = 40
LONGEST_PATH = 120
SEQUENCES = (list, tuple, deque, set, frozenset)


class Keeper(NamedTuple):
    path: str
    function: str = ""  # in which the path's first name is a variable
    kind: str = "tensor"  # see NameKind::Keeper in records.h


class Step(NamedTuple):
    """An object on a path."""

    keeper: Keeper
    entries: str = "keys"  # of a dictionary: keys, attributes or modules
    model: str = ""  # the path of the outermost of the modules that led here
    owner: str = ""  # the same, even past a module's plain attributes


def subscript(key: object) -> str:
    is_short = type(key) is str and len(key) <= LONGEST_KEY
    return f"[{key!r}]" if is_short or (type(key) is int and abs(key) < 1000) else "[*]"


def member(name: object) -> str:
    is_name = type(name) is str and name.isidentifier() and len(name) <= LONGEST_KEY
    return f".{name}" if is_name else subscript(name)


def without_last_indices(path: str) -> str:
    """A list keeps a tensor, and not its 17th place."""
    while path.endswith("]"):
        start, _, index = path[:-1].rpartition("[")
        if index != "*" and not index.isdigit():
            break
        path = start
    return path


class Paths:
    """Writes down how the search came to an object."""

    def __init__(self, tensors: Tensors, parents: dict[int, Any]) -> None:
        self.tensors = tensors
        self.parents = parents
        self.steps: dict[int, Step] = {}
        self.labels: dict[int, dict[int, str]] = {}
        self.slots: dict[int, list[tuple[str, Any]]] = {}

    def keeper_of(self, thing: object) -> Keeper:
        chain = []
        while id(thing) not in self.steps:
            parent = self.parents[id(thing)]
            if type(parent) is Keeper:
                self.steps[id(thing)] = Step(parent)
            else:
                chain.append(thing)
                thing = parent
        for child in reversed(chain):
            self.steps[id(child)] = self.step(thing, child)
            thing = child
        keeper = self.steps[id(thing)].keeper
        if keeper.kind in ("model", "optimizer"):
            return keeper
        return keeper._replace(path=without_last_indices(keeper.path))

    def step(self, parent: Any, child: object) -> Step:
        keeper, entries, model, owner = before = self.steps[id(parent)]
        if keeper.kind != "tensor":
            return before
        if is_a(child, type):
            return Step(Keeper(type.__dict__["__name__"].__get__(child)))
        if is_a(parent, self.tensors.optimizers):
            return Step(keeper._replace(kind="optimizer"))
        if is_a(child, self.tensors.nodes):
            return Step(keeper._replace(kind="graph"))
        if variable := self.variable(parent, child):
            return Step(variable)
        if is_a(parent, self.tensors.modules):
            model = owner = model or keeper.path
        # A wrapper may list its model's parameters once more.
        if owner and is_a(child, self.tensors.parameters):
            return Step(Keeper(owner, keeper.function, "model"))
        label = self.label(parent, child, entries)
        if label == ".__dict__":
            return Step(keeper, "attributes", model, owner)
        if model and label[1:] in self.tensors.weight_tables:
            return Step(Keeper(model, keeper.function, "model"))
        if model and label[1:] == self.tensors.child_table:
            return Step(keeper, "modules", model, owner)
        if len(keeper.path) < LONGEST_PATH:
            keeper = keeper._replace(path=keeper.path + label)
        return Step(keeper, "keys", model if entries == "modules" else "", owner)

    def variable(self, parent: Any, child: object) -> Keeper | None:
        """Of a closure, or of a frame that is not running."""
        if type(parent) is CellType:
            function = self.parents.get(id(self.parents[id(parent)]))
            if type(function) is FunctionType:
                outer = function.__qualname__.rpartition(".<locals>.")[0].rpartition(".")[2]
                for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
                    if cell is parent:
                        return Keeper(name, outer or function.__name__)
        frame = parent.gi_frame if type(parent) is GeneratorType else parent
        if type(frame) is FrameType:
            for name, value in locals_of(frame):
                if value is child:
                    return Keeper(name, frame.f_code.co_name)
        return None

    def label(self, parent: Any, child: object, entries: str) -> str:
        if is_a(parent, type):
            return ".__dict__" if type(child) is dict else ""
        if id(parent) not in self.labels:
            self.labels[id(parent)] = {**self.attributes(parent), **self.items(parent, entries)}
        unlabelled = "[*]" if is_a(parent, (dict, *SEQUENCES)) else ""
        return self.labels[id(parent)].get(id(child), unlabelled)

    def items(self, parent: Any, entries: str) -> dict[int, str]:
        if is_a(parent, dict):
            if dict.__len__(parent) > (FEW_ITEMS if entries == "keys" else MOST_ITEMS):
                return {}
            labels = {}
            for key, value in list(dict.items(parent))[::-1]:
                if entries == "modules" and type(key) is str and key.isdigit():
                    labels[id(value)] = f"[{key}]"
                else:
                    labels[id(value)] = subscript(key) if entries == "keys" else member(key)
            return labels
        for base in (list, tuple):
            if is_a(parent, base) and base.__len__(parent) <= FEW_ITEMS:
                return {id(item): f"[{index}]" for index, item in enumerate(base.__iter__(parent))}
        return {}

    def attributes(self, parent: Any) -> dict[int, str]:
        kind = type(parent)
        if id(kind) not in self.slots:
            members = class_members(kind)
            self.slots[id(kind)] = [m for m in members if type(m[1]) is MemberDescriptorType]
        labels = {}
        for name, slot in self.slots[id(kind)]:
            try:
                labels[id(slot.__get__(parent))] = member(name)
            except (AttributeError, TypeError):
                continue
        own = dict_of(parent)
        if own is not None:
            labels.update(self.items(own, "attributes"))
            labels[id(own)] = ".__dict__"
        return labels
