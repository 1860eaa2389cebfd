"""What the agent asks of a framework.

Each has a file PACKAGE_names.py in its folder, which is loaded if the job has imported that
package. Its `find()` gives a Tensors, or None while the framework is still being imported. On a
version that is laid out otherwise, it and the Tensors' methods raise, and the agent says so once.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from objects import ARRAY, REFUSED, instances, tell

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

MOST_TENSORS = 50_000


class Tensors:
    # The framework's classes.
    kinds: tuple[type, ...] = ()
    modules: tuple[type, ...] = ()
    parameters: tuple[type, ...] = ()
    optimizers: tuple[type, ...] = ()
    nodes: tuple[type, ...] = ()
    # The attributes in which a module has its own tensors, and its children.
    weight_tables = ("_parameters", "_buffers")
    child_table = ""

    files_called: tuple[str, ...] = ()  # the ends of their paths, if it runs any of its Python
    is_tracked = True  # the collector knows its tensors
    # Python code runs between a refusal and its exception, so the agent is asked first.
    raises_late = False
    reads_graphs = False  # what a node has saved can be read
    backward_files = ""  # part of the path of those that run a backward pass without the GIL

    def address(self, tensor: Any) -> int:
        """0 for anything but a tensor with memory of its own on a GPU."""
        raise NotImplementedError

    def addresses(self, tensor: Any) -> list[int]:
        """For one that may lie on several GPUs."""
        return list(filter(None, [self.address(tensor)]))

    def size(self, tensor: Any) -> int:
        return int(tensor.nbytes)

    def living(self) -> list[Any]:
        return instances(*self.kinds)[: 2 * MOST_TENSORS]

    def name_all(self) -> None:
        """Tells the shim what the hooks could not see: names, or shapes."""

    def name_newest(self) -> None:
        """The same, for the block whose hook has asked for it."""

    def ask(self, question: Callable[[Tensors], None]) -> None:
        question(self)

    def gradient(self, tensor: Any) -> Any:
        return None

    def last_node(self, tensor: Any) -> Any:
        return None

    def next_nodes(self, node: Any) -> Iterable[Any]:
        return ()

    def saved_by(self, node: Any) -> Iterable[Any]:
        return ()

    def number_of(self, node: Any) -> int:
        """Lower for an older one."""
        return 0


def tell_shape(address: int, dtype: object, shape: Iterable[int], *part: object) -> None:
    """`part` is for an array that shares a block; see NameKind::Array in records.h."""
    tell(ARRAY, address, "", str(dtype), " ".join(map(str, shape)), *map(str, part))


def tell_refused(dtype: object, shape: Iterable[int]) -> None:
    """Of an array that is being made, and has no memory."""
    tell(REFUSED, 0, "", str(dtype), " ".join(map(str, shape)))


def bytes_of(shape: Iterable[int], each: int) -> int:
    return math.prod(shape) * each
