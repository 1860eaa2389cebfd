"""Prints the seconds for a small transformer's training step: the fastest tenth's mean."""

import time

import torch
from torch import nn

layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
model = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False).cuda()
optimizer = torch.optim.AdamW(model.parameters())
inputs = torch.randn(8, 64, 256, device="cuda")

times = []
for _ in range(300):
    start = time.perf_counter()
    optimizer.zero_grad()
    model(inputs).square().mean().backward()
    optimizer.step()
    times.append(time.perf_counter() - start)
print(sum(sorted(times)[:30]) / 30)
