"""The class of the actor that a worker of Ray's is."""

from __future__ import annotations

import sys

from native import dict_of


def identify() -> tuple[str, str] | None:
    worker = (dict_of(sys.modules.get("ray._private.worker")) or {}).get("global_worker")
    members = dict_of(worker) or {}
    if members.get("mode") != vars(sys.modules["ray"])["WORKER_MODE"]:
        return None
    actors = list(dict.values(members["actors"]))
    name = type.__dict__["__name__"].__get__(type(actors[0])) if actors else "task"
    return "", f"Ray's {name}"
