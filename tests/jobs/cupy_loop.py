"""CuPy on two threads. Usage: cupy_loop.py FAULT

Each line that it prints has the time, and the pool's used_bytes().
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

# This thread is older than the import.
worker = ThreadPoolExecutor(1)
worker.submit(int).result()

# The test's cuSOLVER is empty.
sys.setdlopenflags(os.RTLD_LAZY)
import cupy  # noqa: E402

fault = sys.argv[1]


def show():
    print("counter", time.time(), cupy.get_default_memory_pool().used_bytes())


def load():
    return cupy.empty((1024, 2048), "float16")


grid = cupy.empty((2048, 2048), "float32")
show()
loaded = worker.submit(load).result()
show()
frames = []
for _ in range(80 if fault.startswith("leak") else 3):
    blurred = grid + 1
    frame = blurred * 2
    frames.append(cupy.asnumpy(frame[:8]) if fault == "leak-cured" else frame)
    show()
worker.submit(frames.clear).result()
show()
