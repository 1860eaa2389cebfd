"""The IPython extension: a report under a cell that fails, and the `%%cuwhy` magic."""

from __future__ import annotations

import html
import linecache
import os
import re
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display

from . import _native, report
from ._native import tr

MAGIC = re.compile(r"\s*%%cuwhy[ \t]*$", re.MULTILINE)
# Other errors are not worth the time that a report takes.
ABOUT_THE_GPU = re.compile(
    r"(?i:out ?of ?memory|cuda|cublas|cudnn|nccl|resource_?exhausted)|\bOOM\b|\bGPU\b"
)


def load(shell: Any) -> None:
    if _native.run_folder() is None:
        restart_under_cuwhy(shell)
    cells = Cells(shell)
    shell.input_transformers_cleanup.append(comment_out_magic)
    shell.events.register("pre_run_cell", cells.before)
    shell.events.register("post_run_cell", cells.after)


def restart_under_cuwhy(shell: Any) -> None:
    """The kernel keeps its process id and its ports, so whoever launched it just reconnects."""
    if not hasattr(shell, "kernel"):
        raise UsageError(tr("cuwhy is not recording. Start IPython with `cuwhy run ipython`."))
    arguments = map(os.fsdecode, Path("/proc/self/cmdline").read_bytes().split(b"\0")[1:-1])
    # Whatever would stop the new kernel must show while this one still lives.
    with tempfile.TemporaryDirectory(prefix="cuwhy-") as runs:
        _native.ask("run", "--quiet", "--out", runs, "true")
    command = [_native.command(), "run", "--quiet", "--", sys.executable, *arguments, "--ext=cuwhy"]

    def restart() -> None:
        # ipykernel has put pipes of its own in place of the launcher's.
        for number, stream in enumerate((sys.stdout, sys.stderr), 1):
            os.dup2(getattr(stream, "_original_stdstream_copy", None) or number, number)
        os.execv(command[0], command)

    notice = tr(
        "cuwhy is restarting the kernel to record it. Its variables are gone: run your cells again."
    )
    # The error gets out first, and stops the cells that were queued for this kernel.
    threading.Timer(1, restart).start()
    raise UsageError(notice)


def comment_out_magic(lines: list[str]) -> list[str]:
    """The cell then runs as any other, with its own number, lines and result."""
    return ["# " + lines[0], *lines[1:]] if lines and MAGIC.match(lines[0]) else lines


def show(text: str) -> None:
    markup = f'<pre class="cuwhy" style="line-height: 1.3">{html.escape(text)}</pre>'
    display({"text/plain": text, "text/html": markup}, raw=True)


class Cells:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.started = time.time()
        self.region: str | None = None
        self.recorded: set[str] = set()

    def before(self, info: Any) -> None:
        self.started = time.time()
        if MAGIC.match(info.raw_cell or ""):
            self.region = f"Cell In[{len(self.shell.history_manager.input_hist_raw)}]"
            _native.mark(self.region, is_end=False)

    def after(self, result: Any) -> None:
        region, self.region = self.region, None
        if region:
            _native.mark(region, is_end=True)
            _native.name_tensors()
        self.record_sources()
        try:
            text = self.explain(result.error_in_exec) if result and result.error_in_exec else None
            if region and not text:
                text = _native.ask("explain", f"--at={region}", str(_native.run_folder()))
        except _native.Error as error:
            text = str(error)
        if text:
            show(text)

    def record_sources(self) -> None:
        for file in linecache.cache.keys() - self.recorded:
            title = self.shell.compile.format_code_name(file)
            if title and _native.add_cell(file, " ".join(title), "".join(linecache.getlines(file))):
                self.recorded.add(file)

    def explain(self, error: BaseException) -> str | None:
        if not ABOUT_THE_GPU.search(f"{type(error).__name__}: {error}"):
            return None
        failure = (report() or {}).get("failure")
        if failure and (failure["time"] or 0) >= self.started:
            return _native.ask("explain", str(_native.run_folder()))
        # What the dump has is an earlier cell's, so only the error's own words are left.
        words = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        for file in set(re.findall(r'File "([^"]+)"', words)):
            words = words.replace(
                file, " ".join(self.shell.compile.format_code_name(file) or [file])
            )
        try:
            return _native.ask("explain", "-", text=words)
        except _native.Error:  # it is no error that cuwhy knows
            return None
