"""Reads the job's objects without running any of its code, and tells the shim of them."""

from __future__ import annotations

import gc
import itertools
import sys
from typing import TYPE_CHECKING, Any

from native import add_frozen, dict_of, send

if TYPE_CHECKING:
    from collections.abc import Iterator

# format::NameKind
MODULE, PARAMETER, GRADIENT, OPTIMIZER, BUFFER, MODEL, FRAMEWORK, KEEPER, ARRAY, REFUSED = range(10)


def tell(kind: int, address: int, *texts: str) -> None:
    send(kind, address, "\0".join(texts).encode("utf-8", "backslashreplace"))


def class_name(thing: object) -> str:
    return str(type.__dict__["__name__"].__get__(type(thing)))


def is_a(thing: object, base: Any) -> bool:
    """isinstance() would ask the object for its __class__."""
    return issubclass(type(thing), base)


def class_members(kind: type) -> Iterator[tuple[str, Any]]:
    for base in type.__dict__["__mro__"].__get__(kind):
        yield from list(type.__dict__["__dict__"].__get__(base).items())


def instances(*bases: type) -> list[Any]:
    classes = list(bases)
    for known in classes:
        classes += type.__subclasses__(known)
    wanted = set(map(id, classes))
    # No Python code runs while the list of all objects lives, so no other thread can meet it.
    everything = gc.get_objects()
    is_wanted = map(wanted.__contains__, map(id, map(type, everything)))
    found = list(itertools.compress(everything, is_wanted))
    # That list lacks what gc.freeze() has frozen, which always includes the module sys.
    if id(sys) not in map(id, everything):
        add_frozen(sys, wanted, found)
    return found


def labels(things: list[Any]) -> list[str]:
    """Each one's global variable if it has one, else its class, numbered where that is needed."""
    variables = {id(value): name for name, value in list(vars(sys.modules["__main__"]).items())}
    plain = [str(variables.get(id(thing)) or class_name(thing)) for thing in things]
    return [
        f"{label}#{plain[: index + 1].count(label)}" if plain.count(label) > 1 else label
        for index, label in enumerate(plain)
    ]


def members_of(thing: object) -> dict[Any, Any]:
    return dict_of(thing) or {}


def table_in(thing: object, name: str) -> dict[Any, Any]:
    """An attribute that is a dictionary. Empty if it is anything else."""
    value: Any = dict.get(members_of(thing), name)
    return value if is_a(value, dict) else {}


def from_module(module: str, name: str) -> Any:
    """None unless the job has imported it."""
    return members_of(sys.modules.get(module)).get(name)


def is_imported(module: str) -> bool:
    """To its end. A lazy module that has not run yet has no more than its own few attributes."""
    members = members_of(sys.modules.get(module))
    has_run = any(type(name) is str and not name.startswith("_") for name in list(members))
    return has_run and not members_of(members.get("__spec__")).get("_initializing")


def expected_in(module: str, name: str) -> Any:
    """Raises KeyError on a version that lacks it."""
    return members_of(sys.modules[module])[name]
