"""Taichi's ndarrays, each of which is one block from the driver, and its fields, which share one
for each tree. Taichi builds pending fields when it is asked for most things, so this asks little.
"""

from __future__ import annotations

import re
from typing import Any

from objects import from_module, instances, is_a, members_of
from tensors import Tensors, bytes_of, tell_shape

KINDS = {"f": "float", "i": "int", "u": "uint"}
LAST_FRAME = re.compile(r'.*File "(?P<file>[^"]+)", line (?P<line>\d+)', re.DOTALL)


def type_of(dtype: object) -> tuple[str, int]:
    """Its name and its bytes, from a name such as f32."""
    parts = re.fullmatch(r"([fiu])(8|16|32|64)", str(dtype))
    return (KINDS[parts[1]] + parts[2], int(parts[2]) // 8) if parts else (str(dtype), 0)


def users_line(traceback: str) -> tuple[str, str]:
    own = re.split(r'  File "[^"]*-packages/taichi/', traceback)[0]
    found = LAST_FRAME.match(own)
    return (found["file"], found["line"]) if found else ("", "0")


def bytes_in_tree(branch: Any) -> int:
    """Of a child of the root. Sparse fields have only pointers here; their cells are in a pool."""
    root, start = branch.parent, branch.offset_bytes_in_parent_cell
    starts = [root.get_ch(i).offset_bytes_in_parent_cell for i in range(root.get_num_ch())]
    return int(min([root.cell_size_bytes, *(each for each in starts if each > start)]) - start)


def scaled_to(size: int, parts: list[list[Any]]) -> list[list[Any]]:
    dense = sum(part[2] for part in parts) or 1
    return [[dtype, shape, own * size // dense, *line] for dtype, shape, own, *line in parts]


class Taichi(Tensors):
    def __init__(self, ndarray: type, field: type, program: Any) -> None:
        self.kinds = (ndarray,)
        self.field = field
        self.program = program

    def address(self, tensor: Any) -> int:
        array = members_of(tensor).get("arr") if is_a(tensor, self.kinds) else None
        return int(self.program.get_ndarray_data_ptr_as_int(array)) if array is not None else 0

    def size(self, tensor: Any) -> int:
        array = members_of(tensor)["arr"]
        return int(array.nelement() * array.element_size())

    def name_all(self) -> None:
        for tensor in filter(self.address, self.living()):
            members = members_of(tensor)
            shape = members["arr"].total_shape()
            tell_shape(self.address(tensor), type_of(members["dtype"])[0], shape)
        for fields in self.trees():
            whole = sum(field[2] for field in fields)
            for dtype, shape, size, *line in fields:
                tell_shape(0, dtype, shape, size, whole, *line)

    def trees(self) -> list[list[list[Any]]]:
        """The placed fields of each, in the order in which the trees were built."""
        branches: dict[tuple[int, int], tuple[Any, list[list[Any]]]] = {}
        seen: set[int] = set()
        # A component of a vector field is a field too.
        fields = [members_of(field).get("vars") or [] for field in instances(self.field)]
        for components in sorted(filter(None, fields), key=len, reverse=True):
            node = components[0].ptr.snode()
            if node is None or node.id in seen:
                continue
            seen.update(each.ptr.snode().id for each in components)
            dtype, each = type_of(node.data_type())
            shape = [node.get_shape_along_axis(i) for i in range(node.num_active_indices())]
            shape += [len(components)] * (len(components) > 1)
            line = users_line(members_of(components[0]).get("declaration_tb", ""))
            while node.parent.parent is not None:
                node = node.parent
            if node.parent.cell_size_bytes == 0:  # its tree has not been built
                continue
            branch = branches.setdefault((node.parent.id, node.id), (node, []))
            branch[1].append([dtype, shape, bytes_of(shape, each), *line])
        trees: dict[int, list[list[Any]]] = {}
        for (root, _), (node, parts) in sorted(branches.items()):
            trees.setdefault(root, []).extend(scaled_to(bytes_in_tree(node), parts))
        return list(trees.values())


def find() -> Tensors | None:
    program = members_of(from_module("taichi.lang.impl", "pytaichi")).get("prog")
    kinds = from_module("taichi", "Ndarray"), from_module("taichi", "Field")
    return Taichi(*kinds, program) if program is not None and all(kinds) else None
