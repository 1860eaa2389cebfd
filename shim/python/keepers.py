"""Finds the reference that keeps each GPU tensor alive. agent.py loads this after a refusal.

The search goes outward from the job's variables, along the references that the collector knows, so
the first path to a tensor is a short one, and frozen objects are like any others. It starts from

1. the user's variables,
2. the variables of the libraries' frames,
3. the autograd graphs of the tensors found so far,
4. all modules and classes,
5. the tracebacks of earlier exceptions.

So a traceback gets only the tensors that nothing else keeps. The rules of agent.py hold here too:
none of the job's code runs, and no reference outlives the search.
"""

from __future__ import annotations

import gc
import itertools
import sys
import time
from _thread import get_ident
from collections import deque
from types import FrameType, ModuleType, TracebackType
from typing import TYPE_CHECKING, Any

from keeper_paths import MOST_ITEMS, SEQUENCES, Keeper, Paths
from native import dict_of, is_refusal_unraised
from objects import KEEPER, is_a, tell
from tensors import MOST_TENSORS, Tensors
from variables import (
    frames_from,
    frames_in,
    is_threads_start,
    is_users,
    locals_of,
    split_chain,
    traceback_of,
    variables_in,
)

if TYPE_CHECKING:
    from collections.abc import Iterable

# The bounds. An object takes about 100 bytes while the search runs. Time is the thread's own.
OBJECTS_FROM_VARIABLES, SECONDS_FROM_VARIABLES = 200_000, 0.75
OBJECTS_FROM_MODULES, SECONDS_FROM_MODULES = 1_000_000, 2.5
MOST_NODES, SECONDS_FOR_GRAPHS = 100_000, 1.0
SECONDS_FOR_PATHS = 1.0
MOST_KEEPERS = 1000
ADDRESSES_IN_A_RECORD = 1000
MANY_ITEMS = 1000  # such a container may be a data set, and waits until the others are done


class Search:
    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors
        self.parents: dict[int, Any] = {}  # by id: the object that led to it, or a root's Keeper
        self.paths = Paths(tensors, self.parents)
        self.queue: deque[Any] = deque()
        self.waiting: deque[Any] = deque()  # for the queue to be empty
        self.shared: deque[Any] = deque()  # classes and modules, until their turn
        self.tracebacks: list[TracebackType] = []
        self.roots: list[Any] = []  # kept, so that no id is used twice
        self.roles: dict[int, str] = {}  # by the id of a type
        self.found: dict[int, Any] = {}  # the first tensor at each address
        self.heads: list[tuple[Any, Any]] = []  # tensors with a graph, and its last node
        self.nodes: dict[int, Any] = {}
        self.node_counts: dict[Keeper, int] = {}
        self.is_complete = True
        self.reads_graphs = tensors.reads_graphs
        self.is_followed = gc.is_tracked if tensors.is_tracked else self.may_lead_to_tensor

    def may_lead_to_tensor(self, thing: object) -> bool:
        """The collector also ignores a container that has only what it ignores."""
        kind = type(thing)
        return (
            gc.is_tracked(thing) or kind is dict or kind is tuple or is_a(thing, self.tensors.kinds)
        )

    def role_of(self, kind: type) -> str:
        roles = (
            (self.tensors.kinds, "tensor"),
            (TracebackType, "traceback"),
            ((type, ModuleType), "shared"),
            (self.tensors.optimizers, "waits"),  # so that parameters are their model's
            ((dict, *SEQUENCES), "container"),
        )
        role = next((role for base, role in roles if issubclass(kind, base)), "plain")
        self.roles[id(kind)] = role
        return role

    def add(self, things: Iterable[Any], parent: object) -> None:
        parents, roles = self.parents, self.roles
        for thing in filter(self.is_followed, things):
            if id(thing) in parents:
                continue
            parents[id(thing)] = parent
            role = roles.get(id(type(thing))) or self.role_of(type(thing))
            if role == "plain":
                self.queue.append(thing)
            elif role == "container":
                (self.waiting if self.length_of(thing) > MANY_ITEMS else self.queue).append(thing)
            elif role == "tensor":
                self.add_tensor(thing)
            elif role == "shared":
                self.shared.append(thing)
            elif role == "traceback":
                self.tracebacks.append(thing)
            else:
                self.waiting.append(thing)

    def add_root(self, thing: object, keeper: Keeper) -> None:
        self.roots.append(thing)
        self.add([thing], keeper)

    def add_tensor(self, tensor: Any) -> None:
        self.queue.append(tensor)
        addresses = self.tensors.addresses(tensor)
        if not addresses or len(self.found) >= MOST_TENSORS:
            return
        for address in addresses:
            self.found.setdefault(address, tensor)
        node = self.tensors.last_node(tensor)
        if node is not None:
            self.heads.append((tensor, node))
        else:
            self.roots.append(self.tensors.gradient(tensor))
            self.add(self.roots[-1:], tensor)

    @staticmethod
    def length_of(container: Any) -> int:
        if type(container) is dict or type(container) is tuple or type(container) is list:
            return len(container)
        base: Any = next(base for base in (dict, *SEQUENCES) if is_a(container, base))
        return int(base.__len__(container))

    def referents(self, thing: Any) -> list[Any]:
        if self.roles[id(type(thing))] != "container" or self.length_of(thing) <= MOST_ITEMS:
            return gc.get_referents(thing)
        base: Any = next(base for base in (dict, *SEQUENCES) if is_a(thing, base))
        self.is_complete = False
        items = dict.values(thing) if base is dict else base.__iter__(thing)
        return list(itertools.islice(items, MOST_ITEMS))

    def spread(
        self, objects: int = OBJECTS_FROM_VARIABLES, seconds: float = SECONDS_FROM_VARIABLES
    ) -> None:
        most, deadline = len(self.parents) + objects, time.thread_time() + seconds
        for turn in itertools.count():
            if not self.queue and not self.waiting:
                return
            if len(self.parents) > most or (turn % 256 == 0 and time.thread_time() > deadline):
                break
            thing = self.queue.popleft() if self.queue else self.waiting.popleft()
            self.add(self.referents(thing), thing)
        self.is_complete = False
        self.queue.clear()
        self.waiting.clear()

    def add_globals(self, members: dict[Any, Any]) -> None:
        module = dict.get(members, "__name__")
        prefix = f"{module}." if type(module) is str and module != "__main__" else ""
        for name, value in variables_in(members):
            if id(value) not in self.parents and self.is_followed(value):
                self.add_root(value, Keeper(prefix + name))

    def add_frames(self, frames: Iterable[FrameType], keeper: Keeper | None = None) -> None:
        for frame in frames:
            self.roots.append(frame)
            self.parents.setdefault(id(frame), keeper or Keeper(frame.f_code.co_name))
            for name, value in locals_of(frame):
                self.add_root(value, keeper or Keeper(name, frame.f_code.co_name))

    def add_graphs(self) -> None:
        """Older graphs first: a recurrent state keeps the past, and the loss only follows it."""
        heads, self.heads = self.heads, []
        heads.sort(key=lambda head: self.tensors.number_of(head[1]))
        deadline = time.thread_time() + SECONDS_FOR_GRAPHS
        for tensor, last in heads:
            keeper = self.paths.keeper_of(tensor)
            if keeper.kind == "tensor":
                keeper = keeper._replace(kind="graph")
            nodes = [last]
            while nodes:
                node = nodes.pop()
                if node is None or id(node) in self.nodes:
                    continue
                if len(self.nodes) > MOST_NODES or time.thread_time() > deadline:
                    self.is_complete = False
                    return
                self.nodes[id(node)] = node
                self.node_counts[keeper] = self.node_counts.get(keeper, 0) + 1
                nodes += self.tensors.next_nodes(node)
                for saved in self.tensors.saved_by(node) if self.reads_graphs else ():
                    self.add_root(saved, keeper)
                self.add_root(dict_of(node), keeper)

    def spread_with_graphs(self) -> None:
        self.spread()
        self.add_graphs()
        self.spread()

    def add_modules(self, modules: list[dict[Any, Any]]) -> None:
        # From here on, classes and modules are searched as soon as they are met.
        self.queue += self.shared
        self.shared = self.queue
        for members in modules:
            self.add_globals(members)
        self.spread(OBJECTS_FROM_MODULES, SECONDS_FROM_MODULES)

    def add_tracebacks(self, handled: list[BaseException] | None, is_unraised: bool) -> None:
        last = "last_exc" if "last_exc" in vars(sys) else "last_traceback"
        error: Any = vars(sys).get("last_exc")
        in_handler = Keeper("sys.exc_info()", "", "handled")
        earlier: list[Any] = [(traceback_of(each), in_handler) for each in handled or ()]
        uncaught = traceback_of(error) if is_a(error, BaseException) else vars(sys).get(last)
        earlier.append((uncaught, Keeper(f"sys.{last}", "", "uncaught")))
        for each in self.tracebacks[:MOST_KEEPERS]:
            earlier.append((each, self.paths.keeper_of(each)._replace(kind="exception")))
        for traceback, keeper in earlier:
            if type(traceback) is TracebackType:
                frames = frames_in(traceback)
                # Another thread may have been refused, and have stored its exception by now.
                may_be_own = handled is None or (is_unraised and is_threads_start(frames[0]))
                self.add_frames(frames, None if may_be_own else keeper)
        self.spread_with_graphs()

    def run(self, error: BaseException | None, is_prompt: bool) -> None:
        alive = {
            each for tensor in self.tensors.living() for each in self.tensors.addresses(tensor)
        }
        modules = [dict_of(m) for m in list(sys.modules.values()) if is_a(m, ModuleType)]
        known = [members for members in modules if members is not None]
        # Every function leads to its module's variables, which wait for their turn.
        self.parents.update(dict.fromkeys(map(id, known), Keeper("")))
        own, handled = split_chain(error)
        is_unraised = is_prompt and (
            is_refusal_unraised() or (handled is None and self.tensors.raises_late)
        )
        if is_unraised:
            own, handled = [], own + (handled or [])
        frames = [frame for each in own for frame in frames_in(traceback_of(each))]
        # A variable for this thread's innermost frame would be a cycle, which outlives the search.
        stacks = {thread: frames_from(top) for thread, top in sys._current_frames().items()}
        frames += itertools.chain.from_iterable(stacks.values())
        del stacks[get_ident()]
        # Another thread's backward pass frees saved tensors without the GIL.
        files = self.tensors.backward_files
        if any(files in f.f_code.co_filename for s in stacks.values() for f in s):
            self.reads_graphs = False
        users = [frame for frame in frames if is_users(frame)]
        main = dict_of(sys.modules.get("__main__")) or {}
        for members in {id(m): m for m in [main, *(f.f_globals for f in users)]}.values():
            self.add_globals(members)
        self.add_frames(users)
        self.spread()
        self.add_frames(frames)
        self.spread_with_graphs()
        if not self.tensors.is_tracked or not alive.issubset(self.found):
            self.add_modules(known)
            self.add_graphs()
            self.add_tracebacks(handled, is_unraised)

    def results(self) -> list[tuple[Keeper, str, list[int]]]:
        """The keepers of the most bytes, each with its notes and its tensors' addresses."""
        kept: dict[Keeper, list[int]] = {}
        sizes: dict[Keeper, int] = {}
        deadline = time.thread_time() + SECONDS_FOR_PATHS
        by_size = [(self.tensors.size(tensor), address) for address, tensor in self.found.items()]
        for size, address in sorted(by_size, reverse=True):
            if time.thread_time() > deadline:
                break
            keeper = self.paths.keeper_of(self.found[address])
            kept.setdefault(keeper, []).append(address)
            sizes[keeper] = sizes.get(keeper, 0) + size
        chosen = sorted(kept, key=sizes.__getitem__, reverse=True)[:MOST_KEEPERS]
        unread = [] if self.reads_graphs else self.keepers_of_unread_graphs()
        partial = "" if self.is_complete else "partial "
        return [
            (keeper, partial + "unread" * (keeper in unread), kept.get(keeper, []))
            for keeper in dict.fromkeys(chosen + unread)
        ]

    def keepers_of_unread_graphs(self) -> list[Keeper]:
        """Paddle and older PyTorch hide saved tensors. The analyzer assigns them, to these."""
        graphs = {k: count for k, count in self.node_counts.items() if k.kind == "graph"}
        return [
            keeper
            for keeper, count in self.node_counts.items()
            if keeper.kind in ("handled", "uncaught", "exception")
            or (keeper in graphs and count >= sum(graphs.values()) * 3 / 4)
        ]


def name_keepers(tensors: Tensors, error: BaseException | None, is_prompt: bool) -> None:
    """`is_prompt` if this is the first Python code on the main thread since the refusal."""
    search = Search(tensors)
    search.run(error, is_prompt)
    for keeper, notes, addresses in search.results():
        addresses.sort()
        for start in range(0, max(len(addresses), 1), ADDRESSES_IN_A_RECORD):
            some = addresses[start : start + ADDRESSES_IN_A_RECORD]
            steps = " ".join(f"{later - earlier:x}" for earlier, later in zip(some, some[1:]))
            tell(KEEPER, some[0] if some else 0, *keeper, notes, steps)
