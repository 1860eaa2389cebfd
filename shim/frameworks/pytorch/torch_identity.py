"""The rank of a worker that torch.multiprocessing.spawn started, which no variable tells."""

from __future__ import annotations

import sys

from native import dict_of


def identify() -> tuple[str, str] | None:
    groups = dict_of(sys.modules.get("torch.distributed.distributed_c10d")) or {}
    group = getattr(groups.get("_world"), "_default_pg", None)
    process = sys.modules.get("multiprocessing.process")
    members = dict_of(process.current_process()) or {} if process else {}
    if members.get("_target") is not (
        dict_of(sys.modules.get("torch.multiprocessing.spawn")) or {}
    ).get("_wrap", ()):
        return None
    # On several hosts, the worker's number is only its rank on one of them.
    rank = group.rank() if group is not None else members["_args"][1]
    return (str(rank), "") if type(rank) is int else None
