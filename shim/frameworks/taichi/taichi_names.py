"""Taichi's ndarrays, each of which is one block from the driver, and its fields, which share one
for each tree.

A field or an ndarray still points into Taichi's C++ after that has been freed, by a refusal or by
another ti.init(). So this asks the C++ only about the trees that the present program lists.
"""

from __future__ import annotations

import re
from types import TracebackType
from typing import Any

from native import block_of
from objects import REFUSED, expected_in, instances, is_a, is_imported, members_of, tell
from tensors import Tensors, bytes_of, tell_refused, tell_shape
from variables import locals_of

KINDS = {"f": "float", "i": "int", "u": "uint"}
LAST_FRAME = re.compile(r'.*File "(?P<file>[^"]+)", line (?P<line>\d+)', re.DOTALL)


def type_of(dtype: object) -> tuple[str, int]:
    """Its name and its bytes, from a name such as f32."""
    parts = re.fullmatch(r"([fiu])(8|16|32|64)", str(dtype))
    return (KINDS[parts[1]] + parts[2], int(parts[2]) // 8) if parts else (str(dtype), 0)


def users_line(component: Any) -> tuple[str, str]:
    traceback = members_of(component).get("declaration_tb", "")
    own = re.split(r'  File "[^"]*-packages/taichi/(?!examples/)', traceback)[0]
    found = LAST_FRAME.match(own)
    return (found["file"], found["line"]) if found else ("", "0")


def shape_of(ndarray: Any, outer: Any = None) -> list[int]:
    """With the sizes of its vectors or matrices. Empty if one of them is of the job's own type."""
    members = members_of(ndarray)
    outer = members.get("shape") or outer
    inner = [members[name] for name in ("n", "m") if name in members]
    sizes = [*outer, *inner] if type(outer) in (tuple, list) else []
    is_plain = all(type(size).__module__ in ("builtins", "numpy") for size in sizes)
    return [int(size) for size in sizes] if is_plain else []


def children_of(node: Any) -> list[Any]:
    return [node.get_ch(i) for i in range(node.get_num_ch())]


def places_in(node: Any) -> list[Any]:
    """The nodes that hold values: one for each component of a field."""
    if node.is_place():
        return [node]
    return [place for child in children_of(node) for place in places_in(child)]


def bytes_in_tree(branch: Any) -> int:
    """Of a child of the root. Sparse fields have only pointers here; their cells are in a pool."""
    root, start = branch.parent, branch.offset_bytes_in_parent_cell
    starts = [child.offset_bytes_in_parent_cell for child in children_of(root)]
    return int(min([root.cell_size_bytes, *(each for each in starts if each > start)]) - start)


def scaled_to(size: int, parts: list[list[Any]]) -> list[list[Any]]:
    dense = sum(part[2] for part in parts) or 1
    return [[dtype, shape, own * size // dense, *line] for dtype, shape, own, *line in parts]


class Taichi(Tensors):
    def __init__(self, ndarray: type, field: type, runtime: dict[str, Any]) -> None:
        self.kinds = (ndarray,)
        self.field = field
        self.runtime = runtime

    def address(self, tensor: Any) -> int:
        return block_of(tensor) if is_a(tensor, self.kinds) else 0

    def size(self, tensor: Any) -> int:
        return bytes_of(shape_of(tensor), type_of(members_of(tensor)["dtype"])[1])

    def name_all(self) -> None:
        for tensor in filter(self.address, self.living()):
            dtype = type_of(members_of(tensor)["dtype"])[0]
            tell_shape(self.address(tensor), dtype, shape_of(tensor))
        self.name_refused()
        self.name_fields(self.roots())

    def name_newest(self) -> None:
        self.name_fields(self.roots()[-1:])

    def name_fields(self, roots: list[Any]) -> None:
        for fields in self.trees(roots):
            whole = sum(field[2] for field in fields)
            for dtype, shape, size, *line in fields:
                tell_shape(0, dtype, shape, size, whole, *line)

    def name_refused(self) -> None:
        # Of the fields that wait to be built, only the lines are known outside the C++.
        for line in dict.fromkeys(map(users_line, self.runtime["global_vars"])):
            tell(REFUSED, 0, "_finalize", "", "", "", "", *line)
        # The exception may be on its way up, where only the collector finds its traceback.
        for entry in instances(TracebackType):
            is_taichis = "/taichi/" in entry.tb_frame.f_code.co_filename and entry.tb_next is None
            variables = dict(locals_of(entry.tb_frame)) if is_taichis else {}
            if is_a(ndarray := variables.get("self"), self.kinds) and not self.address(ndarray):
                dtype = type_of(members_of(ndarray).get("dtype"))[0]
                tell_refused(dtype, shape_of(ndarray, variables.get("arr_shape")))

    def roots(self) -> list[Any]:
        """In the order in which their trees were begun."""
        program = self.runtime["prog"]
        roots = map(program.get_snode_root, range(program.get_snode_tree_size()))
        return sorted(roots, key=lambda root: root.id)

    def trees(self, roots: list[Any]) -> list[list[list[Any]]]:
        """The fields of each."""
        # A component of a vector field is a field too, and the longer list must win.
        fields = [
            members for members in map(members_of, instances(self.field)) if members.get("vars")
        ]
        by_expression = {
            each.ptr.get_underlying_ptr_address(): field
            for field in sorted(fields, key=lambda field: len(field["vars"]))
            for each in field["vars"]
        }
        trees: list[list[list[Any]]] = []
        for root in roots:
            trees.append([])
            for branch in children_of(root):
                parts = self.fields_in(branch, by_expression)
                trees[-1] += scaled_to(bytes_in_tree(branch), parts)
        return trees

    def fields_in(self, branch: Any, by_expression: dict[int, Any]) -> list[list[Any]]:
        groups: dict[int, tuple[Any, list[Any]]] = {}
        for place in places_in(branch):
            field = by_expression.get(place.get_expr().get_underlying_ptr_address(), {})
            groups.setdefault(id(field or place), (field, []))[1].append(place)
        parts = []
        for field, (node, *others) in groups.values():
            dtype, each = type_of(node.data_type())
            shape = [node.get_shape_along_axis(i) for i in range(node.num_active_indices())]
            if field.get("ndim") == 2 and len(field["vars"]) == 1 + len(others):
                shape += [field["n"], field["m"]]
            elif others:
                shape.append(1 + len(others))
            line = users_line(field["vars"][0] if field else None)
            parts.append([dtype, shape, bytes_of(shape, each), *line])
        return parts


def find() -> Tensors | None:
    if not is_imported("taichi"):
        return None
    runtime = members_of(expected_in("taichi.lang.impl", "pytaichi"))
    kinds = expected_in("taichi", "Ndarray"), expected_in("taichi", "Field")
    return Taichi(*kinds, runtime) if runtime["prog"] is not None else None
