"""Trains, and at each check leaves a mark in the recording and prints what PyTorch holds."""

import json

import torch
from gpu import Library
from torch import nn

cuda = Library("libcuda.so.1")


def check():
    blocks = None
    if getattr(torch.cuda, "get_allocator_backend", lambda: "native")() == "native":
        blocks = {}
        for segment in torch.cuda.memory_snapshot():
            address = segment["address"]
            for block in segment["blocks"]:
                if block["state"] == "active_allocated":
                    blocks[hex(address)] = block["size"]
                address += block["size"]
    cuda.get("cuMemHostAlloc", 12345, 0)
    print(json.dumps([torch.cuda.memory_allocated(), blocks]))


layers = [nn.TransformerEncoderLayer(1024, 8, 4096) for _ in range(2)]
model = nn.Sequential(
    nn.Embedding(500_000, 1024, _weight=torch.empty(500_000, 1024, device="cuda")), *layers
).cuda()
optimizer = torch.optim.Adam(model.parameters())
check()
for step in range(3):
    tokens = torch.randint(1000, (100 + step, 7), device="cuda")
    with torch.cuda.amp.autocast(enabled=step == 1):
        loss = model(tokens).float().pow(2).mean()
    check()
    loss.backward()
    check()
    optimizer.step()
    optimizer.zero_grad(set_to_none=step != 1)
    check()
