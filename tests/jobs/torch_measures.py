"""What the simulator has to guess, measured through PyTorch. Usage: torch_measures.py NAME"""

import contextlib
import json
import os
import sys
import time

import torch
from measures import Nvml
from torch.nn import functional


def outside_the_pool():
    torch.cuda.synchronize()
    free, total = torch.cuda.mem_get_info()
    return total - free - torch.cuda.memory_reserved()


def ones(*sizes, **options):
    return torch.ones(sizes, device="cuda", **options)


def train():
    layer = torch.nn.TransformerEncoderLayer(64, 2, device="cuda")
    optimizer = torch.optim.AdamW(layer.parameters())
    layer(ones(8, 8, 64)).sum().backward()
    optimizer.step()


def all_reduce():
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
    torch.distributed.all_reduce(ones(1024))


def growth():
    steps = {
        "PyTorch's first kernel": lambda: ones(1),
        "its first product": lambda: ones(64, 64) @ ones(64, 64),
        "its first convolution": lambda: functional.conv2d(ones(1, 8, 32, 32), ones(8, 8, 3, 3)),
        "a training step": train,
        "an NCCL communicator of one rank": all_reduce,
    }
    figures = {}
    for name, step in steps.items():
        if step is all_reduce:
            figures["all growth"] = sum(figures.values())
        before = outside_the_pool()
        step()
        figures[name] = outside_the_pool() - before
    torch.distributed.destroy_process_group()
    return figures


def beyond_its_results(action):
    torch.cuda.reset_peak_memory_stats()
    results = action()
    return results, torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()


def workspaces_of(sizes, outputs, width, stride, dtype):
    inputs = ones(*sizes, dtype=dtype, requires_grad=True)
    weights = ones(outputs, sizes[1], *[width] * (len(sizes) - 2), dtype=dtype, requires_grad=True)
    convolve = getattr(functional, f"conv{len(sizes) - 2}d")
    result, forward = beyond_its_results(
        lambda: convolve(inputs, weights, None, stride, width // 2)
    )
    slope = torch.ones_like(result)
    _, backward = beyond_its_results(
        lambda: torch.autograd.grad(result, (inputs, weights), slope, retain_graph=True)
    )
    return {"forward": forward, "backward": backward}


def workspaces():
    grid = [
        ((8, 256, 4096), 256, 3, 1),
        ((32, 3, 224, 224), 64, 7, 2),
        ((32, 64, 56, 56), 64, 3, 1),
        ((32, 64, 56, 56), 256, 1, 1),
        ((32, 512, 7, 7), 512, 3, 1),
        ((2, 128, 256, 256), 128, 3, 1),
        ((1, 32, 64, 64, 64), 32, 3, 1),
    ]
    return {
        f"{dtype} {list(sizes)} to {outputs}, kernel {width}, stride {stride}, {way}": size
        for dtype in ("float32", "float16")
        for sizes, outputs, width, stride in grid
        for way, size in workspaces_of(sizes, outputs, width, stride, getattr(torch, dtype)).items()
    }


def past_the_cap():
    """NVML's list of processes is the one figure that a cap leaves as it is."""
    train()
    kept = []
    with contextlib.suppress(torch.cuda.OutOfMemoryError):
        while True:
            kept.append(ones(5 << 20))
    held = None
    with contextlib.suppress(OSError, SystemExit):
        held = Nvml().processes().get(os.getpid())
    is_a_size = held is not None and 0 < held < 1 << 50
    return {"total": torch.cuda.mem_get_info()[1], "held": held if is_a_size else None}


print(json.dumps(globals()[sys.argv[1]]()))
# PyTorch aborts if its backward thread still waits for the GIL when the interpreter ends.
time.sleep(0.5)
