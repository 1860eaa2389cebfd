"""What this machine has of CUDA.

Prints the driver's major if there is a GPU; given the cache folder, a Python that has PyTorch.
"""

from __future__ import annotations

import ctypes
import shutil
import subprocess
import sys
from pathlib import Path


def driver_major() -> int | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    if driver.cuInit(0) != 0 or driver.cuDriverGetVersion(ctypes.byref(version)) != 0:
        return None
    return version.value // 1000


def torch_python(cache: Path) -> Path | None:
    """A Python that has a CUDA build of PyTorch: the user's own, else one that we installed."""
    candidates = [shutil.which("python"), shutil.which("python3"), cache / "torch-2.11/bin/python"]
    check = "import torch, sys; sys.exit(torch.version.cuda is None)"
    for python in (Path(found) for found in candidates if found and Path(found).exists()):
        if subprocess.run([python, "-c", check], capture_output=True).returncode == 0:
            return python
    return None


if __name__ == "__main__":
    print((torch_python(Path(sys.argv[1])) if sys.argv[1:] else driver_major()) or "")
