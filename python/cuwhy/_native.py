"""Reaches the two native parts: the shim in this process, and the `cuwhy` command."""

from __future__ import annotations

import ctypes
import functools
import os
import shutil
import subprocess
from importlib import metadata

_process = ctypes.CDLL(None) if os.name == "posix" else None
shim = _process if hasattr(_process, "cuwhy_mark") else None


class Error(RuntimeError):
    """The command is missing, or has refused its input."""


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def mark(label: str, *, is_end: bool) -> None:
    if shim:
        shim.cuwhy_mark(_encoded(label), is_end)


def name_tensors() -> None:
    if shim:
        shim.cuwhy_name_tensors()


def add_cell(file: str, title: str, text: str) -> bool:
    """False while no recorded stack leads through that file."""
    return bool(shim and shim.cuwhy_add_cell(*map(_encoded, (file, title, text))))


def run_folder() -> str | None:
    return os.environ.get("CUWHY_RUN_FOLDER") if shim else None


@functools.lru_cache
def command() -> str:
    """The one that came with this package, since a kernel's PATH often lacks its environment."""
    for distribution in metadata.distributions(name="cuwhy"):
        for file in distribution.files or []:
            if file.match("bin/cuwhy") and os.path.exists(str(file.locate())):
                return os.path.normpath(str(file.locate()))
    if found := shutil.which("cuwhy"):
        return found
    raise Error("the cuwhy command is not installed with this package, nor on the PATH")


def ask(*arguments: str, text: str = "", role: str = "cuwhy") -> str:
    """What the command prints, given that text as its input."""
    result = subprocess.run(
        [role, *arguments],
        executable=command(),
        input=text,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if result.returncode != 0:
        raise Error(result.stderr.strip())
    return result.stdout


def tr(template: str, *values: object) -> str:
    """In the reader's language, from the command's catalogue. The values fill it in order."""
    return ask(template, *map(str, values), role="cuwhy-translate")
