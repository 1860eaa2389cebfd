"""A worker of vLLM's catches the exception that ends it, and only logs it."""

from __future__ import annotations

import sys

from native import dict_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def watch(report: Callable[[BaseException | None], None]) -> None:
    def on_record(record: object) -> bool:
        fields = dict_of(record) or {}
        if fields.get("funcName") == "worker_main" and type(fields.get("exc_info")) is tuple:
            report(sys.exc_info()[1])
        return True

    executor = dict_of(sys.modules.get("vllm.v1.executor.multiproc_executor")) or {}
    filters = (dict_of(executor.get("logger")) or {}).get("filters")
    if type(filters) is list:
        filters.append(on_record)
