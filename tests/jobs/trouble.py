"""A training loop that is healthy, or has one of the faults that people's jobs have."""

import argparse
import io
import os

import gpu
import torch
from torch import nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", choices=["mlp", "conv", "transformer"], default="mlp")
parser.add_argument("--optimizer", default="Adam")
for name, default in {"width": 1024, "depth": 4, "batch": 64, "length": 128, "steps": 4}.items():
    parser.add_argument(f"--{name}", type=int, default=default)
parser.add_argument("--half", action="store_true")
parser.add_argument("--fault", default="")
parser.add_argument("--amount", type=float, default=0)
parser.add_argument("--cured", action="store_true", help="with the edit that the report describes")
options = parser.parse_args()
fault, width = options.fault, options.width


def layer():
    if options.model == "conv":
        return nn.Sequential(
            nn.Conv1d(width, width, 3, padding=1), nn.BatchNorm1d(width), nn.ReLU()
        )
    if options.model == "transformer":
        return nn.TransformerEncoderLayer(width, 8, 2 * width, batch_first=True)
    return nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))


def sample(length=options.length):
    sizes = (width, length) if options.model == "conv" else (length, width)
    return torch.randn(options.batch, *sizes, device="cuda")


def forward(inputs):
    with torch.autocast("cuda", torch.bfloat16, enabled=options.half):
        return model(inputs)


def fragment(size):
    """Leaves a small tensor in each of several large segments that are otherwise idle."""
    large = [torch.empty(size, dtype=torch.uint8, device="cuda") for _ in range(6)]
    pins = []
    while large:
        large.pop()
        padding = torch.empty(size - (2 << 20), dtype=torch.uint8, device="cuda")
        pins.append((padding, torch.empty(2 << 20, dtype=torch.uint8, device="cuda")))
    return [pin for _, pin in pins]


if fault == "gpu0" and not options.cured:
    table = torch.empty(int(options.amount), dtype=torch.uint8, device="cuda")
torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")))
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
    torch.distributed.barrier()
if fault == "fraction":
    torch.cuda.set_per_process_memory_fraction(options.amount)
if fault == "preallocate" and os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE") != "false":
    arena = int(torch.cuda.get_device_properties(0).total_memory * options.amount)
    gpu.start().get("cuMemAlloc_v2", arena)

with torch.device("cuda"):
    model = nn.Sequential(*(layer() for _ in range(options.depth)))
settings = {"momentum": 0.9} if options.optimizer == "Momentum" else {}
kind = getattr(torch.optim, options.optimizer.replace("Momentum", "SGD"))
optimizer = kind(model.parameters(), lr=1e-3, **settings)

if fault == "checkpoint":
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    checkpoint = torch.load(file, map_location="cpu" if options.cured else None)
    model.load_state_dict(checkpoint)

history = []
for step in range(options.steps):
    inputs = sample(int(options.amount)) if fault == "grow" and step == 3 else sample()
    if fault == "pin":
        staging = torch.empty(1 << 20, pin_memory=not options.cured)
    outputs = forward(inputs)
    outputs.square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    if fault == "leak":
        history.append(outputs.mean().item() if options.cured else outputs.detach())
    del inputs, outputs

if fault == "evaluate":
    model.eval()
    with torch.set_grad_enabled(not options.cured):
        losses = [forward(sample()).mean() for _ in range(40)]
if fault == "giant":
    points = torch.randn(int(options.amount), device="cuda")
    for part in points.chunk(int(os.environ.get("PIECES", "1"))):
        nearest = (part[:, None] - points[None, :]).abs().amin(1)
if fault == "fragment":
    torch.cuda.empty_cache()
    size = int(options.amount) // (2 << 20) * (2 << 20)
    kept = fragment(size)
    whole = torch.empty(3 * size, dtype=torch.uint8, device="cuda")
if "RANK" in os.environ:
    torch.distributed.barrier()

parameters = sum(p.numel() * p.element_size() for p in model.parameters())
print(parameters, torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved())
