"""Labels parts of a job, and reads its reports. Outside `cuwhy run`, labels do nothing."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from . import _native
from ._native import Error

__all__ = ["Error", "is_recording", "region", "report", "snapshot"]


def is_recording() -> bool:
    """Whether this process runs under cuwhy."""
    return _native.shim is not None


@contextmanager
def region(name: str) -> Iterator[None]:
    """Labels a block or a function. `cuwhy explain --at NAME` shows its peak and holders."""
    _native.mark(name, is_end=False)
    try:
        yield
    finally:
        _native.mark(name, is_end=True)


def snapshot(name: str) -> None:
    """Names this moment for `cuwhy explain --at NAME`, and records what its tensors are called."""
    with region(name):
        _native.name_tensors()


def report(
    dump: str | os.PathLike[str] | None = None, *, at: str | None = None
) -> dict[str, Any] | None:
    """The JSON of `cuwhy explain`, for a dump or else for this job so far.

    With no dump and outside cuwhy, it is None. Raises Error for a dump or name that cuwhy refuses.
    """
    folder = _native.run_folder() if dump is None else os.fspath(dump)
    if folder is None:
        return None
    options = [] if at is None else [f"--at={at}"]
    found: dict[str, Any] = json.loads(_native.ask("explain", "--json", *options, "--", folder))
    return found


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext cuwhy` calls."""
    from . import _notebook

    _notebook.load(shell)
