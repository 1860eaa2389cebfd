"""The variables of frames, and the frames of exceptions, for keepers.py."""

from __future__ import annotations

import gc
import sys
from types import CellType, FrameType, TracebackType
from typing import TYPE_CHECKING, Any

from native import is_first_local, local_of
from objects import is_a

if TYPE_CHECKING:
    from collections.abc import Iterator

OPTIMIZED = 1  # the flag of a function's code


def variables_in(members: dict[Any, Any] | None) -> list[tuple[str, Any]]:
    """Names such as IPython's _ and _5 come last, so that the user's own are preferred."""
    named = [item for item in list(dict.items(members or {})) if type(item[0]) is str]
    return sorted(named, key=lambda item: item[0].startswith("_"))


def locals_of(frame: FrameType) -> list[tuple[str, Any]]:
    code = frame.f_code
    if not code.co_flags & OPTIMIZED:
        return []
    if sys.version_info >= (3, 13):
        return [item for item in frame.f_locals.items() if type(item[0]) is str]
    if not is_first_local(sys._getframe(), frame):
        return []
    cells = code.co_cellvars
    if sys.version_info >= (3, 11):
        cells = tuple(name for name in cells if name not in code.co_varnames)
    found = []
    for index, name in enumerate(code.co_varnames + cells + code.co_freevars):
        value = local_of(frame, index)
        if type(value) is CellType:
            found += [(name, content) for content in gc.get_referents(value)]
        found.append((name, value))
    return found


def is_users(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return not any(part in file for part in ("-packages/", "/lib/python3", "<frozen "))


def is_threads_start(frame: FrameType) -> bool:
    return frame.f_code.co_filename.endswith("/threading.py")


def frames_from(frame: FrameType | None) -> list[FrameType]:
    """With its callers, the outermost first."""
    frames = []
    while frame is not None:
        if frame.f_code.co_filename != "<cuwhy>":
            frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def entries_of(entry: TracebackType | None) -> Iterator[TracebackType]:
    while entry is not None:
        yield entry
        entry = entry.tb_next


def frames_in(traceback: TracebackType | None) -> list[FrameType]:
    if traceback is None:
        return []
    return frames_from(traceback.tb_frame.f_back) + [e.tb_frame for e in entries_of(traceback)]


def traceback_of(error: BaseException) -> TracebackType | None:
    found: TracebackType | None = BaseException.__dict__["__traceback__"].__get__(error)
    return found


def last_instruction(error: BaseException) -> int | None:
    entries = list(entries_of(traceback_of(error)))
    return entries[-1].tb_frame.f_code.co_code[entries[-1].tb_lasti] if entries else None


def raise_instruction() -> int | None:
    try:
        raise ValueError
    except ValueError as error:
        return last_instruction(error)


def split_chain(error: BaseException | None) -> tuple[list[BaseException], list[Any] | None]:
    """The exceptions of this failure, and those that were being handled when it came.

    The framework throws the failure's own from native code, and the job may then wrap it in others.
    If there is no such exception, nothing tells an earlier one from this one, and the second is
    None.
    """
    chain: list[BaseException] = []
    while error is not None and len(chain) < 64:
        chain.append(error)
        error = BaseException.__dict__["__context__"].__get__(error)
    for index, each in enumerate(chain):
        is_native = last_instruction(each) not in (None, raise_instruction())
        if is_native and is_a(each, (RuntimeError, MemoryError)):
            return chain[: index + 1], chain[index + 1 :]
    return chain, None
