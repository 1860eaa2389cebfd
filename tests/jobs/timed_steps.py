"""For each count on its input, runs a small transformer's training step that often, and prints the
mean seconds. With the argument `peer`, PyTorch's own recorder is on."""

import sys
import time

import torch
from torch import nn

layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
model = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False).cuda()
optimizer = torch.optim.AdamW(model.parameters())
inputs = torch.randn(8, 64, 256, device="cuda")
if "peer" in sys.argv:
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)

for line in sys.stdin:
    start = time.perf_counter()
    for _ in range(int(line)):
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()
    print((time.perf_counter() - start) / int(line), flush=True)
