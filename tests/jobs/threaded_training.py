"""Trains in several short-lived threads at once, and each of them runs out of memory once."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn


def train(width):
    model = nn.Sequential(nn.Linear(8, width), nn.ReLU(), nn.Linear(width, 2)).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(1, 13):
        optimizer.zero_grad()
        model(torch.ones(step, 8, device="cuda")).sum().backward()
        optimizer.step()
    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(1 << 32, device="cuda")


train(8)
for _ in range(4):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(train, [16, 32, 64, 128]))
