"""Trains a small network with Adam. Usage: train.py [BATCH [STEPS]]"""

import sys

import torch
from torch import nn

batch = int(sys.argv[1]) if len(sys.argv) > 1 else 64
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 3

model = nn.Sequential(
    nn.Linear(1024, 4096), nn.ReLU(), nn.Linear(4096, 4096), nn.ReLU(), nn.Linear(4096, 10)
).cuda()
optimizer = torch.optim.Adam(model.parameters())

for _ in range(steps):
    inputs = torch.randn(batch, 1024, device="cuda")
    labels = torch.randint(10, (batch,), device="cuda")
    loss = nn.functional.cross_entropy(model(inputs), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

print("reserved", torch.cuda.memory_reserved(), "peak", torch.cuda.max_memory_reserved())
