"""A small trainer. Arguments: ema, leak, slow, batch=N, steps=N."""

import copy
import sys
import time

import torch
from torch import nn

numbers = dict(word.split("=") for word in sys.argv if "=" in word)
model = nn.Sequential(*(nn.Linear(4096, 4096, bias=False) for _ in range(4))).cuda()
if "ema" in sys.argv:
    ema = copy.deepcopy(model)
optimizer = torch.optim.AdamW(model.parameters())
history = []
for _ in range(int(numbers.get("steps", 4))):
    output = model(torch.ones(int(numbers.get("batch", 256)), 4096, device="cuda"))
    output.sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    if "leak" in sys.argv:
        history.append(output.detach() * 2)
    if "slow" in sys.argv:
        time.sleep(0.05)
